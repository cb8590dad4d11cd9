//! Loading the changes of another Hudi table exactly once.

use arrow::array::{AsArray, RecordBatch};
use futures::{StreamExt, TryStreamExt};

use super::Ingest;
use crate::timeline::InstantTime;
use crate::view::Snapshot;
use crate::{Commit, Error, ErrorKind, Filter, Operation, Read, Result, Table};

impl Ingest {
    /// Commits what has changed in `source` since the last call, deletes included, with the position reached. The first
    /// call loads all its rows. `None` if it has no new commit.
    ///
    /// It is safe to call this again after any error, an unknown outcome included.
    pub async fn load_table(&mut self, source: &Table) -> Result<Option<Commit>> {
        if self.table.key_fields().is_empty() || self.operation != Operation::Upsert {
            return Err(Error::invalid("only upserts by key can follow another table"));
        }
        if source.location() == self.table.location() {
            return Err(Error::invalid("a table cannot be its own source"));
        }
        let mut retries = 0;
        loop {
            match Box::pin(self.try_load_table(source)).await {
                Err(error) => self.table.wait_to_retry(error, &mut retries).await?,
                result => return result,
            }
        }
    }

    async fn try_load_table(&mut self, source: &Table) -> Result<Option<Commit>> {
        let mut transaction = self.table.begin().await?;
        self.catch_up(transaction.snapshot()).await?;
        let position = self.loaded.position();
        let latest = Snapshot::latest(&source.context).await?;
        latest.context.config.check_readable()?;
        let range = Read::new(latest.clone()).since(position.as_deref().unwrap_or("earliest"));
        // A change of columns changes every row, and no increment shows that.
        let moved_at = latest.last_loss_of_field(PartialEq::eq).await?;
        let has_moved = position.as_deref().is_some_and(|position| moved_at > Some(InstantTime::of(position)));
        let rows = if has_moved { range.clone().since("earliest") } else { range.clone() };
        let rows = rows.stream().await.map_err(cannot_follow)?;
        if has_moved && self.transforms.is_empty() {
            let (ours, theirs) = (transaction.read().schema().await?, rows.schema());
            if let Some(name) = ours.fields().iter().map(|it| it.name()).find(|it| theirs.index_of(it).is_err()) {
                return Err(Error::invalid(format!(
                    "the source has renamed or dropped `{name}`; do the same here with `alter`"
                )));
            }
        }
        let Some(reached) = rows.checkpoint().filter(|end| position.as_deref() != Some(end)).map(str::to_owned) else {
            return Ok(None);
        };
        if position.is_some() {
            let gone = range.changes().filter(self.needs_delete(source)?).columns(["before"]).stream().await;
            let gone = gone.map_err(cannot_follow)?.map_err(cannot_follow);
            let gone = gone.map_ok(|changes| RecordBatch::from(changes.column(0).as_struct())).boxed();
            transaction.write(Operation::Delete, self.transformed(gone).await?).await?;
        }
        transaction.write(Operation::Upsert, self.transformed(rows.map_err(cannot_follow).boxed()).await?).await?;
        let (key, checkpoint) = self.loaded.checkpoint_at(&reached, &self.table.context)?;
        transaction.set_metadata(key, checkpoint)?;
        transaction.commit().await.map(Some)
    }

    /// Passes the changes whose earlier row an upsert of the later one might not replace.
    fn needs_delete(&self, source: &Table) -> Result<Filter> {
        let (ours, theirs) = (&self.table.context.config, &source.context.config);
        let is_alike = self.transforms.is_empty()
            && (&ours.key_fields, &ours.partition_fields) == (&theirs.key_fields, &theirs.partition_fields)
            && !ours.rule.blends();
        let side = |side: &str, field: &str| format!("{side}.`{}`", field.replace('`', "``").replace('.', "`.`"));
        let loses = |field: &String| {
            format!(" OR (op = 'u' AND ({0} < {1} OR {0} IS NULL))", side("after", field), side("before", field))
        };
        let ranked: String = ours.rule.ordering.iter().map(loses).collect();
        Filter::parse(&if is_alike { format!("op = 'd'{ranked}") } else { "op <> 'i'".to_owned() })
    }
}

/// A write takes cleaned files for a conflict, and here trying again cannot help.
fn cannot_follow(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Cleaned => Error::invalid(format!(
            "the source no longer has its changes since the last load, so it must be loaded into a new table: {error}"
        )),
        _ => error.context("the source"),
    }
}
