//! Cleaning deletes the slices that the retention policy no longer needs, and what failed attempts left behind.

mod execute;
mod plan;
mod sweep;

use std::sync::Arc;

pub(super) use self::execute::execute;
pub(super) use self::plan::{boundary_by_hours, plan};
use super::{Cause, ServiceReport, archive, roll_back, run_planned};
use crate::Result;
use crate::context::Context;
use crate::timeline::Action;
use crate::txn::rollback::{self, Targets};
use crate::view::Snapshot;

/// Looking at every partition after every commit would cost too much, so an automatic clean does it before archival.
fn is_thorough(snapshot: &Snapshot, cause: Cause) -> bool {
    cause == Cause::Asked || archive::is_due(snapshot)
}

pub(super) async fn is_due(snapshot: &Snapshot) -> Result<bool> {
    let timeline = &snapshot.loaded;
    Ok(timeline.pending().any(|instant| matches!(instant.action, Action::Clean | Action::Rollback))
        || is_thorough(snapshot, Cause::Automatic)
        || !plan::recently_superseded(snapshot).await?.is_empty()
        || !rollback::find(&snapshot.context, timeline, Targets::Expired).await?.is_empty())
}

#[crate::boxed]
pub(super) async fn run(context: &Arc<Context>, cause: Cause) -> Result<Vec<ServiceReport>> {
    let mut reports = Vec::from_iter(roll_back(context, Targets::Expired).await?);
    reports.extend(run_planned(context, Action::Clean, cause).await?);
    let snapshot = Snapshot::latest(context).await?;
    if is_thorough(&snapshot, cause) {
        let files = sweep::sweep(&snapshot).await?;
        reports.extend((!files.is_empty()).then(|| ServiceReport { files, ..Default::default() }));
    }
    Ok(reports)
}
