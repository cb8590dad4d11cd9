//! Work that should have been done by now. Nobody may be reading the warnings of the writer that failed at it.

use crate::Result;
use crate::context::Context;
use crate::locked::Owner;
use crate::options::{IndexType, command_line};
use crate::timeline::{Action, Instant};
use crate::view::{FileSlice, Snapshot};

/// How many commits may pass a plan, or log to one slice, before that is worth a word.
const PATIENCE_COMMITS: usize = 10;
/// A file group below this size costs more in requests than in bytes.
const SMALL_BYTES: u64 = 8 << 20;
/// How many such groups a clustering must save to be worth a word.
const SPARE_GROUPS: usize = 20;

/// Why queries of the `current` slices are slow, each with what to run.
pub(crate) fn slowness(context: &Context, current: &[&FileSlice]) -> Vec<String> {
    let line = |command| command_line(command, context.env.store.location());
    let small: Vec<_> = current.iter().filter(|slice| slice.size() < SMALL_BYTES).collect();
    let spare = small.len() - small.chunk_by(|one, next| one.partition == next.partition).count();
    let can_cluster = context.settings.index_type != IndexType::Bucket;
    let most_logs = PATIENCE_COMMITS.max(context.settings.compact_after_commits);
    let long = current.iter().filter(|slice| slice.logs.len() > most_logs).count();
    let notices = [
        (
            can_cluster && spare >= SPARE_GROUPS,
            format!("{} file groups are small, and a query opens each", small.len()),
            "cluster",
        ),
        (long > 0, format!("{long} file groups have more than {most_logs} logs, which each query merges"), "compact"),
    ];
    notices.into_iter().filter(|it| it.0).map(|(_, why, command)| format!("{why}. Run:\n  {}", line(command))).collect()
}

/// Each with what to do about it.
pub(crate) async fn overdue(snapshot: &Snapshot) -> Result<Vec<String>> {
    let (context, timeline) = (&snapshot.context, &snapshot.loaded);
    let line = |command| command_line(command, context.env.store.location());
    let mut notices = Vec::new();
    for (instant, owner) in context.pending_owners(timeline).await? {
        let remedy = match (owner, instant.action) {
            (Owner::Unwatched, _) => {
                notices.push(context.unwatched(instant));
                continue;
            }
            (Owner::Dead, Action::Compaction) => line("compact"),
            (Owner::Dead, Action::LogCompaction) => line("compact") + " --logs",
            (Owner::Dead, _) => line("rollback"),
            (Owner::Nobody, action @ (Action::Compaction | Action::Clustering)) => {
                let later = timeline.commits().filter(|commit| commit.time > instant.time).count();
                let run = line(if action == Action::Compaction { "compact" } else { "cluster" });
                let notice = format!("the {action} at {} has waited for {later} commits. Run:\n  {run}", instant.time);
                notices.extend((later >= PATIENCE_COMMITS).then_some(notice));
                continue;
            }
            _ => continue,
        };
        notices.push(format!("the {} at {} has failed. Run:\n  {remedy}", instant.action, instant.time));
    }
    let (commits, most) = (timeline.commits().count(), super::archive::most_commits(context));
    let is_saved = timeline.of(Action::Savepoint).next().is_some();
    if context.has_retention() && commits > most.saturating_mul(if is_saved { 1 } else { 2 }) {
        let cause = match timeline.of(Action::Savepoint).next().or(timeline.pending().next()) {
            Some(Instant { action: Action::Savepoint, time, .. }) => {
                format!(
                    "archival stops at the savepoint at {time}. To give it up, run:\n  {} delete {time}",
                    line("savepoint")
                )
            }
            Some(instant) => format!("archival stops at the {} at {}", instant.action, instant.time),
            None => format!("the retention keeps them, or `{}` tells what fails", line("archive")),
        };
        notices.push(format!("the active timeline has {commits} commits where {most} are meant: {cause}"));
    }
    Ok(notices)
}
