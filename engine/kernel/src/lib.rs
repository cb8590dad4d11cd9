//! The protocol of a Hudi table, as pure functions: no storage, no clock, no Arrow.
//!
//! A table is a folder of data files that never change, and a *timeline* of small files that says which of them
//! count. A write announces itself on the timeline, stores its files, and takes effect by one more timeline file.
//! The engine gathers facts from storage, asks here what follows from them, and carries that out.
//!
//! Read [`terms`] first. Each other module is a section of `docs/spec.md`, and cites the rules that it enforces.
//!
//! | Module | Rules | Decides |
//! |---|---|---|
//! | [`timing`] | T | The time of a new instant, and what a listing of the timeline shows |
//! | [`files`] | F | Which files count, and how they form slices |
//! | [`merging`] | M | Which version of a row wins |
//! | [`writes`] | W | Where a row goes |
//! | [`concurrency`] | C | Whether a write may commit beside others |
//! | [`failure`] | R | Who is dead, and what may be undone |
//! | [`services`] | S | What may be compacted, cleaned, archived and restored |
//! | [`mirror`] | S6 | What counts in the metadata table, and its times |
//! | [`queries`] | Q | What a query of the past reads |
//! | [`layout`] | V | How table version 6 stores all that |
//! | [`changes`], [`fencing`], [`returns`] | L | What a change does to storage, and why no pause undoes it |
//!
//! Most decisions are provided methods of a trait, which [`Shipped`] takes as they are. That lets the simulator replace
//! one at a time with a known mistake, and show that it finds the harm.

pub mod changes;
pub mod concurrency;
pub mod failure;
pub mod fencing;
pub mod files;
pub mod layout;
pub mod merging;
pub mod mirror;
pub mod queries;
pub mod returns;
pub mod services;
pub mod terms;
pub mod timing;
pub mod writes;

use concurrency::Concurrency;
use failure::Failure;
use files::Files;
use merging::Merging;
use queries::Queries;
use services::Services;
use timing::Timing;

/// Every decision.
pub trait Protocol: Timing + Files + Merging + Concurrency + Failure + Services + Queries + Send + Sync {}

/// The protocol as it is specified.
#[derive(Clone, Copy, Debug)]
pub struct Shipped;

impl Timing for Shipped {}
impl Files for Shipped {}
impl Merging for Shipped {}
impl Concurrency for Shipped {}
impl Failure for Shipped {}
impl Services for Shipped {}
impl Queries for Shipped {}
impl Protocol for Shipped {}
