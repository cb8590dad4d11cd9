//! Returning to a commit. The history cannot be shortened, so past archival one more commit writes its rows again (S7).

mod columns;

use std::collections::BTreeMap;

use crate::format::payload::CommitMetadata;
use crate::ledger::checkpoint;
use crate::read::{RESTORED_TO, UNDOES_FROM, refuse_if_behind_clean, refuse_if_unknown};
use crate::timeline::{Instant, InstantTime};
use crate::view::Snapshot;
use crate::{Commit, Error, Operation, Read, Result, Service, ServiceReport, Table, delete_files, services};

impl Table {
    /// Returns the table to the commit with the requested time `target`, or to the last one by that date and time.
    ///
    /// Later commits are removed, as by [`Service::Restore`]. Once archival has passed the commit, they stay in the history,
    /// and a new commit replaces all rows with those of `target`, in the columns that the table has now or has dropped since.
    pub async fn restore(&self, target: &str) -> Result<ServiceReport> {
        let Some((time, report)) = self.past_archival(target).await? else {
            return Ok(self.run(&Service::Restore(target.to_owned())).await?.pop().unwrap_or_default());
        };
        let Commit { instant, completion, .. } = self.reinstate(&time).await?;
        Ok(ServiceReport { instant: Some(instant), completion: Some(completion), ..report })
    }

    /// What [`restore`](Self::restore) would do now. Changes nothing.
    pub async fn preview_restore(&self, target: &str) -> Result<ServiceReport> {
        match self.past_archival(target).await? {
            Some((_, report)) => Ok(report),
            None => Ok(self.preview(&Service::Restore(target.to_owned())).await?.unwrap_or_default()),
        }
    }

    /// The commit that [`restore`](Self::restore) makes past archival.
    #[doc(hidden)]
    #[crate::boxed]
    pub async fn reinstate<'a>(&'a self, commit: &'a str) -> Result<Commit> {
        let mut transaction = self.overriding([("hoodie.combine.before.insert", "false")]).await?.begin().await?;
        let latest = transaction.snapshot().clone();
        let time = services::commit_to_restore(&latest, commit).await?;
        let Plan { rows, metadata, .. } = Plan::new(&latest, time).await?;
        metadata.into_iter().try_for_each(|(key, value)| transaction.set_metadata(key, value))?;
        transaction.write(Operation::InsertOverwriteTable, rows.stream().await?).await?;
        transaction.commit().await
    }

    /// The commit that `target` stands for and what a return to it undoes, if archival has passed it.
    #[crate::boxed]
    async fn past_archival<'a>(&'a self, target: &'a str) -> Result<Option<(InstantTime, ServiceReport)>> {
        let latest = Snapshot::latest(&self.writable().await?).await?;
        let Some(time) = services::archived_commit_to_restore(&latest, target).await? else { return Ok(None) };
        let Plan { rows, undone, .. } = Plan::new(&latest, time).await?;
        // It fails if a file is gone.
        rows.limit(1).count().await?;
        let instants = undone.iter().rev().map(|commit| commit.time.into()).collect();
        Ok(Some((time, ServiceReport { instants, ..Default::default() })))
    }
}

struct Plan {
    rows: Read,
    /// The writes after the commit to return to.
    undone: Vec<Instant>,
    metadata: BTreeMap<String, String>,
}

impl Plan {
    async fn new(latest: &Snapshot, time: InstantTime) -> Result<Self> {
        let whole = latest.with_history().await?;
        let (kept, undone): (Vec<_>, Vec<_>) =
            whole.commits().filter(|it| it.is_write()).partition(|it| it.time <= time);
        let recorded = latest.context.commit_metadata_of(&undone).await?;
        let recorded: Vec<&CommitMetadata> = recorded.iter().map(AsRef::as_ref).collect();
        if recorded.iter().any(|commit| delete_files::has_deletes_in_force(&latest.context, commit)) {
            return Err(Error::unsupported(format!(
                "cannot restore to {time}, which archival has passed, while the table remembers later deletes: they would \
                 hold off updates of the rows that return"
            )));
        }
        let mut metadata = checkpoint::as_after(latest, &kept, &recorded).await?;
        metadata.insert(RESTORED_TO.to_owned(), time.into());
        let first_seen = undone.iter().filter_map(|commit| commit.completion).min();
        // A write without rows can commit beside this one, and is undone too.
        let first_seen = first_seen.unwrap_or(InstantTime::above(latest.timeline.checkpoint(), 0));
        metadata.insert(UNDOES_FROM.to_owned(), first_seen.into());
        // Unlike time travel, a restore may go behind a clean that has left its files.
        latest.check_settled(time)?;
        let past = latest.cut(time, |instant| instant.time <= time).await?;
        refuse_if_behind_clean(latest, time).await?;
        refuse_if_unknown(latest, &past, time).await?;
        let columns = columns::to_return_in(latest, &past).await;
        let columns = columns.map_err(|error| error.context(format!("cannot restore to {time}")))?;
        let rows = Read::new(latest.clone()).of_past(past, columns);
        Ok(Self { rows, undone: undone.into_iter().cloned().collect(), metadata })
    }
}
