//! Real stores, locks and processes. The ignored tests need the servers that `tests/storage/run` starts.
#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

#[macro_use]
mod places;

mod faults;
mod fence;
mod ledger;
mod listings;
mod lock_contract;
mod lock_layouts;
mod mock;
mod process;
mod secrets;
mod settings;
mod silence;
mod store_contract;
mod stress;
