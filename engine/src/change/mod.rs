//! Every put and delete of the engine. `clippy.toml` bans them in all other modules but `env`.
//!
//! What readers rely on changes by a transition, which the holder of the lock [applies](apply). The rest needs no lock.
#![allow(clippy::disallowed_methods)]

mod apply;
mod unlocked;

pub(crate) use self::apply::{Applied, apply};
