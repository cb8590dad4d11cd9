//! Telling others that the owner of a pending instant is alive.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use drawstring_kernel::failure;

use crate::Result;
use crate::context::Context;
use crate::env::{Background, FileInfo, join};
use crate::timeline::{InstantTime, SIGNATURE};

pub(crate) const HEARTBEAT_FOLDER: &str = ".hoodie/.heartbeat";

/// Ends the name of the file that a runner leaves in place of its heartbeat, when it gives a plan up.
const GIVEN_UP: &str = ".given-up";

pub(crate) struct Heartbeat {
    pulse: Arc<Pulse>,
    _beating: Background,
}

struct Pulse {
    context: Arc<Context>,
    path: String,
    /// When the last beat that came in time was sent. It stops moving once a beat is late.
    last_ms: AtomicI64,
}

impl Pulse {
    fn has_lapsed(&self) -> bool {
        self.context.env.runtime.now_ms() - self.last_ms.load(Ordering::Relaxed)
            > self.context.settings.heartbeat_timeout_ms()
    }

    async fn beat(&self) -> Result<()> {
        let sent_ms = self.context.env.runtime.now_ms();
        self.context.put(&self.path, &SIGNATURE[..]).await?;
        if !self.has_lapsed() {
            self.last_ms.store(sent_ms, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn keep_beating(self: Arc<Self>) {
        let interval = Duration::from_millis(self.context.settings.heartbeat_interval_ms);
        let mut wait = interval;
        loop {
            self.context.env.runtime.sleep(wait).await;
            if self.has_lapsed() {
                return;
            }
            wait = if self.beat().await.is_ok() { interval } else { interval / 4 };
        }
    }
}

impl Heartbeat {
    /// Its age counts from this call, however late the first beat is sent.
    pub(crate) fn start(context: &Arc<Context>, instant: InstantTime) -> impl Future<Output = Result<Self>> + use<> {
        let last_ms = AtomicI64::new(context.env.runtime.now_ms());
        let pulse = Arc::new(Pulse { context: context.clone(), path: join(HEARTBEAT_FOLDER, &instant), last_ms });
        async move {
            pulse.beat().await?;
            let _beating = Background::spawn(pulse.context.env.runtime.as_ref(), pulse.clone().keep_beating());
            Ok(Self { _beating, pulse })
        }
    }

    /// Whether others may at some point have taken the owner for dead.
    pub(crate) fn has_lapsed(&self) -> bool {
        self.pulse.has_lapsed()
    }

    /// Stops beating and removes the file, unless by now it may be the heartbeat of whoever took over.
    pub(crate) async fn stop(self) {
        let Self { pulse, _beating } = self;
        drop(_beating);
        if !pulse.has_lapsed() {
            // A file that stays behind expires, and cleaning removes it.
            _ = pulse.context.delete_all([pulse.path.clone()]).await;
        }
    }

    /// Stops, for a plan that stays inflight, so that it is not taken for one that Hudi is running.
    pub(crate) async fn give_up(self) {
        let Pulse { context, path, .. } = self.pulse.as_ref();
        if context.put(&format!("{path}{GIVEN_UP}"), "").await.is_ok() {
            self.stop().await;
        }
    }

    pub(super) async fn was_given_up(context: &Context, instant: InstantTime) -> Result<bool> {
        Ok(context.env.store.find_info(&format!("{HEARTBEAT_FOLDER}/{instant}{GIVEN_UP}")).await?.is_some())
    }

    /// The heartbeat of the plan at `instant`, and the sign that a run of ours has given it up.
    async fn signs(context: &Context, instant: InstantTime) -> Result<[Option<FileInfo>; 2]> {
        let (store, path) = (&context.env.store, join(HEARTBEAT_FOLDER, &instant));
        Ok([store.find_info(&path).await?, store.find_info(&format!("{path}{GIVEN_UP}")).await?])
    }

    /// Whether the last run of the plan at `instant` that left a sign was one of ours.
    pub(super) async fn was_last_ours(context: &Context, instant: InstantTime) -> Result<bool> {
        let [beat, given_up] = Self::signs(context, instant).await?;
        Ok(beat.map_or(given_up.is_some(), |beat| beat.size > 0))
    }

    /// The latest that a run which left a sign can have been marked inflight: within moments of a beat, and before it gave up.
    pub(super) async fn latest_start_ms(context: &Context, instant: InstantTime) -> Result<Option<i64>> {
        let [beat, given_up] = Self::signs(context, instant).await?;
        let moments_ms = context.settings.heartbeat_interval_ms as i64 / 10;
        Ok(beat.map(|beat| beat.modified_ms + moments_ms).max(given_up.map(|sign| sign.modified_ms)))
    }

    /// The instant that a file of the heartbeat folder is about, if it is one of ours or Hudi's.
    pub(crate) fn instant_of(name: &str) -> Option<InstantTime> {
        InstantTime::parse(name.strip_suffix(GIVEN_UP).unwrap_or(name))
    }

    /// What storage shows of the heartbeat of `instant`.
    pub(super) async fn find(context: &Context, instant: InstantTime) -> Result<failure::Heartbeat> {
        let file = context.env.store.find_info(&join(HEARTBEAT_FOLDER, &instant)).await?;
        Ok(file.map_or(failure::Heartbeat::Absent, |file| Self::shown_by(context, &file)))
    }

    fn shown_by(context: &Context, file: &FileInfo) -> failure::Heartbeat {
        let patience = context.settings.heartbeat_timeout_ms().saturating_add_unsigned(context.clock_skew_ms());
        match context.env.runtime.now_ms() - file.modified_ms > patience {
            true => failure::Heartbeat::Expired,
            false => failure::Heartbeat::Fresh { is_drawstring: file.size > 0 },
        }
    }

    /// The instants that processes of ours are keeping alive.
    pub(super) async fn live_ones_of_ours(context: &Context) -> Result<Vec<InstantTime>> {
        let mut files = context.env.store.list(HEARTBEAT_FOLDER).await?.files;
        files.retain(|file| matches!(Self::shown_by(context, file), failure::Heartbeat::Fresh { is_drawstring: true }));
        Ok(files.iter().filter_map(|file| InstantTime::parse(&file.name)).collect())
    }

    /// Whether someone is keeping `instant` alive.
    pub(crate) async fn is_live(context: &Context, instant: InstantTime) -> Result<bool> {
        Ok(matches!(Self::find(context, instant).await?, failure::Heartbeat::Fresh { .. }))
    }
}
