//! The active timeline in its other layout: that of version 6, or that of version 8.
//!
//! Each instant keeps the completion time that readers know it by, so that their checkpoints stay valid.

use bytes::Bytes;

use crate::config::TableConfig;
use crate::context::Context;
use crate::env::{all_to_the_end, join};
use crate::format::instant::{InstantName, noted};
use crate::format::payload::{CommitMetadata, Payload};
use crate::timeline::{DOWNGRADED, Instant, InstantTime, Meaning, State, Timeline};
use crate::{Error, Result};

const OLD_FOLDER: &str = ".hoodie";
const NEW_FOLDER: &str = ".hoodie/timeline";

/// Writes `timeline` where a table configured as `next` has it.
pub(super) async fn copy(context: &Context, timeline: &Timeline, next: &TableConfig) -> Result<()> {
    let copies = timeline.all().iter().map(|instant| copy_instant(context, instant, next)).collect();
    all_to_the_end(context.env.io_parallelism(), copies).await?;
    if next.has_old_timeline() {
        return context.put(&join(&context.config.timeline_folder, DOWNGRADED), "").await;
    }
    context.env.store.create_folder(&next.history_folder).await?;
    // The archive of version 6 stays as it is. To queries of the past it is a history that has been pruned.
    let archive = context.config.hudis_history_folder();
    if let Some(start) = timeline.start().and_then(InstantTime::wall_ms)
        && !context.env.store.list_names(&archive).await?.files.is_empty()
    {
        context.put(&Meaning::Archived.at(InstantTime::at(start - 1000)).path(), "").await?;
    }
    Ok(())
}

async fn copy_instant(context: &Context, instant: &Instant, next: &TableConfig) -> Result<()> {
    let (layout, action) = (next.layout(), instant.action);
    for state in [State::Requested, State::Inflight, State::Completed] {
        let Some(path) = instant.file(state).map(|name| context.timeline_path(name)) else { continue };
        let stored = context.env.store.find(&path).await?.ok_or_else(|| Error::conflict(format!("{path} has gone")))?;
        let (name, content) = match state {
            State::Completed => {
                let name = InstantName::completed(instant.time, instant.completion, action);
                let is_commit = action.writes_files() && !stored.is_empty();
                let recoded = || CommitMetadata::decode(&stored)?.encode_for(action, layout);
                (name, if is_commit { recoded().map_err(|error| error.context(&path))?.into() } else { stored })
            }
            // The inflight file of a write has only an estimate of what the completed one says.
            State::Inflight if action.writes_files() => {
                (InstantName::pending(instant.time, action, state), Bytes::new())
            }
            _ => (InstantName::pending(instant.time, action, state), stored),
        };
        context.put(&join(&next.timeline_folder, &layout.stored(&name.to_string())), content).await?;
        if let Some(note) = layout.note(&name.to_string()).filter(|_| !instant.lacks_completion_time()) {
            context.put(&join(&next.timeline_folder, &note), "").await?;
        }
    }
    Ok(())
}

/// Deletes the instants in the layout that the table does not have: its old timeline, or what a killed run began.
pub(super) async fn remove_other(context: &Context) -> Result<()> {
    let folder = if context.config.has_old_timeline() { NEW_FOLDER } else { OLD_FOLDER };
    let names = context.env.store.list_names(folder).await?.files.into_iter().map(|file| file.name);
    let mut paths: Vec<_> = names
        .filter(|name| InstantName::parse(name).or_else(|| noted(name)).is_some())
        .map(|name| join(folder, &name))
        .collect();
    paths.extend((folder == OLD_FOLDER).then(|| join(NEW_FOLDER, DOWNGRADED)));
    context.delete_all(paths).await
}
