//! Removing what attempts left behind after their instant had ended: data files, markers, heartbeats.

use crate::Result;
use crate::env::{STAGING_FOLDER, join};
use crate::rules::Rule;
use crate::timeline::{Action, Timeline};
use crate::txn::{HEARTBEAT_FOLDER, MARKER_FOLDER, Markers};
use crate::view::{Partitions, Snapshot};

/// A staged file takes its name within moments, unless its process has died.
const STAGING_PATIENCE_MS: i64 = 3_600_000;

/// Returns the stray data files that it deleted.
pub(super) async fn sweep(snapshot: &Snapshot) -> Result<Vec<String>> {
    let context = &snapshot.context;
    let store = &context.env.store;
    let others = snapshot.view(Partitions::All).await?.others;
    let marker_folders = store.list(MARKER_FOLDER).await?.folders;
    let heartbeats = store.list(HEARTBEAT_FOLDER).await?.files;
    // An instant is published before its files, so a timeline read after the listings knows the owner of each.
    let now = Timeline::load(context).await?;
    if now.of(Action::Restore).any(|restore| !restore.is_completed()) {
        return Ok(Vec::new());
    }
    let newest = snapshot.loaded.newest_time().unwrap_or_default();
    let had_ended = |time: &str| {
        let (before, after) = (snapshot.loaded.writer_of(time), now.writer_of(time));
        time <= newest && before.map_or(after.is_none(), |instant| instant.is_completed())
    };

    let mut strays = Vec::new();
    if context.env.rules.all_on(&[Rule::OrphanOutlivesRollback, Rule::TaskRetryLeavesStrayFile]) {
        strays
            .extend(others.iter().filter(|file| !file.committed && had_ended(&file.name.time)).map(|file| file.path()));
    }
    if !strays.is_empty() {
        context.env.mark("stray-file-removed");
        context.delete_all(strays.clone()).await?;
    }
    for time in marker_folders.iter().filter(|time| crate::format::instant::is_time(time) && had_ended(time)) {
        Markers::read(context, time).await?.delete(context).await?;
    }
    let now_ms = context.env.runtime.now_ms();
    let expired = heartbeats.iter().filter(|file| now_ms - file.modified_ms > context.settings.heartbeat_timeout_ms());
    let unowned = expired.filter(|file| now.open_times().all(|open| open != file.name));
    let mut litter: Vec<_> = unowned.map(|file| join(HEARTBEAT_FOLDER, &file.name)).collect();
    let staged = if store.is_file_system() { store.list(STAGING_FOLDER).await?.files } else { Vec::new() };
    let abandoned = staged.iter().filter(|file| now_ms - file.modified_ms > STAGING_PATIENCE_MS);
    litter.extend(abandoned.map(|file| join(STAGING_FOLDER, &file.name)));
    context.delete_all(litter).await?;
    Ok(strays)
}
