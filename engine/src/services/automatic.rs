//! The services that follow a commit, inline or in the background.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Cause, archive, clean, clustering, compaction, execute_pending, run_new_plan, schedule};
use crate::context::Context;
use crate::locked::{Owner, PlanFor};
use crate::options::ServiceMode;
use crate::sync::{self, Change};
use crate::timeline::{Action, Timeline};
use crate::view::Snapshot;
use crate::{Result, Table, takeover};

/// Among writers that work side by side, one write in so many runs the services.
const WRITES_OF_TURN: usize = 10;
/// After so many turns without a service, the others may not be running any.
const IDLE_TURNS: usize = 3;

/// The commit, which began on `seen` and left `timeline`, stands whatever happens here. So failures are logged, and
/// returned if the services run inline.
pub(crate) async fn after_commit(context: &Arc<Context>, seen: &Timeline, timeline: Timeline) -> Vec<String> {
    let unsynced = sync::after(context, Change::Rows).await;
    if is_anothers_turn(context, seen, &timeline) {
        context.env.mark("services-left-to-another-writer");
        return unsynced;
    }
    [unsynced, start_services(context, timeline).await].concat()
}

/// All would find the same work due, and on an object store they would then spend half of the lock's time on it.
fn is_anothers_turn(context: &Context, seen: &Timeline, now: &Timeline) -> bool {
    let writes = || now.commits().filter(|commit| commit.is_write());
    let has_company = writes().filter(|write| !seen.has(write)).count() > 1;
    let last_service = now.all().iter().rfind(|one| one.action.reorganises() || one.action == Action::Clean);
    let since = writes().filter(|write| last_service.is_none_or(|last| write.completed_after(last.time))).count();
    let turn = context.env.size(WRITES_OF_TURN, 1).max(1);
    !context.env.store.is_file_system() && has_company && since % turn != 0 && since < turn * IDLE_TURNS
}

async fn start_services(context: &Arc<Context>, timeline: Timeline) -> Vec<String> {
    match context.settings.services {
        _ if !context.settings.services_enabled => {}
        ServiceMode::Off => {}
        ServiceMode::Inline => return maintain(context, Snapshot::of(context, timeline).await.ok()).await,
        ServiceMode::Background => {
            if !context.background.is_queued.swap(true, Ordering::SeqCst) {
                let (runtime, context) = (&context.env.runtime, context.clone());
                runtime.spawn(Box::pin(async move {
                    let _running = context.background.running.lock().await;
                    context.background.is_queued.store(false, Ordering::SeqCst);
                    maintain(&context, None).await;
                }));
            }
        }
    }
    Vec::new()
}

impl Table {
    /// Waits for the services that this handle's commits started in the background.
    ///
    /// A process may also end without this: any other resumes what it left.
    pub async fn wait_for_services(&self) {
        let background = &self.context.background;
        while background.is_queued.load(Ordering::SeqCst) {
            self.context.env.runtime.sleep(Duration::from_millis(5)).await;
        }
        drop(background.running.lock().await);
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Reorganise { action: Action, executes: bool },
    Clean,
    Archive,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reorganise { action, .. } => action.fmt(f),
            Self::Clean => f.write_str("clean"),
            Self::Archive => f.write_str("archival"),
        }
    }
}

#[crate::boxed]
async fn maintain(context: &Arc<Context>, mut snapshot: Option<Snapshot>) -> Vec<String> {
    let settings = &context.settings;
    let reorganise =
        |action, executes, schedules: bool| (executes || schedules).then_some(Step::Reorganise { action, executes });
    let only_plans = settings.compact_schedule_inline;
    let steps = [
        reorganise(Action::Compaction, settings.compact_inline && !only_plans, only_plans),
        reorganise(Action::LogCompaction, settings.log_compact_inline, false),
        reorganise(Action::Clustering, settings.cluster_inline, settings.cluster_schedule_inline),
        settings.clean_automatic.then_some(Step::Clean),
        settings.archive_automatic.then_some(Step::Archive),
    ];
    let mut warnings = Vec::new();
    for step in steps.into_iter().flatten() {
        if let Err(error) = take_step(context, step, &mut snapshot).await {
            let outcome = format!("the commit stands, but the {step} after it failed and is left for later");
            context.env.tolerate(&outcome, &error);
            warnings.push(format!("{outcome}: {error}"));
            // The next would wait as long for the lock, or meet the same writer.
            if error.is_lasting_conflict() {
                break;
            }
        }
    }
    let mut standing = Vec::new();
    if settings.clean_automatic {
        standing.extend(takeover::find_retention(context).settled(context).err().map(|error| error.to_string()));
    }
    // It holds cleaning and archival back for as long as it is pending.
    if let Some(snapshot) = &snapshot
        && let Ok(owners) = context.pending_owners(&snapshot.loaded).await
        && let Some((instant, Owner::Unwatched)) = owners.first()
    {
        standing.push(context.unwatched(instant));
    }
    standing.iter().for_each(|warning| context.findings.warn_once(warning));
    [warnings, standing].concat()
}

/// Most commits leave nothing to do, so steps share one snapshot until one of them acts.
async fn take_step(context: &Arc<Context>, step: Step, shared: &mut Option<Snapshot>) -> Result<()> {
    let snapshot = match shared.take() {
        Some(snapshot) => snapshot,
        None => Snapshot::latest(context).await?,
    };
    match step {
        Step::Reorganise { action, executes } => {
            let resumed = if executes {
                execute_pending(context, &snapshot.loaded, action, Cause::Automatic).await?
            } else {
                Vec::new()
            };
            let is_due = match action {
                Action::Clustering => clustering::is_due(&snapshot),
                _ => compaction::is_due(&snapshot, action).await?,
            };
            if !is_due {
                *shared = resumed.is_empty().then_some(snapshot);
            } else if executes {
                run_new_plan(context, action, Cause::Automatic).await?;
            } else {
                schedule(context, action, Cause::Automatic, PlanFor::Anyone).await?;
            }
        }
        Step::Clean if clean::is_due(&snapshot).await? => {
            clean::run(&snapshot, Cause::Automatic).await?;
            // A clean leaves the commits as they are, and only their number makes archival due.
            *shared = Some(snapshot);
        }
        Step::Archive if archive::is_due(&snapshot) => drop(archive::run(context).await?),
        Step::Clean | Step::Archive => *shared = Some(snapshot),
    }
    Ok(())
}
