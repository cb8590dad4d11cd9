//! Fencing: the lease in which each change is decided.
//!
//! Wherever a lock can end under its holder, there is a lease: one file that only conditional puts change. Its holder
//! writes a whole [`Transition`] into it before applying any of that. Whoever takes the lease inherits the record, and
//! finishes it before reading the table. So safety needs no clock, and the lease can be taken at any moment: a holder
//! that was overtaken has either decided already, or can decide nothing more.

use serde::{Deserialize, Serialize};

use crate::changes::{Transition, path_of};
use crate::terms::{Instant, InstantTime, Timeline};

/// How long after its end a lease is still respected, as in Hudi.
const GRACE_MS: i64 = 500;

/// A change that has been decided.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record<C> {
    #[serde(flatten)]
    pub transition: Transition<C>,
    /// The newest time on the timeline, before the change or after it.
    pub newest: Option<InstantTime>,
    /// The newest before it.
    #[serde(default)]
    pub seen: Option<InstantTime>,
    /// A commit that the change is about. Hudi's archival can take it away, and leaves no instant of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<InstantTime>,
}

impl<C: Default> Record<C> {
    /// L3: whether an inherited record may be finished. Hudi can share the lock, and knows no records. If it has been
    /// at work since, it has taken the change for failed. Its clock may be behind the times that the change chose.
    pub fn stands(&self, timeline: &Timeline) -> bool {
        let is_later = |one: &&Instant| self.seen.is_some_and(|seen| one.time > seen || one.completed_after(seen));
        let is_own = |one: &Instant| {
            let path = path_of(timeline, one, one.state);
            self.transition.effects().any(|effect| Some(effect.path()) == path.as_deref())
        };
        self.newest.is_none_or(|newest| timeline.newest_time() <= Some(newest))
            && self.needs.is_none_or(|commit| timeline.writer_of(commit).is_some())
            && timeline.all().iter().filter(is_later).all(is_own)
    }
}

/// Hudi's storage-based lock reads the first three fields, and ignores the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease<R> {
    pub expired: bool,
    pub valid_until: i64,
    /// Differs for each hold.
    pub owner: String,
    /// Makes every write differ, since some stores derive the version from the content.
    #[serde(default)]
    pub sequence: u64,
    /// The last change, until it is known to have been applied.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub decided: Option<R>,
    /// For how long the holder may leave the lease unchanged before it counts as dead. No two clocks are compared for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silence_ms: Option<i64>,
}

impl<R> Lease<R> {
    /// Whether a waiter that has seen it unchanged for so long takes it. This decides who waits, and nothing else.
    pub fn is_free(&self, now_ms: i64, unchanged_ms: i64) -> bool {
        self.expired
            || now_ms > self.valid_until.saturating_add(GRACE_MS)
            || self.silence_ms.is_some_and(|limit| unchanged_ms > limit)
    }

    /// L2: a new holder's lease, to be put in the place of `old`. It carries the record on, in case this holder dies too.
    pub fn taken(old: Option<Self>, owner: String) -> Self {
        let decided = old.and_then(|old| old.decided);
        Self { expired: false, valid_until: 0, owner, sequence: 0, decided, silence_ms: None }
    }

    /// L2: the lease whose put decides a change. False if the last record is unfinished, which this one would erase.
    pub fn decide(&mut self, record: R) -> bool {
        let is_settled = self.decided.is_none();
        self.decided.get_or_insert(record);
        is_settled
    }

    /// The record has been applied. It leaves storage with the next put, and until then applying it again does nothing.
    pub fn settle(&mut self) {
        self.decided = None;
    }

    /// Notes that the lease is about to be put again.
    pub fn renew(&mut self, valid_until: i64) {
        (self.sequence, self.valid_until) = (self.sequence + 1, valid_until);
    }
}
