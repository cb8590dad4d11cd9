//! Work that should have been done by now. Nobody may be reading the warnings of the writer that failed at it.

use crate::Result;
use crate::locked::Owner;
use crate::options::command_line;
use crate::timeline::Action;
use crate::view::Snapshot;

/// Each with what to do about it.
pub(crate) async fn overdue(snapshot: &Snapshot) -> Result<Vec<String>> {
    let (context, timeline) = (&snapshot.context, &snapshot.loaded);
    let line = |command| command_line(command, context.env.store.location());
    let mut notices = Vec::new();
    for instant in timeline.pending() {
        let remedy = match (context.owner_of(instant).await?, instant.action) {
            (Owner::Unwatched, _) => {
                notices.push(context.unwatched(instant));
                continue;
            }
            (Owner::Dead, Action::Compaction) => line("compact"),
            (Owner::Dead, Action::LogCompaction) => line("compact") + " --logs",
            (Owner::Dead, _) => line("rollback"),
            _ => continue,
        };
        notices.push(format!("the {} at {} has failed. Run:\n  {remedy}", instant.action, instant.time));
    }
    let (commits, most) = (timeline.commits().count(), super::archive::most_commits(context));
    if context.has_retention() && commits > most.saturating_mul(2) {
        let cause = match timeline.of(Action::Savepoint).next().or(timeline.pending().next()) {
            Some(instant) => format!("archival stops at the {} at {}", instant.action, instant.time),
            None => format!("the retention keeps them, or `{}` tells what fails", line("archive")),
        };
        notices.push(format!("the active timeline has {commits} commits where {most} are meant: {cause}"));
    }
    Ok(notices)
}
