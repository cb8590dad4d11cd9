//! Files lie in the groups and slices where Hudi looks for them, and a compaction says what it has done.

use std::collections::{BTreeMap, BTreeSet};

use drawstring::env::join;
use drawstring::format::file_name::FileName;
use drawstring::format::payload::{CompactionPlan, Payload};
use drawstring_model::stored::{Action, Reader};

use super::records::BUCKETS;
use super::{Ledger, Look, broken};
use crate::check::Commit;

impl Ledger<'_> {
    pub(super) fn audit_files(&self, look: &Look) -> Result<(), String> {
        self.audit_buckets(look)?;
        if look.settings.version < 8 {
            audit_log_names(look)?;
        }
        let is_compaction = |time| look.table.timeline.get(time).is_some_and(|it| it.action == Action::Compaction);
        look.commits.iter().filter(|(time, _)| is_compaction(**time)).try_for_each(|(_, it)| audit_compaction(look, it))
    }

    fn audit_buckets(&self, look: &Look) -> Result<(), String> {
        let has_buckets = self.trace.form.as_ref().is_some_and(|form| form.options.contains_key(BUCKETS));
        let mut taken = BTreeSet::new();
        for (group, _) in look.table.slices(Reader::Named, u64::MAX).into_iter().filter(|_| has_buckets) {
            if !taken.insert((group.partition.clone(), String::from_iter(group.id.to_string().chars().take(8)))) {
                return broken("W1", format!("{group} is a second group of its bucket"));
            }
        }
        Ok(())
    }
}

/// In version 6 a log with the time of its write starts a slice, which hides the base file.
fn audit_log_names(look: &Look) -> Result<(), String> {
    let mut bases = BTreeMap::new();
    for commit in look.commits.values() {
        for stat in commit.metadata.write_stats() {
            let group = (&stat.partition_path, &stat.file_id);
            match FileName::in_path(&stat.path) {
                Some(name) if name.is_base() => _ = bases.insert(group, commit.name.time),
                Some(name)
                    if name.slice_time() == commit.name.time
                        && bases.get(&group).is_some_and(|it| *it < commit.name.time) =>
                {
                    return broken("F3", format!("{} is not named after its slice", stat.path));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn audit_compaction(look: &Look, commit: &Commit) -> Result<(), String> {
    if commit.metadata.operation_type.as_deref() != Some("COMPACT") || !commit.metadata.compacted {
        return broken("S1", format!("{} does not say that it has compacted", commit.path));
    }
    let path = join(&look.settings.timeline_folder, &format!("{}.compaction.requested", commit.name.time));
    let Some(Ok(plan)) = look.fetched.contents.get(&path).map(|bytes| CompactionPlan::decode(bytes)) else {
        return broken("S1", format!("{path} is missing, or does not decode"));
    };
    let is_planned = |id: &String| plan.operations.iter().any(|it| it.file_id.as_ref() == Some(id));
    if let Some(stat) = commit.metadata.write_stats().find(|stat| !is_planned(&stat.file_id)) {
        return broken("S1", format!("{path} lacks the group of {}", stat.path));
    }
    let mut logs = plan.operations.iter().flat_map(|operation| &operation.delta_file_paths);
    logs.find(|log| log.contains('/'))
        .map_or(Ok(()), |log| broken("S1", format!("{path} has the path {log} for a name")))
}
