//! What may be wrong with an HBase index after instants that it has not been checked against.
//!
//! Hudi removes the entry of a key before its delete commits, and no rollback or restore of Hudi's puts it back. Nor
//! does every write of Hudi's put entries.

use std::collections::BTreeSet;

use super::Head;
use crate::Result;
use crate::format::file_name::{FileName, split_path};
use crate::format::payload::{RestoreMetadata, RollbackMetadata};
use crate::timeline::{Action, GroupId, Instant, InstantTime, State};
use crate::view::Snapshot;

#[derive(Default)]
pub(crate) struct Doubts {
    /// Whether any group may have keys without entries.
    pub is_total: bool,
    /// Groups whose new keys may lack entries.
    pub written: BTreeSet<GroupId>,
    /// Groups in which any key may.
    pub reverted: BTreeSet<GroupId>,
    /// Instants that do not stand, and may have put entries.
    pub undone: BTreeSet<InstantTime>,
    /// Whether unfinished work of Hudi's may have removed entries. Which ones shows only once that has ended.
    pub may_lose_entries: bool,
}

impl Doubts {
    pub async fn since(head: &Head, snapshot: &Snapshot) -> Result<Self> {
        let (context, timeline) = (&snapshot.context, &snapshot.timeline);
        let is_archived = |time: &InstantTime| timeline.starts_after(*time) && timeline.writer_of(*time).is_none();
        let is_total =
            head.newest.is_none_or(|time| timeline.starts_after(time)) || head.pending.iter().any(is_archived);
        let has_failed = |time: &InstantTime| !timeline.writer_of(*time).is_some_and(Instant::is_completed);
        let mut doubts =
            Self { is_total, undone: head.putting.into_iter().filter(has_failed).collect(), ..Self::default() };
        for instant in timeline.all().iter().filter(|one| !one.is_completed() || !head.covers(one.time)) {
            match instant.action {
                action if !instant.is_completed() => {
                    doubts.may_lose_entries |=
                        action == Action::Rollback || (instant.is_write() && context.is_foreign_write(instant).await?);
                }
                Action::Rollback => {
                    let rollback = context.payload::<RollbackMetadata>(instant, State::Completed).await?;
                    doubts.is_total |= rollback.inspect(|rollback| doubts.add_rollback(rollback)).is_none();
                }
                Action::Restore => match context.payload::<RestoreMetadata>(instant, State::Completed).await? {
                    Some(restore) => doubts.add_restore(&restore),
                    None => doubts.is_total = true,
                },
                action if action.writes_files() && !doubts.is_total => {
                    let commit = context.commit_metadata(instant).await?;
                    let groups = commit.write_stats().map(|it| (split_path(&it.path).0.to_owned(), it.file_id.clone()));
                    doubts.written.extend(groups);
                }
                _ => {}
            }
        }
        Ok(doubts)
    }

    fn add_restore(&mut self, restore: &RestoreMetadata) {
        restore.hoodie_restore_metadata.values().flatten().for_each(|rollback| self.add_rollback(rollback));
        // One that was resumed does not list the files of the commits that its first run took off the timeline.
        let rollbacks = |time| restore.hoodie_restore_metadata.get(time).into_iter().flatten();
        self.is_total |=
            restore.instants_to_rollback.iter().any(|time| rollbacks(time).all(|it| it.partition_metadata.is_empty()));
        self.undone.extend(restore.instants_to_rollback.iter().filter_map(|time| InstantTime::parse(time)));
    }

    fn add_rollback(&mut self, rollback: &RollbackMetadata) {
        self.undone.extend(rollback.commits_rollback.iter().filter_map(|time| InstantTime::parse(time)));
        // The groups that it had replaced are back, and nothing says which they are.
        let mut actions = rollback.instants_rollback.iter().filter_map(|undone| Action::parse(&undone.action));
        self.is_total |= actions.any(|action| action.completes_as() == Action::ReplaceCommit);
        for (partition, files) in &rollback.partition_metadata {
            let logs = files.rollback_log_files.keys().chain(files.log_files_from_failed_commit.keys());
            let paths = files.success_delete_files.iter().chain(&files.failed_delete_files).chain(logs);
            let names = paths.filter_map(|path| FileName::in_path(path));
            self.reverted.extend(names.map(|name| (partition.clone(), name.file_id)));
        }
    }

    /// The groups that may hold a key of which the index says nothing.
    pub fn groups(&self) -> BTreeSet<GroupId> {
        &self.written | &self.reverted
    }
}
