//! Reading tables: real ones from Apache Hudi, and ones laid out here file by file.

mod damage;
mod filters;
mod forge;
mod merging;
mod queries;
mod real;
mod support;
mod types;
