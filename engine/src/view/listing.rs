//! Finding partitions and their files on storage.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::context::Context;
use crate::env::{FileInfo, join};
use crate::format::file_name::PARTITION_METADATA;

/// Which partitions to look at.
#[derive(Clone, Copy)]
pub(crate) enum Partitions<'a> {
    All,
    These(&'a BTreeSet<String>),
    Matching(&'a (dyn Fn(&str) -> bool + Send + Sync)),
}

impl Partitions<'_> {
    pub(crate) fn contains(&self, partition: &str) -> bool {
        match self {
            Self::All => true,
            Self::These(chosen) => chosen.contains(partition),
            Self::Matching(matches) => matches(partition),
        }
    }
}

/// How a folder's files are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Storage,
    /// The metadata table, which has only committed files.
    Index,
    /// Storage, through a symbolic link. It may be a partition that was moved to another disk, or anything else.
    Link,
    /// Not at all, since the folder is another table.
    OtherTable,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ListedPartition {
    pub has_metadata_file: bool,
    pub files: Vec<FileInfo>,
    pub source: Source,
}

/// By partition path.
pub(crate) type Listed = BTreeMap<String, ListedPartition>;

/// Those of `folders` that lie inside another table, each with that table's folder.
pub(crate) async fn inside_other_tables(
    context: &Context,
    folders: &BTreeSet<String>,
) -> Result<BTreeMap<String, String>> {
    let mut by_outer: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
    for folder in folders {
        folder.match_indices('/').for_each(|(end, _)| by_outer.entry(&folder[..end]).or_default().push(folder));
    }
    let sign = |outer: &str| join(outer, crate::format::properties::PROPERTIES_PATH);
    let signs: Vec<_> = by_outer.keys().map(|outer| sign(outer)).collect();
    let found: BTreeSet<_> = context.stored_among(signs).await?;
    let tables = by_outer.into_iter().filter(|(outer, _)| found.contains(&sign(outer)));
    Ok(tables
        .flat_map(|(outer, folders)| folders.into_iter().map(|folder| (folder.clone(), outer.to_owned())))
        .collect())
}

/// Unlike Hudi this looks below a partition too: a value with a slash puts `ops/eu` inside `ops`.
pub(crate) async fn list_storage(context: &Context, partitions: Partitions<'_>) -> Result<Listed> {
    let (mut level, descend) = match partitions {
        Partitions::These(chosen) => (chosen.iter().cloned().collect(), false),
        _ => (vec![String::new()], true),
    };
    let mut listed = Listed::new();
    while !level.is_empty() {
        let requests: Vec<_> = level.iter().map(|folder| context.env.store.list(folder)).collect();
        let listings: Vec<_> = stream::iter(requests).buffered(context.env.io_parallelism()).try_collect().await?;
        let mut below = Vec::new();
        for (folder, listing) in level.into_iter().zip(listings) {
            let source = if listing.is_linked { Source::Link } else { Source::Storage };
            if !folder.is_empty() && listing.folders.iter().any(|name| name == ".hoodie") {
                listed.insert(folder, ListedPartition { source: Source::OtherTable, ..Default::default() });
                continue;
            }
            let has_metadata_file = listing.files.iter().any(|file| file.name.starts_with(PARTITION_METADATA));
            let is_whole_table = folder.is_empty() && has_metadata_file && context.config.partition_fields.is_empty();
            // A link can lead anywhere, so below one only the depth of a partition's path is searched.
            let is_deep_enough =
                source == Source::Link && folder.split('/').count() >= context.config.partition_fields.len();
            if descend && !is_whole_table && !is_deep_enough {
                below.extend(listing.folders.iter().filter(|name| *name != ".hoodie").map(|name| join(&folder, name)));
            }
            if !listing.files.is_empty() && partitions.contains(&folder) {
                listed.insert(folder, ListedPartition { has_metadata_file, files: listing.files, source });
            }
        }
        level = below;
    }
    Ok(listed)
}
