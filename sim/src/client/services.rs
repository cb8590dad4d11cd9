//! Table services, as the engine's calls.

use drawstring::{Action, Result, Service as Work, State, Table};
use drawstring_model::Time;

use crate::schedule::Service;

/// `target` is the commit to save, or the savepoint to delete or to go back to.
pub(super) async fn run(table: &Table, service: Service, target: Option<Time>) -> Result<()> {
    let target = target.map(|time| time.to_string());
    let work = match service {
        Service::ScheduleCompaction => return table.schedule(&Work::Compaction).await.map(drop),
        Service::ScheduleLogCompaction => return table.schedule(&Work::LogCompaction).await.map(drop),
        Service::ScheduleClustering => return table.schedule(&Work::Clustering).await.map(drop),
        Service::RunCompaction => return table.execute(&Work::Compaction).await.map(drop),
        Service::RunLogCompaction => return table.execute(&Work::LogCompaction).await.map(drop),
        Service::RunClustering => return table.execute(&Work::Clustering).await.map(drop),
        Service::Recover => return recover(table, target).await,
        Service::Clean => Some(Work::Clean),
        Service::Archive => Some(Work::Archive),
        Service::RollBack => Some(Work::Rollback(None)),
        Service::Savepoint { .. } => target.map(|time| Work::Savepoint { instant: Some(time), comment: String::new() }),
        Service::DeleteSavepoint => target.map(Work::DeleteSavepoint),
        Service::Restore => target.map(Work::Restore),
    };
    match work {
        Some(work) => table.run(&work).await.map(drop),
        None => Ok(()),
    }
}

/// What an operator does about a table that dead processes have left.
async fn recover(table: &Table, restoring_to: Option<String>) -> Result<()> {
    if let Some(savepoint) = restoring_to {
        table.run(&Work::Restore(savepoint)).await?;
    }
    table.run(&Work::Rollback(None)).await?;
    for instant in table.timeline().await?.into_iter().filter(|instant| instant.state != State::Completed) {
        match instant.action {
            Action::Compaction => table.execute(&Work::Compaction).await?,
            Action::LogCompaction => table.execute(&Work::LogCompaction).await?,
            Action::Clustering => table.execute(&Work::Clustering).await?,
            Action::Savepoint => table.run(&Work::DeleteSavepoint(instant.time)).await?,
            _ => continue,
        };
    }
    table.run(&Work::Clean).await.map(drop)
}
