//! Removing what attempts left behind after their instant had ended: data files, markers, heartbeats.
//!
//! A data file goes only if a marker or a rollback names it as dead. That no commit names it proves nothing: the
//! history may be pruned, or the file someone else's.

use std::collections::BTreeSet;

use super::reach::Reach;
use crate::Result;
use crate::env::{STAGING_FOLDER, join};
use crate::locked::{HEARTBEAT_FOLDER, Heartbeat};
use crate::services::Cause;
use crate::timeline::{Action, History, InstantTime, Timeline};
use crate::txn::{MARKER_FOLDER, Markers};
use crate::view::{Snapshot, Undone, View};

/// A staged file takes its name within moments, unless its process has died.
const STAGING_PATIENCE_MS: i64 = 3_600_000;
/// How long after a commit began the file of a task that ran twice may still land.
const LANDING_PATIENCE_MS: i64 = 24 * 3_600_000;

#[derive(Default)]
pub(super) struct Litter {
    pub data_files: Vec<String>,
    markers: Vec<Markers>,
    /// Heartbeats and staged files.
    others: Vec<String>,
}

impl Litter {
    /// Takes the instants `undone` for rolled back already.
    pub(super) async fn find(snapshot: &Snapshot, cause: Cause, undone: &[InstantTime]) -> Result<Self> {
        let context = &snapshot.context;
        let store = &context.env.store;
        // Markers come first, so that the listing has the file of each whose writer had finished by then.
        let mut markers = Vec::new();
        for time in store.list(MARKER_FOLDER).await?.folders.iter().filter_map(|name| InstantTime::parse(name)) {
            if snapshot.loaded.writer_of(time).is_none_or(|instant| instant.is_completed()) {
                markers.push(Markers::read(context, time).await?);
            }
        }
        let reach = Reach::of(snapshot, cause, &markers).await?;
        let (view, heartbeats) =
            futures::future::join(snapshot.view(reach.partitions()), store.list(HEARTBEAT_FOLDER)).await;
        let (view, heartbeats) = (view?, heartbeats?.files);
        // An instant is published before its files, so a timeline read after the listings knows the owner of each.
        let now = context.active_timeline().await?;
        if now.pending_of(Action::Restore).next().is_some() {
            return Ok(Self::default());
        }
        let newest = snapshot.loaded.newest_time().unwrap_or_default();
        let had_ended = |time: InstantTime| {
            let (before, after) = (snapshot.loaded.writer_of(time), now.writer_of(time));
            time <= newest && before.map_or(after.is_none(), |instant| instant.is_completed())
        };
        markers.retain(|markers| had_ended(markers.instant));
        let marked: BTreeSet<_> = markers.iter().flat_map(Markers::data_files).cloned().collect();
        let mut litter = Self { markers: spent(snapshot, &view, markers).await?, ..Self::default() };

        let own = view.others.iter().filter(|file| !file.committed && !view.foreign.contains(&file.partition));
        let strays: Vec<_> = own.filter(|file| had_ended(file.name.time) || undone.contains(&file.name.time)).collect();
        if !strays.is_empty() {
            let times = strays.iter().map(|file| file.name.time).collect();
            let rolled_back = Undone::ever(context, &snapshot.loaded, &times).await?;
            // Without its commit, neither a marker nor the rollback of one run tells which files an instant kept.
            let unexplained = strays.iter().filter(|file| file.is_unexplained).map(|file| file.name.time);
            let never_completed =
                rolled_back.never_completed(context, &snapshot.loaded, &unexplained.collect()).await?;
            let dead = strays.iter().filter(|file| match file.name.time {
                time if file.is_unexplained && !never_completed.contains(&time) => false,
                time => marked.contains(&file.path()) || rolled_back.names(time) || undone.contains(&time),
            });
            litter.data_files = dead.map(|file| file.path()).collect();
        }

        let now_ms = context.env.runtime.now_ms();
        let expired =
            heartbeats.iter().filter(|file| now_ms - file.modified_ms > context.settings.heartbeat_timeout_ms());
        let is_unowned = |name| Heartbeat::instant_of(name).is_some_and(|time| !now.is_open(time));
        litter.others =
            expired.filter(|file| is_unowned(&file.name)).map(|file| join(HEARTBEAT_FOLDER, &file.name)).collect();
        let staged = if store.is_file_system() { store.list(STAGING_FOLDER).await?.files } else { Vec::new() };
        let abandoned = staged.iter().filter(|file| now_ms - file.modified_ms > STAGING_PATIENCE_MS);
        litter.others.extend(abandoned.map(|file| join(STAGING_FOLDER, &file.name)));
        Ok(litter)
    }

    /// Returns the data files.
    pub(super) async fn delete(self, context: &crate::context::Context) -> Result<Vec<String>> {
        if !self.data_files.is_empty() {
            context.env.mark("stray-file-removed");
            context.delete_all(self.data_files.clone()).await?;
        }
        for markers in self.markers {
            markers.delete(context).await?;
        }
        context.delete_all(self.others).await?;
        Ok(self.data_files)
    }
}

/// Leaves out the markers of a commit whose files have yet to land, since nothing else would name those as dead.
async fn spent(snapshot: &Snapshot, view: &View, markers: Vec<Markers>) -> Result<Vec<Markers>> {
    let (context, timeline) = (&snapshot.context, &snapshot.loaded);
    if markers.is_empty() {
        return Ok(Vec::new());
    }
    let is_recent =
        |time: InstantTime| time.wall_ms().is_some_and(|ms| context.wall_clock_ms() - ms < LANDING_PATIENCE_MS);
    let recent = markers.iter().map(|markers| markers.instant).filter(|time| is_recent(*time));
    let (mut committed, mut gone): (BTreeSet<_>, _) = recent.partition(|time| timeline.writer_of(*time).is_some());
    gone.retain(|time| timeline.starts_after(*time));
    if !gone.is_empty() {
        let archived = Timeline::new(History::instants(context).await?);
        committed.extend(gone.into_iter().filter(|time| archived.writer_of(*time).is_some()));
    }
    let in_groups = view.groups.iter().flat_map(|group| group.files());
    let landed: BTreeSet<_> =
        in_groups.map(|file| file.path.clone()).chain(view.others.iter().map(|file| file.path())).collect();
    let spent = |markers: Markers| {
        let is_committed = committed.contains(&markers.instant);
        markers.only(|path| !is_committed || landed.contains(path))
    };
    Ok(markers.into_iter().map(spent).collect())
}
