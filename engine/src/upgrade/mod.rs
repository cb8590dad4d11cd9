//! Giving a table another version.
//!
//! Each step prepares what the table's readers do not look at yet, and takes effect when `hoodie.properties` is replaced.
//! So a kill leaves a sound table of one version or the other, and the next run goes on from there.

mod timeline;

use std::sync::Arc;

use crate::config::{SETTINGS_PATH, SettingsFile, TableConfig, TableType};
use crate::context::{Context, PropertiesFile, Stored};
use crate::format::file_name::FileKind;
use crate::format::properties::PROPERTIES_PATH;
use crate::locked::{Locked, Owner, Purpose};
use crate::options::{Concurrency, command_line};
use crate::timeline::{Action, Instant};
use crate::view::{Partitions, Snapshot};
use crate::{Error, Result, Service, Table, mirror, takeover};

/// One change of a table's version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpgradeStep {
    /// The version before it.
    pub from: u32,
    /// The version after it.
    pub to: u32,
    /// The file slices whose logs are compacted first.
    pub compacted_slices: usize,
}

impl Table {
    /// Gives the table `version` 6, 8 or 9, from 5 on, up or down. Its rows stay as they are.
    ///
    /// Other engines must not write meanwhile. Afterwards every handle has to be opened again, this one too. If the call
    /// fails or is killed, make it again.
    #[crate::boxed]
    pub async fn upgrade(&self, version: u32) -> Result<Vec<UpgradeStep>> {
        let steps = self.preview_upgrade(version).await?;
        for step in &steps {
            take(&self.reopened().await?, step.to).await?;
        }
        let context = self.reopened().await?.context;
        let finish = async |locked: &mut Locked| {
            timeline::remove_other(&locked.context).await?;
            mirror::resume(locked).await;
            Ok(())
        };
        Locked::hold(&context, Purpose::Alter, finish).await.map(|()| steps)
    }

    /// What [`upgrade`](Self::upgrade) would do now, or why it would be refused. Changes nothing.
    #[crate::boxed]
    pub async fn preview_upgrade(&self, version: u32) -> Result<Vec<UpgradeStep>> {
        let context = &self.reopened().await?.context;
        let versions = context.config.versions_up_to(version)?;
        if versions.is_empty() {
            return Ok(Vec::new());
        }
        context.config.check_writable()?;
        mirror::check_rebuildable(context, version).await?;
        let snapshot = Snapshot::latest(context).await?;
        if version > 6 {
            refuse_unknown_rule(&snapshot).await?;
        }
        for pending in snapshot.loaded.pending() {
            refuse_unless_resumable(context, pending).await?;
        }
        if version == 6 && !context.config.has_old_timeline() {
            refuse_what_version_6_misreads(&snapshot).await?;
        }
        let (mut config, mut logged, mut steps) =
            (context.config.clone(), slices_with_logs(&snapshot).await?, Vec::new());
        for to in versions {
            let next = config.in_version(to)?;
            if next.rule.ordering != config.rule.ordering {
                refuse_missing_ordering(&snapshot, &next).await?;
            }
            let compacted_slices = if needs_compaction(&config, &next) { std::mem::take(&mut logged) } else { 0 };
            if compacted_slices > 0 {
                context.check_mergeable()?;
            }
            steps.push(UpgradeStep { from: config.version, to, compacted_slices });
            config = next;
        }
        Ok(steps)
    }

    async fn reopened(&self) -> Result<Self> {
        let Context { env, given, .. } = self.context.as_ref();
        let config = TableConfig { is_being_upgraded: true, ..TableConfig::load(env).await? };
        let stored = Stored::new(SettingsFile::load(env).await?, &config);
        Ok(Self::of(Context::new(env.clone(), config, stored, given.clone())?))
    }
}

/// Version 8 names logs in another way, and version 9 orders those of some payload classes by other columns.
fn needs_compaction(before: &TableConfig, after: &TableConfig) -> bool {
    before.has_old_timeline() != after.has_old_timeline()
        || before.rule.ordering != after.rule.ordering
        || before.rule.ranks_delete_blocks != after.rule.ranks_delete_blocks
}

async fn slices_with_logs(snapshot: &Snapshot) -> Result<usize> {
    Ok(snapshot.slices(Partitions::All).await?.iter().filter(|slice| !slice.logs.is_empty()).count())
}

/// A compaction that nobody runs is finished first. A killed upgrade leaves one.
async fn refuse_unless_resumable(context: &Context, pending: &Instant) -> Result<()> {
    if pending.action == Action::Compaction && matches!(context.owner_of(pending).await?, Owner::Nobody | Owner::Dead) {
        return Ok(());
    }
    Err(not_ended(pending))
}

