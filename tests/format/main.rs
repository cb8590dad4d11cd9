//! Hudi's byte formats: round trips, pinned bytes, real files, damage, and the fuzz corpus.

mod corpus;
mod damage;
mod pinned;
mod real_files;
mod round_trips;
mod samples;
