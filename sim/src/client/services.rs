//! Table services, as the engine's calls.

use drawstring::format::schema::RECORD_KEY;
use drawstring::{Action, Alteration, Instant, MetadataIndex, Result, Service as Work, State, Table};
use drawstring_model::Time;

use super::Session;
use crate::rows::{BACK, VALUE};
use crate::schedule::Service;

pub(crate) const RETAINED: &str = "hoodie.clean.commits.retained";

/// `target` is the commit to save, the instant to roll back, or the savepoint to delete or to go back to.
pub(super) async fn run(session: &Session, table: &Table, service: Service, target: Option<Time>) -> Result<()> {
    let target = target.map(|time| time.to_string());
    let work = match service {
        Service::ScheduleCompaction => return table.schedule(&Work::Compaction).await.map(drop),
        Service::ScheduleLogCompaction => return table.schedule(&Work::LogCompaction).await.map(drop),
        Service::ScheduleClustering => return table.schedule(&Work::Clustering).await.map(drop),
        Service::ScheduleClean => return table.schedule(&Work::Clean).await.map(drop),
        Service::AlterToBuckets => {
            let buckets =
                Alteration::new().set("hoodie.index.type", "BUCKET").set("hoodie.bucket.index.num.buckets", 2);
            return Box::pin(table.alter(&buckets)).await;
        }
        Service::RunCompaction => return table.execute(&Work::Compaction).await.map(drop),
        Service::CompactInTasks => return Box::pin(super::tasks::compact(table)).await,
        Service::RunLogCompaction => return table.execute(&Work::LogCompaction).await.map(drop),
        Service::RunClustering => return table.execute(&Work::Clustering).await.map(drop),
        Service::Recover => return recover(table, session.is_beside_hudi).await,
        Service::ToggleIndex => return toggle_index(table, MetadataIndex::BloomFilters).await,
        Service::ToggleSecondaryIndex => {
            return toggle_index(table, MetadataIndex::Secondary { name: VALUE.into(), column: VALUE.into() }).await;
        }
        Service::ToggleExpressionIndex => {
            let [name, function, column] = ["of_key", "upper", RECORD_KEY].map(str::to_owned);
            return toggle_index(table, MetadataIndex::Expression { name, function, column }).await;
        }
        Service::ToggleColumnIndex => {
            let column = session.shape.repeating_column();
            return toggle_index(table, MetadataIndex::Secondary { name: column.clone(), column }).await;
        }
        Service::AlterRetention => return Box::pin(alter_retention(table, session.first_retained)).await,
        Service::Alter => return Box::pin(alter(table)).await,
        Service::Repair => return table.repair().await.map(drop),
        Service::WidenColumn => {
            let widen = |column| Alteration::new().column_type(column, arrow::datatypes::DataType::Int64);
            let Some(alteration) = session.shape.column_of_ints().map(widen) else { return Ok(()) };
            return table.alter(&alteration).await;
        }
        Service::ShiftColumns => {
            let has_back = table.schema().await?.is_some_and(|schema| schema.field_with_name(BACK).is_ok());
            return table.alter(&session.shape.content.shift(has_back)).await;
        }
        Service::CheckMetadata => None,
        Service::Compact => Some(Work::Compaction),
        Service::CompactLogs => Some(Work::LogCompaction),
        Service::Cluster => Some(Work::Clustering),
        Service::Clean => Some(Work::Clean),
        Service::RollBackNewest => target.map(|time| Work::Rollback(Some(time))),
        Service::Archive => Some(Work::Archive),
        Service::RollBack => Some(Work::Rollback(None)),
        Service::Savepoint { .. } => target.map(|time| Work::Savepoint { instant: Some(time), comment: String::new() }),
        Service::DeleteSavepoint => target.map(Work::DeleteSavepoint),
        Service::Restore | Service::RestoreOldest | Service::RestoreCommit { .. } => target.map(Work::Restore),
    };
    match work {
        Some(work) => table.run(&work).await.map(drop),
        None => Ok(()),
    }
}

async fn alter(table: &Table) -> Result<()> {
    const INDEX: &str = "hoodie.index.type";
    const LEVEL_SIZE: &str = "hoodie.timeline.compaction.batch.size";
    let settings = table.describe().await?.settings;
    let value = |key| settings.iter().find(|setting| setting.key == key).map(|setting| setting.value.as_str());
    let (key, other) = match (value(INDEX), value(LEVEL_SIZE)) {
        (Some("BLOOM"), _) => (INDEX, "SIMPLE"),
        (Some("SIMPLE"), _) => (INDEX, "BLOOM"),
        (_, Some("2")) => (LEVEL_SIZE, "3"),
        _ => (LEVEL_SIZE, "2"),
    };
    table.alter(&Alteration::new().set(key, other)).await
}

async fn alter_retention(table: &Table, at_first: Option<usize>) -> Result<()> {
    let Some(count) = at_first else { return Ok(()) };
    let settings = table.describe().await?.settings;
    let is_as_at_first = settings.iter().any(|setting| setting.key == RETAINED && setting.value == count.to_string());
    table.alter(&Alteration::new().set(RETAINED, if is_as_at_first { count + 2 } else { count })).await
}

async fn toggle_index(table: &Table, index: MetadataIndex) -> Result<()> {
    let exists = table.indexes().await?.iter().any(|found| found.name == index.partition());
    if exists { table.drop_index(&index.partition()).await } else { table.create_index(&index).await }.map(drop)
}

/// What an operator does about a table that dead processes have left.
async fn recover(table: &Table, is_beside_hudi: bool) -> Result<()> {
    // It finishes the change that a lease may hold, and may then be refused for a restore.
    _ = table.run(&Work::Rollback(None)).await;
    let mut instants = table.timeline().await?;
    if instants.iter().any(|instant| instant.action == Action::Restore && instant.state != State::Completed) {
        let stored = drawstring_oracle::lift(table.env().store.as_ref(), None).await?;
        if let Some(commit) = stored.timeline.restoring_to() {
            table.run(&Work::Restore(commit.to_string())).await?;
        }
        instants = table.timeline().await?;
    }
    table.run(&Work::Rollback(None)).await?;
    if is_beside_hudi {
        // Nothing shows that Hudi's process is gone, so the engine asks to be told.
        let is_write = |action| matches!(action, Action::Commit | Action::DeltaCommit | Action::ReplaceCommit);
        let is_begun =
            |it: &Instant| it.state == State::Inflight || (it.state == State::Requested && is_write(it.action));
        let writes_files = |action| {
            is_write(action) || matches!(action, Action::Compaction | Action::LogCompaction | Action::Clustering)
        };
        for instant in table.timeline().await?.into_iter().filter(|it| is_begun(it) && writes_files(it.action)) {
            table.run(&Work::Rollback(Some(instant.time))).await?;
        }
    }
    for instant in instants.into_iter().filter(|instant| instant.state != State::Completed) {
        match instant.action {
            Action::Compaction => table.execute(&Work::Compaction).await?,
            Action::LogCompaction => table.execute(&Work::LogCompaction).await?,
            Action::Clustering => table.execute(&Work::Clustering).await?,
            Action::Savepoint => table.run(&Work::DeleteSavepoint(instant.time)).await?,
            _ => continue,
        };
    }
    table.run(&Work::Clean).await?;
    // What an interrupted archival leaves is not on the timeline as the engine shows it, and only the next removes it.
    table.run(&Work::Archive).await.map(drop)
}
