//! Judges Hudi tables and histories against the model.
