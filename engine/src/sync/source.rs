//! The table as a sync sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use drawstring_catalog::{self as catalog, Changes, Marker, Partitioning, Shape};

use super::Synced;
use crate::context::Context;
use crate::format::file_name::BaseFormat;
use crate::options::CatalogName;
use crate::read::{ReadSchema, is_printed};
use crate::timeline::{Action, InstantTime};
use crate::view::{FileSlice, Partitions, Snapshot};
use crate::{Error, Result, TableType, metadata};

#[cfg(any(feature = "hive", feature = "glue"))]
pub(super) async fn sync(
    metastore: &impl catalog::Metastore,
    context: &Arc<Context>,
    name: &CatalogName,
    full: bool,
) -> catalog::Result<Vec<Synced>> {
    struct Source<'a>(&'a Arc<Context>);

    #[async_trait]
    impl catalog::Source for Source<'_> {
        async fn look(&self) -> catalog::Result<Box<dyn catalog::Look>> {
            Ok(Box::new(Look::now(self.0).await.map_err(passed_on)?))
        }
    }

    let done = catalog::sync(metastore, &name.table, &Source(context), full).await?;
    Ok(done.into_iter().map(|done| report(name, done)).collect())
}

pub(super) fn report(name: &CatalogName, done: catalog::Synced) -> Synced {
    Synced {
        name: CatalogName { table: done.name, ..name.clone() }.to_string(),
        created: done.created,
        altered: done.altered,
        partitions_added: done.partitions_added as u64,
        partitions_dropped: done.partitions_dropped as u64,
        manifest_files: None,
    }
}

fn passed_on(error: Error) -> catalog::Error {
    catalog::Error::Source(Box::new(error))
}

pub(super) struct Look {
    snapshot: Snapshot,
    pub shape: Shape,
}

impl Look {
    #[crate::boxed]
    pub async fn now(context: &Arc<Context>) -> Result<Self> {
        let config = &context.config;
        if config.base_format != BaseFormat::Parquet {
            return Err(Error::unsupported("only a table of Parquet files can be synced"));
        }
        let snapshot = Snapshot::latest(context).await?;
        let schema = ReadSchema::load(&snapshot).await?;
        let (last, checkpoint) = (snapshot.timeline.commits().next_back(), snapshot.timeline.checkpoint());
        let marker =
            last.zip(checkpoint).map(|(last, upto)| Marker { commit: last.time.into(), completion: upto.into() });
        let shape = Shape {
            location: catalog::uri(context.env.store.location()),
            is_merge_on_read: config.table_type == TableType::MergeOnRead,
            columns: schema.columns.fields().clone(),
            partitioning: Partitioning {
                columns: config.partition_fields.clone(),
                prints_values: config.partition_fields.iter().all(|name| is_printed(config, name)),
                drops_columns: config.drop_partition_columns,
                hive_style: config.hive_style,
                url_encoded: config.url_encode,
                slash_dates: config.slash_dates,
            },
            marker,
        };
        Ok(Self { snapshot, shape })
    }

    #[crate::boxed]
    pub async fn slices<'a>(&'a self, partitions: Partitions<'a>) -> Result<Vec<FileSlice>> {
        let view = metadata::pruned_view(&self.snapshot, partitions, None, false).await?;
        Ok(view.groups.into_iter().filter_map(|group| group.current).collect())
    }

    async fn folders_among(&self, partitions: Partitions<'_>) -> Result<BTreeSet<String>> {
        Ok(self.slices(partitions).await?.into_iter().map(|slice| slice.partition).collect())
    }

    #[crate::boxed]
    async fn changes<'a>(&'a self, marker: &'a Marker) -> Result<Option<Changes>> {
        let (timeline, context) = (&self.snapshot.timeline, &self.snapshot.context);
        let (Some(commit), Some(since)) = (InstantTime::parse(&marker.commit), InstantTime::parse(&marker.completion))
        else {
            return Ok(None);
        };
        // The commit may have been archived or undone, or be of an earlier table in this place.
        if !timeline.commits().any(|one| one.time == commit) || timeline.of(Action::Restore).any(|one| one.time > since)
        {
            return Ok(None);
        }
        let mut later = self.snapshot.completed_after(since).await?;
        if later.iter().any(|one| one.archived && (one.action.writes_files() || one.action == Action::Restore)) {
            return Ok(None);
        }
        later.retain(|one| one.action.writes_files());
        // In table version 6 one of Hudi's may have completed long after the only time that it shows.
        later.extend(timeline.commits().filter(|one| one.lacks_completion_time()).cloned());
        let (mut changes, mut replaced) = (Changes::new(), BTreeSet::new());
        for commit in &later {
            let metadata = context.commit_metadata(commit).await?;
            let written = metadata.partition_to_write_stats.iter().filter(|(_, stats)| !stats.is_empty());
            changes.extend(written.map(|(folder, _)| (folder.clone(), true)));
            replaced.extend(metadata.partition_to_replace_file_ids.keys().cloned());
        }
        if !replaced.is_empty() {
            let left = self.folders_among(Partitions::These(&replaced)).await?;
            changes.extend(replaced.iter().map(|folder| (folder.clone(), left.contains(folder))));
        }
        Ok(Some(changes))
    }
}

#[async_trait]
impl catalog::Look for Look {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    async fn folders(&self) -> catalog::Result<Vec<String>> {
        self.folders_among(Partitions::All).await.map(Vec::from_iter).map_err(passed_on)
    }

    async fn changes_since(&self, marker: &Marker) -> catalog::Result<Option<Changes>> {
        self.changes(marker).await.map_err(passed_on)
    }
}
