//! Carrying out the remedies for what an audit finds.

mod damage;
mod duplicates;

use std::sync::Arc;

use serde::Serialize;

use crate::context::Context;
use crate::env::join;
use crate::locked::{Locked, Owner, Purpose};
use crate::options::{DELETES_HOURS, SERVICES};
use crate::timeline::{Action, Instant};
use crate::{ErrorKind, Result, Service, Table};

/// Files keep their paths below this folder.
pub(crate) const SET_ASIDE: &str = ".hoodie/.drawstring/set-aside";

/// One thing that [`Table::repair`] did, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What is wrong.
    pub fault: String,
    /// What is done about it, and which rows that costs.
    pub action: String,
    /// The files that are set aside, relative to the table.
    pub files: Vec<String>,
}

impl Remedy {
    fn new(fault: impl ToString, action: impl ToString) -> Self {
        Self { fault: fault.to_string(), action: action.to_string(), files: Vec::new() }
    }
}

impl Table {
    /// Clears dead instants, sets damaged files aside, rebuilds a metadata table that is wrong, and leaves one row of each
    /// key that has several. A data file that leaves the table is first copied to `.hoodie/.drawstring/set-aside`.
    ///
    /// If the call is interrupted, making it again finishes the work.
    pub async fn repair(&self) -> Result<Vec<Remedy>> {
        self.remedies(true).await
    }

    /// What [`repair`](Self::repair) would do now. Changes nothing, and looks for duplicates only if every file can be read.
    pub async fn preview_repair(&self) -> Result<Vec<Remedy>> {
        self.remedies(false).await
    }

    #[crate::boxed]
    async fn remedies(&self, acts: bool) -> Result<Vec<Remedy>> {
        // A clean after one of its commits would delete what is to be set aside, and the rows that it writes again are
        // not late.
        let table = &self.overriding([(SERVICES, "off"), (DELETES_HOURS, "0")]).await?;
        let (dead, mut remedies): (Vec<_>, Vec<_>) = table.clear_dead_instants(acts).await?.into_iter().unzip();
        let mut damage = damage::find(table).await?;
        let doomed = damage.doomed_plans().await?;
        let (kept, cancelled): (Vec<_>, Vec<_>) = doomed.iter().partition(|plan| table.must_complete(plan));
        for plan @ Instant { action, time, .. } in &cancelled {
            // A preview still sees the dead ones.
            if dead.iter().all(|instant| instant.time != *time)
                && let Some(files) = table.roll_back(plan, acts).await?
            {
                let fault = format!("the {action} at {time} needs a damaged file");
                remedies.push(Remedy { files, ..Remedy::new(fault, "it is cancelled, which costs no row") });
            }
        }
        if acts {
            if !cancelled.is_empty() {
                damage = damage::find(table).await?;
            }
            Box::pin(damage.set_aside(table)).await?;
            if !kept.is_empty() || dead.iter().any(|instant| table.must_complete(instant)) {
                table.execute(&Service::Compaction).await?;
            }
        }
        let is_readable = acts || damage.remedies.is_empty();
        remedies.extend(damage.remedies);
        if is_readable {
            remedies.extend(table.mend_metadata_table(acts).await?);
            remedies.extend(Box::pin(duplicates::resolve(table, acts)).await?);
        }
        Ok(remedies)
    }

    /// In version 6, logs may have followed a compaction into its slices.
    fn must_complete(&self, plan: &Instant) -> bool {
        plan.action == Action::Compaction && self.context.config.has_old_timeline()
    }

    async fn clear_dead_instants(&self, acts: bool) -> Result<Vec<(Instant, Remedy)>> {
        let (context, mut remedies) = (&self.context, Vec::new());
        for (instant, owner) in context.pending_owners(&context.active_timeline().await?).await? {
            // Its owner may have had its commit decided, which shows once the lock has been taken.
            if owner != Owner::Dead || (acts && !is_pending_under_lock(context, instant).await?) {
                continue;
            }
            let fault = format!("the {} at {} has failed", instant.action, instant.time);
            if self.must_complete(instant) {
                remedies.push((instant.clone(), Remedy::new(fault, "it is run again")));
                continue;
            }
            let Some(files) = self.roll_back(instant, acts).await? else { continue };
            let remedy = Remedy { files, ..Remedy::new(fault, "it is rolled back, which costs no committed row") };
            remedies.push((instant.clone(), remedy));
        }
        Ok(remedies)
    }

    /// Gives the files that go. `None` if another process has ended the instant meanwhile.
    async fn roll_back(&self, instant: &Instant, acts: bool) -> Result<Option<Vec<String>>> {
        let rollback = &Service::Rollback(Some(instant.time.to_string()));
        let undo = async {
            let files = self.preview(rollback).await?.unwrap_or_default().files;
            if acts {
                copy_aside(&self.context, &files).await?;
                self.run(rollback).await?;
            }
            Ok::<_, crate::Error>(Some(files))
        };
        match undo.await {
            Err(error)
                if error.kind() == ErrorKind::InvalidInput
                    && self.context.active_timeline().await?.still_pending(instant).is_none() =>
            {
                Ok(None)
            }
            files => files,
        }
    }

    async fn mend_metadata_table(&self, acts: bool) -> Result<Option<Remedy>> {
        let fault = match self.check_metadata().await {
            Err(error) if error.kind() == ErrorKind::Damaged => Some(error.to_string()),
            differences => differences?.into_iter().next(),
        };
        let Some(fault) = fault else { return Ok(None) };
        if acts {
            self.rebuild_metadata_table().await?;
        }
        Ok(Some(Remedy::new(format!("the metadata table is wrong: {fault}"), "it is built anew, which costs no row")))
    }
}

async fn is_pending_under_lock(context: &Arc<Context>, instant: &Instant) -> Result<bool> {
    Locked::hold(context, Purpose::Undo, async |locked| Ok(locked.timeline.still_pending(instant).is_some())).await
}

/// An earlier copy may be the only sound one, so other bytes go beside it under a numbered name.
async fn copy_aside(context: &Context, paths: &[String]) -> Result<()> {
    for path in paths {
        let Some(bytes) = context.env.store.find(path).await? else { continue };
        let first = join(SET_ASIDE, path);
        for place in std::iter::once(first.clone()).chain((2..).map(|number| format!("{first}.{number}"))) {
            match context.env.store.find(&place).await? {
                Some(earlier) if earlier != bytes => continue,
                Some(_) => {}
                None => context.put(&place, bytes).await?,
            }
            break;
        }
    }
    Ok(())
}
