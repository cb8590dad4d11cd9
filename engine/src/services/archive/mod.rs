//! Archival moves the oldest instants from the active timeline to the history.

mod plan;

use std::sync::Arc;

pub(super) use self::plan::{is_due, most_commits};
use super::ServiceReport;
use crate::Result;
use crate::context::Context;
use crate::locked::{Locked, add_to_history};
use crate::timeline::Instant;
use crate::view::Snapshot;

#[crate::boxed]
pub(super) async fn preview(snapshot: &Snapshot) -> Result<Vec<String>> {
    Ok(plan::plan(snapshot)
        .await?
        .into_iter()
        .filter(Instant::is_completed)
        .map(|instant| instant.time.into())
        .collect())
}

/// Holds the lock throughout, as Hudi does, so that no savepoint or pending instant appears behind the plan.
#[crate::boxed]
pub(super) async fn run(context: &Arc<Context>) -> Result<Option<ServiceReport>> {
    let mut locked = Locked::acquire(context).await?;
    let archived = archive(&mut locked).await;
    let instants = locked.release(archived).await?;
    Ok((!instants.is_empty()).then(|| ServiceReport { instants, ..Default::default() }))
}

async fn archive(locked: &mut Locked) -> Result<Vec<String>> {
    locked.refuse_during_restore()?;
    locked.refuse_if_altered()?;
    let mut chosen = plan::plan(&locked.snapshot().await?).await?;
    if !Box::pin(crate::mirror::lets_archive(locked, &chosen)).await? {
        chosen.clear();
    }
    if !chosen.is_empty() || !locked.timeline.leftovers.is_empty() {
        crate::ledger::keep_loaded_files(locked, &chosen).await?;
        add_to_history(locked, &locked.context.clone(), &chosen).await?;
        locked.change.archive(&mut locked.timeline, &chosen);
        locked.apply("that the instants were archived").await?;
    }
    Ok(chosen.into_iter().filter(Instant::is_completed).map(|instant| instant.time.into()).collect())
}
