//! Reads, writes and maintains Apache Hudi tables.
