//! Concurrency: whether a write may commit, given what has happened since its snapshot.

use std::collections::{BTreeMap, BTreeSet};

use crate::Protocol;
use crate::layout::hidden_log;
use crate::terms::{Action, GroupId, Instant, InstantTime, Timeline};

/// The parts of a table that a commit changes.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Groups that get a log.
    pub logged: BTreeSet<GroupId>,
    /// The slice that each of those logs names, in table version 6.
    pub slices: BTreeMap<GroupId, InstantTime>,
    /// Groups that get a base file.
    pub based: BTreeSet<GroupId>,
    pub replaced: BTreeSet<GroupId>,
    pub partitions: BTreeSet<String>,
    /// Whether all that was in `partitions` is to go.
    pub overwrites: bool,
    pub overwrites_table: bool,
    /// The sources of which it has loaded files.
    pub sources: BTreeSet<String>,
}

impl Footprint {
    pub fn groups(&self) -> impl Iterator<Item = &GroupId> {
        self.logged.iter().chain(&self.based).chain(&self.replaced)
    }

    pub fn touches(&self, group: &GroupId) -> bool {
        self.logged.contains(group) || self.based.contains(group) || self.replaced.contains(group)
    }

    fn overwritten_partition<'a>(&self, other: &'a Self) -> Option<&'a String> {
        let is_overwritten = |partition: &&String| self.overwrites && self.partitions.contains(*partition);
        other.partitions.iter().find(|partition| self.overwrites_table || is_overwritten(partition))
    }
}

/// How a table's writers share it.
#[derive(Clone, Copy, Debug)]
pub struct Control {
    /// C7: writes only add logs, and may do so to one group at once.
    pub is_non_blocking: bool,
    /// Whether the limits of Hudi's own protocol are closed.
    pub is_strict: bool,
}

/// How the differing schemas of a write and of the newest concurrent one stand to that of the write's snapshot.
#[derive(Clone, Copy, Debug)]
pub struct SchemaRace {
    pub we_changed: bool,
    pub they_changed: bool,
    /// Whether either gives a type to a column that had none. The other's files then hold that column as text.
    pub settles_type: bool,
    pub we_are_later: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaOutcome {
    Ours,
    Theirs,
    Conflict,
}

pub trait Concurrency {
    /// C2: every commit that the snapshot `seen` lacks is concurrent, however early it was requested.
    fn is_concurrent(&self, seen: &Timeline, commit: &Instant) -> bool {
        !seen.has(commit)
    }

