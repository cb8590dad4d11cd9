//! State that an async task owns and worker threads operate on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::env::Env;
use crate::error::Result;

pub(crate) struct Offloaded<S> {
    env: Env,
    state: Arc<Mutex<S>>,
}

impl<S: Send + 'static> Offloaded<S> {
    pub fn new(env: &Env, state: S) -> Self {
        Self { env: env.clone(), state: Arc::new(Mutex::new(state)) }
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let state = self.state.clone();
        self.env.compute(move || work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))).await
    }

    /// For a quick look between two calls of [`Self::run`].
    pub fn get(&self) -> MutexGuard<'_, S> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
