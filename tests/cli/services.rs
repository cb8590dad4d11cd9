//! The table services.
