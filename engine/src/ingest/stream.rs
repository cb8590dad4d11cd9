//! Loading a stream exactly once: each commit moves its position on from the one that the table has.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Ingest, Rows};
use crate::rows::precedence::DeleteMarks;
use crate::view::Snapshot;
use crate::{Commit, Error, Merge, Operation, Result, Transaction};

fn rows_of(batches: &[RecordBatch]) -> Rows {
    stream::iter(Vec::from_iter(batches.iter().cloned().map(Ok))).boxed()
}

impl Ingest {
    /// How far the table has loaded a stream. `None` before the first commit.
    ///
    /// The position of a source named `kafka:TOPIC` is like `TOPIC,0:12,1:7`, and is shared with Hudi Streamer.
    pub async fn position(&mut self) -> Result<Option<String>> {
        self.catch_up(&Snapshot::latest(&self.table.writable().await?).await?).await?;
        Ok(self.loaded.position())
    }

    /// Commits the part of a stream between two positions: it deletes the keys in `gone`, whatever their ordering
    /// values, and then writes `rows`. Only those are transformed. `None` if the table is not at `from`.
    ///
    /// It is safe to call this again after any error, an unknown outcome included.
    pub async fn advance(
        &mut self,
        from: Option<&str>,
        to: &str,
        gone: &[RecordBatch],
        rows: &[RecordBatch],
    ) -> Result<Option<Commit>> {
        let mut retries = 0;
        loop {
            match Box::pin(self.try_advance(from, to, gone, rows)).await {
                Err(error) => self.table.wait_to_retry(error, &mut retries).await?,
                result => return result,
            }
        }
    }

    /// Commits a topic's position again if other writers have pushed it into the history, where Hudi Streamer would
    /// not find it.
    pub async fn renew_position(&mut self) -> Result<Option<Commit>> {
        let snapshot = Snapshot::latest(&self.table.writable().await?).await?;
        self.catch_up(&snapshot).await?;
        match self.loaded.position().filter(|_| self.loaded.is_lost_to_streamer(&snapshot)) {
            Some(position) => self.advance(Some(&position), &position, &[], &[]).await,
            None => Ok(None),
        }
    }

    async fn try_advance(
        &mut self,
        from: Option<&str>,
        to: &str,
        gone: &[RecordBatch],
        rows: &[RecordBatch],
    ) -> Result<Option<Commit>> {
        let mut transaction = self.table.begin().await?;
        self.catch_up(transaction.snapshot()).await?;
        if self.loaded.position().as_deref() != from {
            return Ok(None);
        }
        rows.iter().try_for_each(|batch| self.note_columns(batch.schema_ref()))?;
        self.keep_notes();
        for (key, value) in self.loaded.entries_at(to, &transaction.snapshot().context)? {
            transaction.set_metadata(key, value)?;
        }
        let rows = self.transformed_with_deletes(rows).await?;
        for keys in gone {
            self.delete(&mut transaction, keys).await?;
        }
        if let Some(rows) = rows {
            transaction.write(self.operation, rows).await?;
        }
        transaction.commit().await.map(Some)
    }

    /// A transform that left out the mark of a delete would turn it into a row.
    async fn transformed_with_deletes(&self, rows: &[RecordBatch]) -> Result<Option<Rows>> {
        if rows.is_empty() {
            return Ok(None);
        }
        let marks = DeleteMarks::of(&self.table.context.config);
        let mut mark = None;
        for batch in rows {
            if self.replaces_rows() && marks.deleted_rows(batch)?.is_some() {
                mark = batch.schema_ref().fields().iter().map(|it| it.name().clone()).find(|it| marks.reads(it));
            }
        }
        let check = move |batch: RecordBatch| match &mark {
            Some(mark) if batch.column_by_name(mark).is_none() => {
                Err(Error::invalid(format!("the transform must keep the column `{mark}`, which marks deletes")))
            }
            _ => Ok(batch),
        };
        Ok(Some(self.transformed(rows_of(rows)).await?.and_then(move |it| std::future::ready(check(it))).boxed()))
    }

    /// Keys that do not name their partition are looked for in all.
    async fn delete(&self, transaction: &mut Transaction, keys: &RecordBatch) -> Result<()> {
        let has = |field: &String| keys.column_by_name(field.split('.').next().unwrap_or(field)).is_some();
        let rows = rows_of(std::slice::from_ref(keys));
        match self.table.partition_fields().iter().all(has) {
            true => transaction.write(Operation::Delete, rows).await,
            false => transaction.merge(&Merge::new().when_matched_delete(None), rows).await,
        }
    }
}
