//! Deterministic simulation of the Drawstring engine.