fn not_ended(Instant { action, time, .. }: &Instant) -> Error {
    Error::lasting_conflict(format!(
        "the {action} at {time} has not ended; wait for it, or have its engine roll it back. After a killed upgrade, \
         try again in two minutes"
    ))
}

async fn refuse_missing_ordering(snapshot: &Snapshot, next: &TableConfig) -> Result<()> {
    let Some(schema) = snapshot.schema().await? else { return Ok(()) };
    let columns = snapshot.context.columns_of(&schema.avro)?;
    next.rule.ordering.iter().find(|field| columns.index_of(field).is_err()).map_or(Ok(()), |field| {
        Err(Error::unsupported(format!(
            "version {} orders these records by {field}, which the table lacks",
            next.version
        )))
    })
}

async fn refuse_what_version_6_misreads(snapshot: &Snapshot) -> Result<()> {
    let context = &snapshot.context;
    if context.settings.concurrency == Concurrency::NonBlocking {
        return Err(Error::unsupported("table version 6 has no non-blocking concurrency control"));
    }
    let view = snapshot.checked_view(Partitions::All).await?;
    if view.groups.iter().flat_map(|group| &group.slices).flat_map(|slice| &slice.logs).any(|log| log.present) {
        let location = context.env.store.location();
        let savepoints: Vec<_> = snapshot.loaded.of(Action::Savepoint).map(|it| it.time.to_string()).collect();
        let also = if savepoints.is_empty() {
            String::new()
        } else {
            format!(", after deleting the savepoints that may keep them ({})", savepoints.join(", "))
        };
        return Err(Error::invalid(format!(
            "version 6 would take each log for a file slice of its own; first run `{}`, and give up the older slices with \
             `{} --keep-versions 1`{also}",
            command_line("compact", location),
            command_line("clean", location)
        )));
    }
    match view.others.iter().find(|file| matches!(file.name.kind, FileKind::Log { .. })) {
        Some(stray) => Err(Error::invalid(format!(
            "{} belongs to no commit, but version 6 would read it; move it out of the table's folder",
            stray.path()
        ))),
        None => Ok(()),
    }
}

async fn take(table: &Table, version: u32) -> Result<()> {
    let context = &table.context;
    let must_compact = needs_compaction(&context.config, &context.config.in_version(version)?);
    if context.config.version < 6 {
        // Its compaction could not keep this version's metadata table up to date.
        Locked::hold(context, Purpose::Begin, async |locked| mirror::suspend_for(locked, version).await).await?;
    }
    if context.config.table_type == TableType::MergeOnRead {
        table.execute(&Service::Compaction).await?;
        while must_compact && !table.run(&Service::Compaction).await?.is_empty() {}
    }
    Locked::hold(context, Purpose::Begin, async |locked| switch(locked, version, must_compact).await).await
}

async fn switch(locked: &mut Locked, version: u32, must_be_compacted: bool) -> Result<()> {
    let context: Arc<Context> = locked.context.clone();
    if let Some(pending) = locked.timeline.pending().next() {
        return Err(not_ended(pending));
    }
    if must_be_compacted && slices_with_logs(&locked.snapshot().await?).await? > 0 {
        return Err(Error::conflict("the table was written to during its upgrade"));
    }
    mirror::suspend_for(locked, version).await?;
    let mut file = PropertiesFile::load(&context).await?;
    let next =
        TableConfig::from_properties(file.properties.clone())?.completed_by(&context.given)?.in_version(version)?;
    if next.has_old_timeline() != context.config.has_old_timeline() {
        timeline::remove_other(&context).await?;
        timeline::copy(&context, &locked.timeline, &next).await?;
    }
    file.properties = next.properties;
    locked.replace(PROPERTIES_PATH, file.encode(&context)).await?;
    // Writers look at the properties again when this file changes.
    locked.replace(SETTINGS_PATH, SettingsFile::encode(&locked.settings.values()?, Some(context.env.uuid()))).await?;
    locked.apply(format!("that the table has version {version}")).await
}

/// From version 8 on the table states its merge rule, for good.
async fn refuse_unknown_rule(snapshot: &Snapshot) -> Result<()> {
    let (context, columns) = (&snapshot.context, snapshot.file_columns().await?);
    columns.map_or(Ok(()), |columns| takeover::find_delete_marker(context, &columns).settled(context))?;
    if context.config.rule.ordering.is_empty() {
        return Ok(());
    }
    takeover::find_merge_rule(context, "the new version fixes the merge rule").settled(context)
}
