//! The write path, through the public API.

mod operations;
mod support;
