//! What a run's options promise of its services. The defaults are those of the manual.

use drawstring_kernel::terms::InstantTime;
use drawstring_model::Time;
use drawstring_model::stored::{Action, Instant, Retention, Timeline};
use drawstring_oracle::time_of;

use crate::client::RETAINED;
use crate::schedule::{Setup, Storage};

const VERSIONS: &str = "hoodie.clean.fileversions.retained";
const HOURS: &str = "hoodie.clean.hours.retained";

pub(super) struct Policy {
    setup: Setup,
    /// As the table stores it now.
    pub retained: usize,
}

/// `time`, this many milliseconds later.
pub(super) fn shifted(time: Time, millis: i64) -> Time {
    let wall_ms = InstantTime::of(&time.to_string()).wall_ms();
    wall_ms.and_then(|wall_ms| time_of(&InstantTime::at(wall_ms + millis))).unwrap_or(0)
}

impl Policy {
    pub fn of(setup: &Setup) -> Self {
        let policy = Self { setup: setup.clone(), retained: 0 };
        Self { retained: policy.number(RETAINED, 10), ..policy }
    }

    fn number(&self, key: &str, default: usize) -> usize {
        self.setup.option(key).and_then(|text| text.parse().ok()).unwrap_or(default)
    }

    fn is_on(&self, key: &str, default: bool) -> bool {
        self.setup.option(key).map_or(default, |value| value == "true")
    }

    /// Follows the table's file of settings.
    pub fn alter(&mut self, settings: &[u8]) {
        let text = String::from_utf8_lossy(settings);
        let stored = text.lines().find_map(|line| line.strip_prefix(RETAINED)?.strip_prefix('=')?.parse().ok());
        self.retained = stored.unwrap_or(self.retained);
    }

    /// The policy at the time `now`, if `retained` commits count.
    pub fn retention(&self, retained: usize, now: Time) -> Retention {
        let is_chosen = |name: &str, amount: &str| match self.setup.option("hoodie.clean.policy") {
            Some(policy) => policy == name,
            None => [RETAINED, VERSIONS, HOURS].iter().all(|key| self.setup.option(key).is_some() == (*key == amount)),
        };
        if is_chosen("KEEP_LATEST_FILE_VERSIONS", VERSIONS) {
            Retention::Versions(self.number(VERSIONS, 3))
        } else if is_chosen("KEEP_LATEST_BY_HOURS", HOURS) {
            Retention::Since(shifted(now, -3_600_000 * self.number(HOURS, 24) as i64))
        } else {
            Retention::Commits(retained)
        }
    }

    /// The active commits that archival leaves, and those above which it runs. Both stay above the cleaner's count.
    pub fn active_commits(&self, retained: usize) -> (usize, usize) {
        let (least, most) = (self.number("hoodie.keep.min.commits", 20), self.number("hoodie.keep.max.commits", 30));
        let cleaned = if let Retention::Commits(count) = self.retention(retained, 0) { count + 1 } else { 0 };
        (least.max(cleaned), most + cleaned.saturating_sub(least))
    }

    pub fn runs_inline(&self) -> bool {
        self.setup.option("drawstring.services") == Some("inline") && self.is_on("hoodie.table.services.enabled", true)
    }

    /// Whether a commit is followed by the planning of this service, or by all of it.
    pub fn follows_commit(&self, action: Action) -> bool {
        match action {
            _ if self.only_plans(action) => true,
            Action::Compaction => self.is_on("hoodie.compact.inline", true),
            Action::LogCompaction => self.is_on("hoodie.log.compaction.inline", false),
            Action::Clustering => self.is_on("hoodie.clustering.inline", false),
            _ => self.is_on("hoodie.clean.automatic", true),
        }
    }

    pub fn only_plans(&self, action: Action) -> bool {
        match action {
            Action::Compaction => self.is_on("hoodie.compact.schedule.inline", false),
            Action::Clustering => self.is_on("hoodie.clustering.schedule.inline", false),
            _ => false,
        }
    }

    pub fn archives_after_commit(&self) -> bool {
        self.is_on("hoodie.archive.automatic", true)
    }

    /// Whether an automatic clean of a small table waits until archival is due.
    pub fn lets_clean_wait(&self) -> bool {
        let is_default = self.retention(self.retained, 0) == Retention::Commits(10);
        is_default && self.setup.storage == Storage::ObjectStore && self.archives_after_commit()
    }

    pub fn is_archival_due(&self, timeline: &Timeline) -> bool {
        timeline.active_commits().count() > self.active_commits(self.retained).1
    }

    pub fn compacts_after(&self) -> usize {
        self.number("hoodie.compact.inline.max.delta.commits", 5)
    }

    pub fn logs_to_merge(&self) -> usize {
        self.number("hoodie.log.compaction.blocks.threshold", 5)
    }

    /// Whether a plan may leave out some of the work that there is.
    pub fn limits(&self, action: Action) -> bool {
        let start =
            if action == Action::Clustering { "hoodie.clustering.plan.strategy." } else { "hoodie.compaction." };
        self.setup.options.keys().any(|key| key.starts_with(start) && !key.ends_with("sort.columns"))
    }

    /// The last plan, and the writes that the trigger of `action` counts.
    pub fn counted(timeline: &Timeline, action: Action) -> (Option<&Instant>, Vec<&Instant>) {
        if action == Action::Clustering {
            return timeline.writes_since(&[action]);
        }
        let (plan, mut writes) = timeline.writes_since(&[Action::Compaction, action]);
        writes.retain(|write| !write.detail.is_overwrite);
        (plan, writes)
    }

    /// Whether the trigger of `action` fires at `now`, after `writes` that are counted from `start`.
    pub fn is_triggered(&self, action: Action, writes: usize, start: Time, now: Time) -> bool {
        let seconds = self.number("hoodie.compact.inline.max.delta.seconds", 3600) as i64;
        let (by_count, by_time) =
            (writes >= self.compacts_after(), writes > 0 && shifted(start, 1000 * seconds) <= now);
        match (action, self.setup.option("hoodie.compact.inline.trigger.strategy")) {
            (Action::Clustering, _) => writes >= self.number("hoodie.clustering.inline.max.commits", 4),
            (Action::LogCompaction, _) => writes >= self.logs_to_merge(),
            (_, Some("TIME_ELAPSED")) => by_time,
            (_, Some("NUM_AND_TIME")) => by_count && by_time,
            (_, Some("NUM_OR_TIME")) => by_count || by_time,
            _ => by_count,
        }
    }
}
