//! The semantics of a Hudi table, as pure functions.
