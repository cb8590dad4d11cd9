//! Folders that hold copies of a partition's files, as a backup made in place does.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::file_name::{FileName, is_fixed_bucket_id, split_path};

/// The paths of files that have one name and size, for each name that is in several folders.
pub(super) fn namesakes<'a>(files: impl Iterator<Item = (&'a str, &'a FileName, u64)>) -> Vec<BTreeSet<&'a str>> {
    let mut places: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    // Only a random id is never given in two partitions.
    let is_random = |id: &str| id.len() >= 36 && !is_fixed_bucket_id(id);
    for (path, _, size) in files.filter(|(_, name, _)| is_random(&name.file_id)) {
        places.entry((split_path(path).1, size)).or_default().insert(path);
    }
    places.into_values().filter(|paths| paths.len() > 1).collect()
}
