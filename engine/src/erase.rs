//! Deleting rows, and then every stored copy of their values.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::env::{STAGING_FOLDER, join};
use crate::options::{CLEAN_POLICY, SERVICES, command_line};
use crate::repair::SET_ASIDE;
use crate::view::{Partitions, Snapshot, View};
use crate::{Error, Filter, Result, Service, Table, TableType, services};

/// What [`Table::erase`] did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erasure {
    /// The rows deleted.
    pub rows: u64,
    /// The older files deleted, relative to the table. A preview lacks those that the delete itself makes old.
    pub files: Vec<String>,
    /// Time travel, restores and incremental readers can no longer count on anything before this time. A preview gives
    /// the newest commit.
    pub history_ends: Option<String>,
    /// Each place that may still hold a value, and why.
    pub left: Vec<String>,
}

impl Table {
    /// Deletes the rows that pass `filter`. Then it removes from storage every value that is not in a current row, so
    /// also those of rows and columns that were deleted earlier. That ends the table's history.
    ///
    /// If the call is interrupted, making it again finishes the work.
    #[crate::boxed]
    pub async fn erase(&self, filter: Filter) -> Result<Erasure> {
        let table = &self.keeping_no_history().await?;
        let staged = table.staged_files().await?;
        table.run(&Service::Rollback(None)).await?;
        for service in [Service::Compaction, Service::LogCompaction, Service::Clustering] {
            table.execute(&service).await?;
        }
        let rows = table.delete_where(filter).await?.deleted;
        table.rewrite_files_with_dropped_columns().await?;
        let deleted_at = Snapshot::latest(&table.context).await?.timeline.checkpoint();
        let (snapshot, view) = loop {
            let snapshot = Snapshot::latest(&table.context).await?;
            let view = snapshot.checked_view(Partitions::All).await?;
            let mut logs = view.groups.iter().filter_map(|group| group.current.as_ref()).flat_map(|slice| &slice.logs);
            let has_logs = table.table_type() == TableType::MergeOnRead && logs.any(|log| log.completion <= deleted_at);
            if !has_logs || table.run(&Service::Compaction).await?.is_empty() {
                break (snapshot, view);
            }
        };
        let doomed = stale_files(&view, |completion| completion <= deleted_at);
        table.run(&Service::Clean).await?;
        let change_logs = view.others.iter().filter(|file| file.committed).map(|file| file.path());
        let change_logs: Vec<_> = table.context.stored_among(change_logs.collect::<Vec<_>>()).await?;
        services::remove_files(&table.context, &change_logs, "erasure").await?;
        table.rebuild_metadata_table().await?;
        // A file takes its name within moments, so those that have not by now are a dead process's.
        table.context.delete_all(staged).await?;

        let stored: BTreeSet<_> = table.context.stored_among(doomed.clone()).await?;
        let mut left = table.other_copies().await?;
        left.extend(
            stored.iter().map(|path| format!("{path}: a savepoint or pending work holds it, or no commit names it")),
        );
        let unended = snapshot.loaded.pending().filter(|instant| instant.action.writes_files());
        left.extend(unended.map(|it| format!("the files of the {} at {}: it has not ended", it.action, it.time)));
        let filled: BTreeSet<_> = table.read().slices_with_rows().await?.into_iter().map(|it| it.partition).collect();
        let known: BTreeSet<_> = view.groups.iter().map(|group| group.id().0).filter(|it| !it.is_empty()).collect();
        let emptied = known.difference(&filled);
        left.extend(emptied.map(|name| format!("{name}: the name of the emptied partition stays in commits")));
        let files = doomed.into_iter().filter(|path| !stored.contains(path)).collect();
        Ok(Erasure { rows, files, history_ends: snapshot.timeline.checkpoint().map(Into::into), left })
    }

    /// What [`erase`](Self::erase) would do now, or why it would be refused. Changes nothing.
    #[crate::boxed]
    pub async fn preview_erase(&self, filter: Filter) -> Result<Erasure> {
        let snapshot = Snapshot::latest(&self.keeping_no_history().await?.context).await?;
        Ok(Erasure {
            rows: self.read().filter(filter).count().await?,
            files: stale_files(&snapshot.checked_view(Partitions::All).await?, |_| true),
            history_ends: snapshot.timeline.checkpoint().map(Into::into),
            left: self.other_copies().await?,
        })
    }

    /// A handle whose cleans keep only the current slices.
    async fn keeping_no_history(&self) -> Result<Self> {
        let savepoints: Vec<_> = self.savepoints().await?.into_iter().map(|savepoint| savepoint.instant).collect();
        if let Some(first) = savepoints.first() {
            return Err(Error::invalid(format!(
                "savepoints keep the old rows ({}); delete each first, as with `{} delete {first}`",
                savepoints.join(", "),
                command_line("savepoint", self.location())
            )));
        }
        let versions = [(CLEAN_POLICY, "KEEP_LATEST_FILE_VERSIONS"), ("hoodie.clean.fileversions.retained", "1")];
        let table = self.overriding(versions.into_iter().chain([(SERVICES, "off")])).await?;
        Ok(table.with(self.write_options.as_ref().clone()))
    }

    async fn rewrite_files_with_dropped_columns(&self) -> Result<()> {
        let snapshot = Snapshot::latest(&self.context).await?;
        let Some(dropped_at) = snapshot.last_loss_of_field(|old, new| old.id == new.id).await? else { return Ok(()) };
        let mut slices = snapshot.slices(Partitions::All).await?;
        slices.retain(|slice| slice.files().any(|file| file.time() < dropped_at));
        if slices.is_empty() {
            return Ok(());
        }
        self.replace_slices(&snapshot, &crate::write::Replacement { slices, ..Default::default() }).await.map(drop)
    }

    /// They may be files of the metadata table, with keys and statistics.
    async fn staged_files(&self) -> Result<Vec<String>> {
        let store = &self.context.env.store;
        let files = if store.is_file_system() { store.list_names(STAGING_FOLDER).await?.files } else { Vec::new() };
        Ok(files.iter().map(|file| join(STAGING_FOLDER, &file.name)).collect())
    }

    /// The places that an erasure does not touch.
    async fn other_copies(&self) -> Result<Vec<String>> {
        let source = self.context.config.bootstrap_folder();
        let source = source.map(|folder| format!("{folder}: the table was bootstrapped from it, and never changes it"));
        let has_aside = !self.context.env.store.list_deep(SET_ASIDE).await?.is_empty();
        let aside = has_aside.then(|| format!("{SET_ASIDE}: a repair has put files there"));
        let index = self.current().await?.settings.hbase_table.clone();
        let index = index.map(|name| format!("the HBase table {name}: an index there keeps the keys of deleted rows"));
        Ok(source.into_iter().chain(aside).chain(index).collect())
    }
}

/// The stored files that may hold more than current rows. `is_old` tells that of a log by its completion.
fn stale_files(view: &View, is_old: impl Fn(Option<crate::timeline::InstantTime>) -> bool) -> Vec<String> {
    let current = view.groups.iter().filter_map(|group| group.current.as_ref());
    let merged = current.filter(|slice| !slice.logs.iter().any(|log| is_old(log.completion)));
    let exact: BTreeSet<_> = merged.flat_map(|slice| slice.files()).map(|file| &file.path).collect();
    let stored =
        view.groups.iter().flat_map(|group| group.files()).filter(|file| file.present && !exact.contains(&file.path));
    let others =
        view.others.iter().filter(|file| !view.foreign.contains(&file.partition) && is_old(Some(file.name.time)));
    stored.map(|file| file.path.clone()).chain(others.map(|file| file.path())).collect()
}
