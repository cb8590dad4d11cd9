//! Pure: the files of one group, cut into slices.

use super::{DataFile, FileGroup, FileSlice};
use crate::format::file_name::FileKind;
use crate::rules::{Rule, Rules};
use crate::timeline::GroupId;

/// All that is known about one file group.
#[derive(Default)]
pub(super) struct GroupFacts {
    pub files: Vec<DataFile>,
    pub replaced_by: Option<String>,
    pub pending_compaction: Option<String>,
    /// The time of the earliest log that is not committed.
    pub first_uncommitted_log: Option<String>,
}

/// `by_completion` is false for table version 6, whose logs carry the base time of their slice.
pub(super) fn slice_group(id: GroupId, facts: GroupFacts, by_completion: bool, rules: Rules) -> FileGroup {
    let (partition, file_id) = id;
    let GroupFacts { files, replaced_by, pending_compaction, first_uncommitted_log } = facts;
    let open = |base_time: &str, base| FileSlice {
        partition: partition.clone(),
        file_id: file_id.clone(),
        base_time: base_time.to_owned(),
        base,
        logs: Vec::new(),
    };
    let (mut bases, mut logs): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| matches!(file.name.kind, FileKind::Base(_)));
    // Of two base files with one time, prefer the one that a commit names.
    bases.sort_by(|a, b| (a.time(), b.written.is_some(), &a.path).cmp(&(b.time(), a.written.is_some(), &b.path)));
    bases.dedup_by(|later, earlier| later.time() == earlier.time());
    let mut slices: Vec<_> = bases.into_iter().map(|base| open(&base.name.time.clone(), Some(base))).collect();
    if let Some(time) = &pending_compaction
        && let Err(index) = slices.binary_search_by(|slice| slice.base_time.cmp(time))
    {
        slices.insert(index, open(time, None));
    }

    logs.sort_by(|a, b| log_order(a, rules).cmp(&log_order(b, rules)));
    for log in logs {
        let joins_at = match &log.completion {
            Some(completion) if by_completion && rules.on(Rule::LogStraddlesCompaction) => completion.as_str(),
            _ => log.time(),
        };
        let mut after = slices.partition_point(|slice| slice.base_time.as_str() <= joins_at);
        if after == 0 || (!by_completion && slices[after - 1].base_time != log.time()) {
            slices.insert(after, open(log.time(), None));
            after += 1;
        }
        slices[after - 1].logs.push(log);
    }
    if !rules.on(Rule::FailedFirstLogHidesBucket)
        && let (Some(anchor), Some(first)) = (&first_uncommitted_log, slices.first())
        && first.base.is_none()
        && *anchor < first.base_time
    {
        slices.remove(0);
    }

    let current = replaced_by.is_none().then(|| current_slice(&slices, pending_compaction.as_deref(), rules)).flatten();
    FileGroup { partition, file_id, slices, replaced_by, pending_compaction, current }
}

fn log_order(log: &DataFile, rules: Rules) -> (&str, u32, &str) {
    let version = if let FileKind::Log { version } = log.name.kind { version } else { 0 };
    let time = log.completion.as_deref().filter(|_| !rules.on(Rule::LogsMergedInWrongOrder)).unwrap_or(log.time());
    (time, version, &log.name.write_token)
}

fn current_slice(slices: &[FileSlice], pending_compaction: Option<&str>, rules: Rules) -> Option<FileSlice> {
    let current = match slices {
        [.., input, output]
            if pending_compaction == Some(&output.base_time) && rules.on(Rule::PendingCompactionHidesData) =>
        {
            let mut merged = input.clone();
            merged.logs.extend(output.logs.iter().cloned());
            // A log that straddles the plan keeps its place until the compaction completes.
            if rules.on(Rule::PendingCompactionReordersLogs) {
                merged.logs.sort_by(|a, b| log_order(a, rules).cmp(&log_order(b, rules)));
            }
            merged
        }
        [.., newest] => newest.clone(),
        [] => return None,
    };
    (current.base.is_some() || !current.logs.is_empty()).then_some(current)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::file_name::FileName;

    fn file(name: &str, completion: &str) -> DataFile {
        let (path, completion) = (name.to_owned(), Some(completion.to_owned()));
        DataFile { path, size: 1, present: true, name: FileName::parse(name).unwrap(), completion, written: None }
    }

    fn current(files: Vec<DataFile>, pending_compaction: Option<&str>) -> Vec<String> {
        let facts = GroupFacts { files, pending_compaction: pending_compaction.map(Into::into), ..Default::default() };
        let group = slice_group((String::new(), "g".into()), facts, true, Rules::default());
        group.current.unwrap().files().map(|file| file.path.clone()).collect()
    }

    #[test]
    fn a_log_joins_the_slice_that_was_newest_when_it_completed() {
        let files = vec![
            file("g_0-0-0_10.parquet", "11"),
            file(".g_20.log.1_0-0-0", "21"),
            file(".g_25.log.1_0-0-0", "35"),
            file("g_0-0-0_30.parquet", "40"),
        ];
        assert_eq!(current(files, None), ["g_0-0-0_30.parquet", ".g_25.log.1_0-0-0"]);
    }

    #[test]
    fn a_pending_compaction_does_not_yet_change_the_order_of_logs() {
        let files =
            vec![file("g_0-0-0_10.parquet", "11"), file(".g_20.log.1_0-0-0", "35"), file(".g_25.log.1_0-0-0", "26")];
        assert_eq!(current(files, Some("30")), ["g_0-0-0_10.parquet", ".g_20.log.1_0-0-0", ".g_25.log.1_0-0-0"]);
    }
}
