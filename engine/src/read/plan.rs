//! Chooses the file slices that a query reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_kernel::layout::as_completion;
use drawstring_kernel::queries::may_lose;

use super::output::Output;
use super::pruned::{has_pruned_commit_after, refuse_if_unknown};
use super::slice::{Instants, written_by};
use crate::expr::{ColumnStats, Filter};
use crate::format::file_name::split_path;
use crate::format::payload::CommitMetadata;
use crate::format::schema::COMMIT_TIME;
use crate::timeline::{Action, GroupId, Instant, InstantTime, Timeline};
use crate::view::{DataFile, FileSlice, Partitions, Snapshot};
use crate::{Error, ErrorKind, Result, metadata};

/// Earlier than every instant.
pub(super) const BEGINNING: &str = "0";

/// Whether a partition can hold a row that passes the filter of `output`.
fn may_match(snapshot: &Snapshot, output: &Output, path: &str) -> bool {
    let context = &snapshot.context;
    let prunes = context.settings.data_skipping && output.predicate.is_some();
    !prunes || output.in_partition(&context.config, path).may_match(&|_| ColumnStats::default())
}

/// The current slice of every file group in a partition that the filter does not rule out, or of `only` one.
pub(super) async fn current_slices(
    snapshot: &Snapshot,
    output: &Output,
    read_optimized: bool,
    only: Option<&GroupId>,
) -> Result<Vec<FileSlice>> {
    let matches = |path: &str| may_match(snapshot, output, path);
    let own = only.map(|(partition, _)| [partition.clone()].into());
    let partitions = own.as_ref().map_or(Partitions::Matching(&matches), Partitions::These);
    let mut view = metadata::pruned_view(snapshot, partitions, output.predicate.as_deref(), read_optimized).await?;
    view.groups.retain(|group| only.is_none_or(|(_, file_id)| group.file_id == *file_id));
    let mut slices: Vec<_> = view.groups.into_iter().filter_map(|group| group.current).collect();
    if read_optimized {
        slices.iter_mut().for_each(|slice| slice.logs.clear());
    }
    snapshot.readable(slices).await
}

/// The commits between two completion times.
pub(super) struct Increment {
    /// The table at the end of the range.
    pub(super) snapshot: Snapshot,
    pub(super) since: InstantTime,
    /// In order of requested time.
    pub(super) commits: Vec<(Instant, Arc<CommitMetadata>)>,
    pub(super) checkpoint: Option<InstantTime>,
    /// Whether the range reaches into Hudi's archive of version 6 or a pruned history, so that `commits` lacks some of it.
    pub(super) lacks_commits: bool,
}

impl Increment {
    pub(super) async fn new(latest: &Snapshot, since: InstantTime, until: Option<InstantTime>) -> Result<Self> {
        let context = &latest.context;
        let protocol = context.protocol();
        let (since, until) = if context.config.has_old_timeline() {
            range_in_version_6(latest, since, until).await?
        } else {
            (since, until)
        };
        let snapshot = match until {
            Some(until) => latest.until(until).await?,
            None => latest.clone(),
        };
        let later = Timeline::new(latest.completed_after(since).await?);
        super::restored::refuse_if_undone(latest, later.all(), since).await?;
        let is_in_range = |commit: &&Instant| {
            protocol.is_in_increment(commit, since) && until.is_none_or(|until| !commit.completed_after(until))
        };
        let commits = context.with_metadata(&Vec::from_iter(later.commits().filter(is_in_range))).await?;
        let floor = Some(since).filter(|since| **since != *BEGINNING);
        let checkpoint = protocol.checkpoint(&snapshot.timeline).max(floor);

        let is_in_archive = context.has_hudi_archived_after(&latest.timeline, since).await?;
        let lacks_commits = is_in_archive || has_pruned_commit_after(latest, since).await?;
        // Rows have only requested times, and a write that was requested before `since` may have completed after it.
        if lacks_commits && since.wall_ms().is_some() && (!is_in_archive || context.has_overlapped().await?) {
            let message = format!(
                "what completed after {since} is not known, since the history has been pruned or is Hudi's of version 6; start from `earliest`"
            );
            return Err(Error::new(ErrorKind::Cleaned, message));
        }
        if let Some(until) = until {
            // A clean goes by requested times, so it may have taken what a commit that was then pending has superseded.
            let oldest_needed =
                later.commits().filter(|it| it.completed_after(until)).map(|it| it.time).fold(until, Ord::min);
            if lacks_commits
                && let Some(boundary) = latest.clean_boundary().await?
                && protocol.is_cleaned(oldest_needed, boundary)
            {
                let message =
                    format!("the table until {until} has been cleaned; the earliest commit kept is {boundary}");
                return Err(Error::new(ErrorKind::Cleaned, message));
            }
            refuse_if_unknown(latest, &snapshot, oldest_needed).await?;
        }
        Ok(Self { snapshot, since, commits, checkpoint, lacks_commits })
    }

