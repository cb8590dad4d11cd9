//! End-to-end tests and their shared support.

pub mod counting;
pub mod distant;
pub mod json;
pub mod real_tables;
