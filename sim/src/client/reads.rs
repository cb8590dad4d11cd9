//! Queries, as the engine's calls.

use drawstring::arrow::array::RecordBatch;
use drawstring::{Error, ErrorKind, Filter, Read, Result, Table};
use drawstring_model::Time;
use drawstring_model::meaning::{Query, Refusal};
use drawstring_oracle::time_of;
use futures::TryStreamExt;

use crate::rows::{ADDED, Cells, Shape, cells_of};
use crate::schedule::{self, Question};

/// What a query gave.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    /// A count gives as many rows without columns.
    pub rows: Result<Vec<Cells>, Refusal>,
    pub checkpoint: Option<Time>,
    /// The columns of the result.
    pub names: Vec<String>,
}

impl Reading {
    pub fn has_added_column(&self) -> bool {
        self.names.iter().any(|name| name == ADDED)
    }

    /// `batches` begin with an empty one, which shows the schema.
    fn of(batches: &[RecordBatch], checkpoint: Option<Time>) -> Self {
        let names = batches[0].schema_ref().fields().iter().map(|field| field.name().clone()).collect();
        Self { rows: Ok(batches.iter().flat_map(cells_of).collect()), checkpoint, names }
    }

    fn refused(error: Error) -> Result<Self> {
        let refusal = match error.kind() {
            ErrorKind::Cleaned => Refusal::Cleaned,
            ErrorKind::PendingWrite => Refusal::PendingWrite,
            _ => return Err(error),
        };
        Ok(Self { rows: Err(refusal), checkpoint: None, names: Vec::new() })
    }
}

fn narrow(read: Read, query: Query) -> Read {
    match query {
        Query::Snapshot => read,
        Query::ReadOptimized => read.read_optimized(),
        Query::AsOf(time) => read.as_of(time.to_string()),
        Query::Incremental { since, until } => {
            let read = read.since(if since == 0 { "earliest".to_owned() } else { since.to_string() });
            until.into_iter().fold(read, |read, until| read.until(until.to_string()))
        }
    }
}

pub(super) async fn stream(read: Read) -> Result<Reading> {
    let rows = read.stream().await?;
    let (mut batches, checkpoint) = (vec![RecordBatch::new_empty(rows.schema())], rows.checkpoint().and_then(time_of));
    batches.extend(rows.try_collect::<Vec<_>>().await?);
    Ok(Reading::of(&batches, checkpoint))
}

/// Whole rows, with their meta columns.
pub(super) async fn whole(read: Read, query: Query) -> Result<Reading> {
    stream(narrow(read, query).with_meta_columns()).await.or_else(Reading::refused)
}

pub(super) async fn in_tasks(table: &Table, read: Read) -> Result<Reading> {
    super::tasks::read(table, read).await.map(|batches| Reading::of(&batches, None)).or_else(Reading::refused)
}

pub(super) async fn ask(table: &Table, shape: &Shape, question: &Question, query: Query) -> Result<Reading> {
    let mut read = narrow(table.read(), query);
    if question.of_changes {
        read = read.cdc();
    }
    if let Some(filter) = &question.filter {
        read = read.filter(Filter::parse(&shape.condition(filter).to_string())?);
    }
    if !question.columns.is_empty() {
        read = read.columns(&question.columns);
    }
    if let Some(limit) = question.limit {
        read = read.limit(limit.into());
    }
    let reading = match question.read {
        _ if question.counts => read.count().await.map(|count| Reading {
            rows: Ok(vec![Cells::new(); count as usize]),
            checkpoint: None,
            names: Vec::new(),
        }),
        schedule::Read::SnapshotInTasks => return in_tasks(table, read).await,
        _ => stream(read).await,
    };
    reading.or_else(Reading::refused)
}
