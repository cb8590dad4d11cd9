//! Pure conversions between the bytes of Hudi's files and values.
