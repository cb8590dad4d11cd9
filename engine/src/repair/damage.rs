//! Doing without the data files that cannot be read.

use std::collections::BTreeSet;

use futures::{TryStreamExt, future};

use super::{Remedy, SET_ASIDE, copy_aside};
use crate::context::Context;
use crate::env::join;
use crate::format::bootstrap::is_skeleton;
use crate::format::file_name::split_path;
use crate::format::payload::CleanerPlan;
use crate::read::{ReadSchema, SliceReader};
use crate::timeline::{Action, Instant, InstantTime, Timeline};
use crate::view::{DataFile, FileSlice, Partitions, Snapshot};
use crate::write::Replacement;
use crate::{ErrorKind, Reason, Result, Table, services};

/// Bytes can also be spoilt on their way, and that must cost no rows.
const READS_OF_A_DAMAGED_FILE: u32 = 4;

/// The damaged files of a table, and how to do without them.
pub(super) struct Damage {
    snapshot: Snapshot,
    pub remedies: Vec<Remedy>,
    /// The sound files of each slice that has others.
    salvaged: Replacement,
    retired: Vec<String>,
}

impl Damage {
    /// The pending plans that would read a damaged file, and so could never complete.
    pub async fn doomed_plans(&self) -> Result<Vec<Instant>> {
        let mut doomed = Vec::new();
        for plan in self.snapshot.timeline.pending().filter(|instant| instant.action.reorganises()) {
            let groups = self.snapshot.context.planned_groups(plan).await?;
            doomed.extend(
                self.salvaged.slices.iter().any(|slice| groups.contains(&slice.group_id())).then(|| plan.clone()),
            );
        }
        Ok(doomed)
    }

    /// Gives each group with a damaged file a new base file of what its other files hold.
    pub async fn set_aside(&self, table: &Table) -> Result<()> {
        let damaged: Vec<_> = self.remedies.iter().flat_map(|remedy| remedy.files.clone()).collect();
        copy_aside(&table.context, &damaged).await?;
        if !self.salvaged.slices.is_empty() {
            table.replace_slices(&self.snapshot, &self.salvaged).await?;
        }
        services::remove_files(&table.context, &self.retired, "repair").await
    }
}

#[crate::boxed]
pub(super) async fn find(table: &Table) -> Result<Damage> {
    let (context, snapshot) = (&table.context, Snapshot::latest(&table.context).await?);
    let reader = SliceReader::new(&snapshot, ReadSchema::load(&snapshot).await?.columns).await?;
    let (mut remedies, mut salvaged, mut retired) = (Vec::new(), Replacement::default(), Vec::new());
    let mut losses = Vec::new();
    let aside = context.env.store.list_deep(SET_ASIDE).await?;
    let groups = snapshot.checked_view(Partitions::All).await?.groups;
    let now = context.active_timeline().await?;
    // A file would pass for lost if the clean that took it has been archived since.
    let has_left = |it: &Instant| it.is_completed() && !it.archived && now.find(it.time, it.action).is_none();
    if snapshot.loaded.all().iter().any(has_left) {
        return find(table).await;
    }
    let (kept_from, cleaned) = cleaned(context, &now).await?;
    for group in groups {
        let current = group.current.as_ref();
        let is_old = |file: &&DataFile| current.is_none_or(|it| it.files().all(|own| own.path != file.path));
        let is_lost = |file: &&DataFile| {
            let is_retained = file.time() >= kept_from && snapshot.timeline.writer_of(file.time()).is_some();
            !file.present && is_retained && !cleaned.contains(split_path(&file.path).1)
        };
        for file in group.files().filter(is_old).filter(is_lost) {
            remedies
                .push(Remedy::new(format!("{} is missing", file.path), "it is given up, which costs only the past"));
            retired.push(file.path.clone());
        }
        // An interrupted repair has replaced these and not yet removed them.
        for slice in &group.slices {
            for file in slice.files().filter(is_old).filter(|file| file.present && aside.contains(&file.path)) {
                // A sound one was copied for the rollback of a write that then completed.
                retired.extend(fault_of(&reader, &alone(slice, file)).await?.map(|_| file.path.clone()));
            }
        }
        // What is wrong with a skeleton's source is not for the table to mend.
        let Some(current) = current.filter(|slice| !is_skeleton(slice)) else { continue };
        if fault_of(&reader, current).await?.is_none() {
            continue;
        }
        let (mut rest, found) = (current.clone(), remedies.len());
        for file in current.files() {
            let Some(fault) = fault_of(&reader, &alone(current, file)).await? else { continue };
            let mut earlier = None;
            if file.name.is_base() {
                let before = group.slices.iter().rfind(|slice| slice.base_time < file.time());
                if let Some(before) = before.filter(|slice| !is_skeleton(slice)) {
                    earlier = fault_of(&reader, before).await?.is_none().then_some(before);
                }
                let beneath = earlier.filter(|slice| !slice.logs.is_empty());
                rest.base = earlier.filter(|_| beneath.is_none()).and_then(|slice| slice.base.clone());
                salvaged.beneath.extend(beneath.cloned());
            }
            rest.logs.retain(|log| log.path != file.path);
            let (action, loss) = cost(&snapshot, current, file, earlier.is_some()).await?;
            losses.extend(loss);
            remedies.push(Remedy { fault, action, files: Vec::from_iter(file.present.then(|| file.path.clone())) });
            retired.push(file.path.clone());
        }
        salvaged.slices.extend((remedies.len() > found).then_some(rest));
    }
    salvaged.loses_from = losses.into_iter().min();
    Ok(Damage { snapshot, remedies, salvaged, retired })
}