    /// C1 and C7: a group that two concurrent writes may not both change. Each made its files without the other's rows.
    fn contested_group<'a>(&self, ours: &'a Footprint, theirs: &Footprint, control: Control) -> Option<&'a GroupId> {
        // Logs commute. A base file or a replacement would hide the other side's log.
        let hides =
            |one: &Footprint, group| one.based.contains(group) || (control.is_strict && one.replaced.contains(group));
        let is_exclusive = |group| !control.is_non_blocking || hides(ours, group) || hides(theirs, group);
        ours.groups().find(|group| theirs.touches(group) && is_exclusive(group))
    }

    /// C3: whether an upsert must look for its new keys in what concurrent writes have added. Two inserts of one key can
    /// go to different groups, where C1 does not see them.
    fn compares_new_keys(&self, control: Control) -> bool {
        control.is_strict
    }

    /// C4: a partition that one write replaces and the other changes. An overwrite names only the groups that it saw.
    fn contested_partition<'a>(
        &self,
        ours: &'a Footprint,
        theirs: &'a Footprint,
        control: Control,
    ) -> Option<&'a String> {
        ours.overwritten_partition(theirs).or_else(|| theirs.overwritten_partition(ours)).filter(|_| control.is_strict)
    }

    /// C8: whether a serializable transaction looks at the rows that it read. Two that each change what only the other
    /// has read share no file group, so C1 lets both commit.
    fn checks_reads(&self) -> bool {
        true
    }

    /// A source of which both have loaded files, each without knowing which the other chose.
    fn contested_source<'a>(&self, ours: &'a Footprint, theirs: &Footprint) -> Option<&'a String> {
        ours.sources.iter().find(|source| theirs.sources.contains(*source))
    }

    /// C5 and C6: one of the `groups` of a service, pending or concurrent, that the write at `time` may not change.
    fn taken_by<'a>(
        &self,
        service: &Instant,
        groups: &BTreeSet<GroupId>,
        ours: &'a Footprint,
        time: InstantTime,
    ) -> Option<&'a GroupId> {
        let is_taken = |group: &&GroupId| groups.contains(*group);
        match service.action {
            // It replaces the group with the rows that were there when it was planned.
            Action::Clustering => ours.groups().find(is_taken),
            // Its base file would be the newer one, without this write in it. A log is safe where F2 places it.
            Action::Compaction => (ours.based.iter().find(is_taken).filter(|_| service.time > time))
                .or_else(|| hidden_log(&ours.slices, service, groups)),
            // Its log would join this write's slice, and put older values over the new base file.
            Action::LogCompaction => ours.based.iter().find(is_taken),
            _ => None,
        }
    }

    /// The table's schema is that of the write with the greatest requested time, so that must cover what all wrote.
    fn schema_to_record(&self, race: SchemaRace) -> SchemaOutcome {
        match race {
            SchemaRace { settles_type: true, .. } => SchemaOutcome::Conflict,
            SchemaRace { we_changed: false, .. } => SchemaOutcome::Theirs,
            SchemaRace { they_changed: false, we_are_later: true, .. } => SchemaOutcome::Ours,
            _ => SchemaOutcome::Conflict,
        }
    }

    /// Whether a write could leave other rows `now` than on the timeline `seen`, so that its validators must run again.
    /// A plan counts, since it fixes the order of logs.
    fn needs_validating_again(&self, seen: &Timeline, now: &Timeline) -> bool {
        let [then, since] =
            [seen, now].map(|it| it.all().iter().filter(|one| one.is_pending_plan()).map(|one| one.time));
        seen.checkpoint() != now.checkpoint() || now.commits().any(|commit| !seen.has(commit)) || then.ne(since)
    }
}

/// Why a write may not commit beside another instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clash {
    Source(String),
    Group(GroupId),
    Partition(String),
    /// The other instant is a service that rewrites this group.
    Rewritten(GroupId),
}

/// C1 and C4 to C7, for the write at `time`. `other` is a concurrent commit, or a pending plan with its groups as
/// `theirs.based`.
pub fn clash(
    protocol: &dyn Protocol,
    (time, ours): (InstantTime, &Footprint),
    (other, theirs): (&Instant, &Footprint),
    control: Control,
) -> Option<Clash> {
    debug_assert!(other.action.writes_files() && (other.is_completed() || other.is_pending_plan()));
    if other.action.reorganises() {
        let is_clustered = other.action == Action::Clustering && other.is_completed();
        let groups = if is_clustered { theirs.replaced.clone() } else { &theirs.based | &theirs.logged };
        return protocol.taken_by(other, &groups, ours, time).cloned().map(Clash::Rewritten);
    }
    (protocol.contested_source(ours, theirs).cloned().map(Clash::Source))
        .or_else(|| protocol.contested_group(ours, theirs, control).cloned().map(Clash::Group))
        .or_else(|| protocol.contested_partition(ours, theirs, control).cloned().map(Clash::Partition))
}

/// C2: until its instant is published a write holds nothing back, so a concurrent commit can be archived by `now`.
pub fn may_be_archived(seen: &Timeline, now: &Timeline) -> bool {
    let newest_known = seen.commits().next_back().map(|commit| commit.time).unwrap_or_default();
    now.starts_after(seen.pending().map(|instant| instant.time).fold(newest_known, Ord::min))
}
