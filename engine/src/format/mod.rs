//! Pure conversions between the bytes of Hudi's files and values.
pub mod file_name;
pub mod instant;