/// The newest boundary of the cleans, and the names of the files that they take.
async fn cleaned(context: &Context, timeline: &Timeline) -> Result<(InstantTime, BTreeSet<String>)> {
    let (mut boundary, mut names) = (InstantTime::default(), BTreeSet::new());
    for clean in timeline.of(Action::Clean) {
        let Some(plan) = context.plan::<CleanerPlan>(clean).await? else {
            // It is being archived, and may have taken any earlier file.
            boundary = if clean.is_completed() { boundary.max(clean.time) } else { boundary };
            continue;
        };
        boundary =
            plan.earliest_instant_to_retain.iter().map(|it| InstantTime::of(&it.timestamp)).fold(boundary, Ord::max);
        let paths = plan.file_paths_to_be_deleted_per_partition.values().flatten().flat_map(|file| &file.file_path);
        names.extend(paths.map(|path| split_path(path).1.to_owned()));
    }
    Ok((boundary, names))
}

fn alone(slice: &FileSlice, file: &DataFile) -> FileSlice {
    let logs = Vec::from_iter((!file.name.is_base()).then(|| file.clone()));
    slice.with_files(logs.is_empty().then(|| file.clone()), logs)
}

async fn fault_of(reader: &SliceReader, slice: &FileSlice) -> Result<Option<String>> {
    if let Some(file) = slice.files().find(|file| !file.present) {
        return Ok(Some(format!("{} is missing", file.path)));
    }
    let mut fault = None;
    for _ in 0..READS_OF_A_DAMAGED_FILE {
        match reader.read(slice).try_for_each(|_| future::ok(())).await {
            Err(error) if error.reason() == Some(Reason::OtherType) => {
                return Err(error.context("the file may be sound, and a restore can bring an earlier schema back"));
            }
            Err(error) if error.kind() == ErrorKind::Damaged => fault = Some(error.to_string()),
            read => return read.map(|()| None),
        }
    }
    Ok(fault)
}

/// In words, and as the completion time from which on a reader may hold a row that is lost.
async fn cost(
    snapshot: &Snapshot,
    slice: &FileSlice,
    file: &DataFile,
    has_earlier_slice: bool,
) -> Result<(String, Option<InstantTime>)> {
    let (time, whole) = (file.time(), snapshot.with_history().await?);
    let commit = whole.writer_of(time).filter(|commit| commit.is_completed());
    let metadata = snapshot.context.commit_metadata_of(commit.as_slice()).await?;
    let stat = metadata.iter().flat_map(|it| it.write_stats()).find(|stat| stat.path == file.path);
    let group = format!("file group {}", join(&slice.partition, &slice.file_id));
    let (completion, any_time) = (commit.and_then(|commit| commit.completion), InstantTime::default());
    let is_write = commit.is_none_or(Instant::is_write);
    let own = Some(completion.filter(|_| is_write).unwrap_or(any_time));
    Ok(match stat {
        _ if file.name.is_base() && !has_earlier_slice => {
            let rows = stat.map_or("the".to_owned(), |stat| stat.num_writes.to_string());
            (format!("{group} loses {rows} rows of that file, unless a log has them"), Some(any_time))
        }
        _ if !is_write && has_earlier_slice => {
            (format!("{group} is rebuilt from the files that were compacted, which costs no row"), None)
        }
        Some(stat) => (
            format!(
                "{group} loses what commit {time} did there: {} inserted, {} updated, {} deleted",
                stat.num_inserts, stat.num_update_writes, stat.num_deletes
            ),
            own,
        ),
        None => (format!("{group} loses what commit {time} did there"), own),
    })
}
