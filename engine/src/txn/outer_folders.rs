//! The folders around a partition whose values have slashes. Hudi does not look inside one that is marked as a partition.

use std::collections::BTreeSet;

use crate::Result;
use crate::config::TableConfig;
use crate::context::Context;
use crate::env::{at_once, join};
use crate::format::file_name::{FileName, PARTITION_METADATA};
use crate::format::payload::{CommitMetadata, NO_PREVIOUS_COMMIT};
use crate::timeline::InstantTime;

pub(crate) struct OuterFolder {
    pub path: String,
    /// The paths of its partition metadata files.
    marks: Vec<String>,
    has_data: bool,
}

impl OuterFolder {
    /// Those around `partitions` that are deep enough to be partitions too.
    pub(crate) async fn all_around<'a>(
        context: &Context,
        partitions: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Self>> {
        let paths = BTreeSet::from_iter(partitions.into_iter().flat_map(|it| paths_around(&context.config, it)));
        at_once(context.env.io_parallelism(), Vec::from_iter(paths.into_iter().map(|it| Self::list(context, it)))).await
    }

    async fn list(context: &Context, path: &str) -> Result<Self> {
        let files = context.env.store.list(path).await?.files;
        let marks = files.iter().filter(|file| file.name.starts_with(PARTITION_METADATA));
        Ok(Self {
            path: path.to_owned(),
            marks: marks.map(|file| join(path, &file.name)).collect(),
            has_data: files.iter().any(|file| FileName::parse(&file.name).is_some()),
        })
    }

    pub(crate) fn is_partition(&self) -> bool {
        self.has_data && !self.marks.is_empty()
    }
}

pub(crate) fn paths_around<'a>(config: &TableConfig, partition: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let ends = partition.match_indices('/').skip(config.partition_fields.len().saturating_sub(1));
    ends.map(|(end, _)| &partition[..end])
}

/// The metadata files of emptied partitions that would hide new file groups. A rollback leaves them.
#[crate::boxed]
pub(super) async fn marks_that_hide(
    context: &Context,
    time: InstantTime,
    wrote: &CommitMetadata,
) -> Result<Vec<String>> {
    // A log that names its own commit may be its group's first.
    let opens_group = |previous: &str| previous == NO_PREVIOUS_COMMIT || InstantTime::parse(previous) == Some(time);
    let new = wrote.write_stats().filter(|stat| opens_group(&stat.prev_commit));
    let partitions = Vec::from_iter(new.map(|stat| stat.partition_path.as_str()));
    let emptied = OuterFolder::all_around(context, partitions).await?.into_iter().filter(|folder| !folder.has_data);
    Ok(emptied.flat_map(|folder| folder.marks).collect())
}
