//! Reading the metadata table: a merge-on-read table inside `.hoodie/metadata` that lists the table's files and indexes
//! them. `mirror` writes it.

mod asking;
pub(crate) mod catalog;
mod definitions;
pub(crate) mod expression;
pub(crate) mod inner;
pub(crate) mod keys;
mod opening;
pub(crate) mod record;
pub(crate) mod scalar;
mod skipping;
pub(crate) mod source;
mod views;

pub(crate) use self::asking::unless_storage_failed;
pub(crate) use self::inner::Reader;
pub(crate) use self::opening::{Ahead, Opening};
pub(crate) use self::skipping::{
    Locations, bloom_filters, indexed_files, indexed_partitions, key_ranges, listed_view, locations_of, pruned_view,
};

/// Where the metadata table lives, relative to the table.
pub(crate) const FOLDER: &str = ".hoodie/metadata";
