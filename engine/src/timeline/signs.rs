//! Empty files that outlast the pruning of a history, each named after an instant.
//!
//! Whoever archives may be Hudi, which leaves none. So we make a sign as soon as it is true, and our archival makes up
//! for those that Hudi's own instants lack.

use drawstring_kernel::changes::Effect;

use super::{Action, Instant, InstantTime, Timeline};
use crate::Result;
use crate::context::Context;
use crate::env::lock::Content;

#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    /// The first commit of a history, since nothing else need show that the history was deleted whole. Or, with its
    /// completion, a write that ended after a later commit began, and so reaches past its own file of the history.
    Archived,
    /// A write that began before a compaction and completed after it. Without its completion time, its log would pass
    /// for one that the compaction has merged (F2).
    Straddled,
    /// A write that was rolled back, so that a late file of it does not count.
    Undone,
}

#[derive(Clone, Copy)]
pub(crate) struct Sign {
    pub meaning: Meaning,
    pub time: InstantTime,
    pub completion: Option<InstantTime>,
}

impl Meaning {
    fn folder(self) -> &'static str {
        match self {
            Self::Archived => ".hoodie/.drawstring/archived",
            Self::Straddled => ".hoodie/.drawstring/straddled",
            Self::Undone => ".hoodie/.drawstring/undone",
        }
    }

    pub(crate) fn at(self, time: InstantTime) -> Sign {
        Sign { meaning: self, time, completion: None }
    }

    pub(crate) fn of(self, commit: &Instant) -> Sign {
        Sign { completion: commit.completion, ..self.at(commit.time) }
    }

    pub(crate) async fn signs(self, context: &Context) -> Result<Vec<Sign>> {
        let parse = |name: &str| {
            let mut times = name.splitn(2, '_').map(InstantTime::parse);
            Some(Sign { meaning: self, time: times.next()??, completion: times.next().flatten() })
        };
        let files = context.env.store.list_names(self.folder()).await?.files;
        Ok(files.iter().filter_map(|file| parse(&file.name)).collect())
    }
}

impl Sign {
    /// For a completed `write` that straddles a compaction on `timeline`.
    pub(crate) fn of_straddle(timeline: &Timeline, write: &Instant) -> Option<Self> {
        let is_straddled = |plan: &Instant| write.time < plan.time && write.completed_after(plan.time);
        let straddles = write.action == Action::DeltaCommit && timeline.of(Action::Compaction).any(is_straddled);
        straddles.then(|| Meaning::Straddled.of(write))
    }

    pub(crate) fn path(self) -> String {
        let completion = self.completion.map(|time| format!("_{time}")).unwrap_or_default();
        format!("{}/{}{completion}", self.meaning.folder(), self.time)
    }

    pub(crate) fn creation(self) -> Effect<Content> {
        Effect::Create { path: self.path(), content: Content::default() }
    }
}
