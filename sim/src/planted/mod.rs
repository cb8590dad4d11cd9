//! The hazards: known mistakes that are put in place of what the engine ships, to show that the judge finds their harm.
//!
//! A hazard is a wrapper around the kernel, the store or the lock. The engine itself has no branch for any of them.

mod exhaustive;
mod lock;
mod protocol;
mod rule;
mod store;

use std::sync::Arc;

use drawstring::env::Env;
use drawstring_kernel::Protocol;

pub use self::exhaustive::Refutation;
pub(crate) use self::lock::{Careless, Unfenced};
use self::protocol::Planted;
pub(crate) use self::rule::FIXED_GUARDS;
pub use self::rule::Rule;
use self::store::Misleading;
use crate::world::Process;

/// `env` with the hazards of the rules `without`. Those about the lock, and about when a time is chosen, need a simulated
/// process and have no effect here.
pub fn plant(env: Env, without: &[Rule]) -> Env {
    plant_in(env, without, None)
}

pub(crate) fn plant_in(mut env: Env, without: &[Rule], process: Option<Process>) -> Env {
    if !without.is_empty() {
        env.store = Arc::new(Misleading { store: env.store, without: without.to_vec() });
        env.protocol = (Arc::new(Planted { without: without.to_vec(), process }) as Arc<dyn Protocol>).into();
    }
    env
}
