//! Finding partitions and their files on storage.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::context::Context;
use crate::env::{FileInfo, join};
use crate::format::file_name::PARTITION_METADATA;

/// Which partitions to look at.
#[derive(Clone, Copy)]
pub(crate) enum Partitions<'a> {
    All,
    These(&'a [String]),
    Matching(&'a (dyn Fn(&str) -> bool + Send + Sync)),
}

impl Partitions<'_> {
    pub(crate) fn contains(&self, partition: &str) -> bool {
        match self {
            Self::All => true,
            Self::These(chosen) => chosen.iter().any(|one| one == partition),
            Self::Matching(matches) => matches(partition),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ListedPartition {
    pub has_metadata_file: bool,
    pub files: Vec<FileInfo>,
}

/// By partition path.
pub(crate) type Listed = BTreeMap<String, ListedPartition>;

/// Unlike Hudi this looks below a partition too: a value with a slash puts `ops/eu` inside `ops`.
pub(crate) async fn list_storage(context: &Context, partitions: Partitions<'_>) -> Result<Listed> {
    let (mut level, descend) = match partitions {
        Partitions::These(chosen) => (chosen.to_vec(), false),
        _ => (vec![String::new()], true),
    };
    let mut listed = Listed::new();
    while !level.is_empty() {
        let requests: Vec<_> = level.iter().map(|folder| context.env.store.list(folder)).collect();
        let listings: Vec<_> = stream::iter(requests).buffered(context.env.io_parallelism()).try_collect().await?;
        let mut below = Vec::new();
        for (folder, listing) in level.into_iter().zip(listings) {
            let has_metadata_file = listing.files.iter().any(|file| file.name.starts_with(PARTITION_METADATA));
            let is_whole_table = folder.is_empty() && has_metadata_file && context.config.partition_fields.is_empty();
            if descend && !is_whole_table {
                below.extend(listing.folders.iter().filter(|name| *name != ".hoodie").map(|name| join(&folder, name)));
            }
            if !listing.files.is_empty() && partitions.contains(&folder) {
                listed.insert(folder, ListedPartition { has_metadata_file, files: listing.files });
            }
        }
        level = below;
    }
    Ok(listed)
}
