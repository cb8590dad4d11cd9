//! End-to-end tests and their shared support.
pub mod counting;
