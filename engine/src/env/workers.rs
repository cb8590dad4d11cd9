//! The threads that CPU-heavy work runs on.
//!
//! Tokio alone would spread the work over every blocking thread that it has. Each of those would then have a heap of its
//! own, and all that are busy would share the cores and their caches.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a thread waits for more work before it goes back to Tokio.
const LINGER: Duration = Duration::from_millis(20);

type Work = Box<dyn FnOnce() + Send>;

pub(super) struct Workers {
    limit: usize,
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    process: u32,
    queue: VecDeque<Work>,
    threads: usize,
    idle: usize,
}

/// A thread's place among the workers. A runtime that shuts down may drop it unused.
struct Place(Option<Arc<Workers>>);

impl Workers {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.max(1), state: Mutex::default(), has_work: Condvar::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn run(self: &Arc<Self>, work: Work) {
        let mut state = self.state();
        // A forked child has none of its parent's threads.
        if state.process != std::process::id() {
            *state = State { process: std::process::id(), ..State::default() };
        }
        state.queue.push_back(work);
        let needs_thread = state.queue.len() > state.idle && state.threads < self.limit;
        state.threads += usize::from(needs_thread);
        drop(state);
        self.has_work.notify_one();
        if needs_thread {
            let place = Place(Some(self.clone()));
            tokio::task::spawn_blocking(|| place.work());
        }
    }
}

impl Place {
    fn work(mut self) {
        let Some(workers) = self.0.take() else { return };
        loop {
            let mut state = workers.state();
            state.idle += 1;
            let waited = workers.has_work.wait_timeout_while(state, LINGER, |state| state.queue.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.idle -= 1;
            let Some(work) = state.queue.pop_front() else { return state.threads -= 1 };
            drop(state);
            // Whoever waits for the result learns that none came.
            _ = catch_unwind(AssertUnwindSafe(work));
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.iter().for_each(|workers| workers.state().threads -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn work_goes_on_after_a_panic_and_never_on_more_threads_than_allowed() {
        let (workers, running, (sender, receiver)) =
            (Workers::new(2), Arc::new(AtomicUsize::new(0)), std::sync::mpsc::channel());
        (0..3).for_each(|_| workers.run(Box::new(|| panic!("on purpose"))));
        for _ in 0..20 {
            let (running, sender) = (running.clone(), sender.clone());
            workers.run(Box::new(move || {
                running.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(2));
                sender.send(running.fetch_sub(1, SeqCst)).unwrap();
            }));
        }
        drop(sender);
        let seen: Vec<usize> = receiver.iter().collect();
        assert!(seen.len() == 20 && seen.iter().all(|at_once| *at_once <= 2), "{seen:?}");
    }
}