    /// Passes the rows that were last changed in the range.
    pub(super) fn row_filter(&self) -> Result<Filter> {
        // Times are digits only, so they need no escaping.
        // Hudi 1.2's log compaction gives the records that it merges its own time.
        let times =
            self.commits.iter().filter(|(commit, _)| commit.is_write() || commit.action == Action::LogCompaction);
        let times: Vec<_> = times.map(|(commit, _)| format!("'{}'", commit.time)).collect();
        Filter::parse(&match times.as_slice() {
            [] if self.lacks_commits => format!("{COMMIT_TIME} > '{}'", self.since),
            times if self.lacks_commits => {
                format!("{COMMIT_TIME} > '{}' OR {COMMIT_TIME} IN ({})", self.since, times.join(","))
            }
            [] => "FALSE".to_owned(),
            times => format!("{COMMIT_TIME} IN ({})", times.join(",")),
        })
    }

    /// The slices that hold the changed rows and, unless they must merge whole, the instants whose files count.
    pub(super) async fn slices(&self, output: &Output) -> Result<(Vec<FileSlice>, Option<Instants>)> {
        let snapshot = &self.snapshot;
        if self.lacks_commits {
            return Ok((current_slices(snapshot, output, false, None).await?, None));
        }
        let stats = || self.commits.iter().flat_map(|(_, metadata)| metadata.write_stats());
        let touched: BTreeSet<_> = stats().map(|stat| (split_path(&stat.path).0, stat.file_id.as_str())).collect();
        let mut partitions: BTreeSet<_> = touched.iter().map(|&(partition, _)| partition.to_owned()).collect();
        partitions.retain(|path| may_match(snapshot, output, path));
        if partitions.is_empty() || !self.commits.iter().any(|(commit, _)| commit.is_write()) {
            return Ok((Vec::new(), None));
        }
        let mut groups = metadata::listed_view(snapshot, Partitions::These(&partitions)).await?.groups;
        groups.retain(|group| touched.contains(&(group.partition.as_str(), group.file_id.as_str())));

        // Hudi merges whole slices once a commit of the range is archived or one of its files is gone.
        let instants: BTreeSet<_> = self.commits.iter().map(|(commit, _)| commit.time).collect();
        let files = || groups.iter().flat_map(|group| group.files());
        let is_own = |file: &DataFile| instants.contains(&file.time()) || stats().any(|stat| stat.path == file.path);
        let lacks_own_file = files().any(|file| !file.present && is_own(file));
        let has_archived = self.commits.iter().any(|(commit, _)| commit.archived);
        let slices: Vec<_> = groups.into_iter().filter_map(|group| group.current).collect();
        let is_whole = slices.iter().flat_map(FileSlice::files).all(|file| file.present);
        let config = &snapshot.context.config;
        let meets_older = !config.rule.ordering_in_logs.is_empty() || config.rule.blends();
        let needs_older_files =
            slices.iter().any(|slice| may_lose(slice, &instants, meets_older, !config.has_old_timeline()));
        if lacks_own_file || needs_older_files || (is_whole && has_archived) {
            return Ok((snapshot.readable(slices).await?, None));
        }
        let narrowed = slices.iter().map(|slice| written_by(slice, &instants, config)).collect();
        snapshot.readable(narrowed).await?;
        Ok((slices, Some(Arc::new(instants))))
    }
}

/// V4: the range of completion times that stands for `since` and `until` in table version 6.
async fn range_in_version_6(
    latest: &Snapshot,
    since: InstantTime,
    until: Option<InstantTime>,
) -> Result<(InstantTime, Option<InstantTime>)> {
    let (context, timeline) = (&latest.context, &latest.timeline);
    let (since, until) = (as_completion(timeline, since), until.map(|time| as_completion(timeline, time)));
    for write in timeline.pending().filter(|one| one.is_write() && one.time > since) {
        if context.is_foreign_write(write).await? {
            let end = context.protocol().end_by_requested_time(timeline, write.time, since, until);
            // Whoever names the end goes on from there, and would never get what is left out.
            if let Some(until) = until.filter(|_| end != until) {
                let message =
                    format!("the range until {until} is not settled: the write at {} has not ended", write.time);
                return Err(Error::new(ErrorKind::PendingWrite, message));
            }
            return Ok((since, end));
        }
    }
    Ok((since, until))
}
