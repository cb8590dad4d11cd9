//! End-to-end tests and their shared support.
