//! Loading the changes of another Hudi table exactly once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Fields};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Ingest, Rows};
use crate::format::arrays::{holds_every, item_fields};
use crate::format::schema::{PARTITION_PATH, RECORD_KEY, untyped};
use crate::keys::{BuiltinKeys, KeyGenerator};
use crate::read::struct_within;
use crate::timeline::InstantTime;
use crate::view::Snapshot;
use crate::write::conform;
use crate::{Commit, Error, ErrorKind, Filter, Operation, Read, Result, Table};

/// The keys of so many batches of deletes are looked up at once.
const LOOK_UP_BATCHES: usize = 32;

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
        self.check_lineage(&latest).await.map_err(cannot_follow)?;
        if has_moved && self.transforms.is_empty() {
            check_same_changes(transaction.read().schema().await?.fields(), rows.schema().fields(), "")?;
        }
        let Some(reached) = rows.checkpoint().filter(|end| position.as_deref() != Some(end)).map(str::to_owned) else {
            return Ok(None);
        };
        let (schema, mut rows) = (rows.schema(), rows.boxed());
        if position.is_some() {
            let has_gone = AtomicBool::new(false);
            let gone = earlier_rows(range.clone(), self.needs_delete(source)?).await.map_err(cannot_follow)?;
            let gone = self.transformed(gone.map_err(cannot_follow).boxed()).await?;
            let gone = gone.inspect_ok(|rows| _ = has_gone.fetch_or(rows.num_rows() > 0, Ordering::Relaxed));
            transaction.write(Operation::Delete, gone).await?;
            if has_gone.into_inner() {
                rows = self.other_copies(&latest, range).await.map_err(cannot_follow)?.chain(rows).boxed();
            }
        }
        // Queries show a column without a type as text, which it would then stay here.
        if let Some(recorded) = latest.schema().await?.filter(|it| !it.notes.untyped.is_empty()) {
            let open = Arc::new(untyped::as_null(&schema, &recorded.notes.untyped));
            rows = rows.map(move |rows| conform(&rows?, &open)).boxed();
        }
        transaction.write(Operation::Upsert, self.transformed(rows.map_err(cannot_follow).boxed()).await?).await?;
        self.note_lineage(&latest, InstantTime::of(&reached)).await?;
        let (key, checkpoint) = self.loaded.checkpoint_at(&reached, &self.table.context)?;
        transaction.set_metadata(key, checkpoint)?;
        transaction.commit().await.map(Some)
    }

    /// The rows that `source` still has under the keys that lost one in `range`. Here a key has one row, which has gone.
    async fn other_copies(&self, source: &Snapshot, range: Read) -> Result<Rows> {
        let theirs = &source.context.config;
        let keys = BuiltinKeys::new(&|key| theirs.get(key).map(str::to_owned));
        let Some(keys) = keys.ok().filter(|_| !theirs.key_fields.is_empty()) else {
            return Ok(stream::empty().boxed());
        };
        let (current, by_partition) =
            (Read::new(source.clone()), self.table.context.config.partition_fields == theirs.partition_fields);
        let look_up = move |deleted: Vec<RecordBatch>| {
            let among = |column, texts: fn(&BuiltinKeys, &RecordBatch) -> Result<StringArray>| {
                let texts = deleted.iter().map(|rows| texts(&keys, rows)).collect::<Result<Vec<_>>>().ok()?;
                Some(Filter::column(column).is_in(BTreeSet::from_iter(texts.iter().flatten().flatten())))
            };
            let partitions = among(PARTITION_PATH, BuiltinKeys::partition_paths).filter(|_| by_partition);
            let filter =
                among(RECORD_KEY, BuiltinKeys::record_keys).map(|keys| partitions.into_iter().fold(keys, Filter::and));
            stream::iter(filter.map(|filter| current.clone().filter(filter))).then(Read::stream).try_flatten()
        };
        let deleted = earlier_rows(range, Filter::column("op").eq("d")).await?;
        let deleted = deleted.try_chunks(LOOK_UP_BATCHES).map_err(|failed| failed.1);
        Ok(deleted.map_ok(look_up).try_flatten().boxed())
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

/// The rows as they were before those changes of `range` that pass `filter`.
async fn earlier_rows(range: Read, filter: Filter) -> Result<Rows> {
    let changes = range.changes().filter(filter).columns(["before"]).stream().await?;
    Ok(changes.map_ok(|changes| RecordBatch::from(changes.column(0).as_struct())).boxed())
}

/// For a source that has changed its columns to `theirs`.
fn check_same_changes(ours: &Fields, theirs: &Fields, parent: &str) -> Result<()> {
    for field in ours {
        let (path, own) = (format!("{parent}{}", field.name()), field.data_type());
        let change = match theirs.find(field.name()).map(|(_, other)| other.data_type()) {
            None => "renamed or dropped",
            Some(other) if let Some((ours, theirs)) = struct_within(own).zip(struct_within(other)) => {
                check_same_changes(ours, theirs, &format!("{path}."))?;
                continue;
            }
            Some(other) if is_narrower(own, other) => "retyped",
            Some(_) => continue,
        };
        return Err(Error::invalid(format!("the source has {change} `{path}`; do the same here with `alter`")));
    }
    Ok(())
}

fn is_narrower(ours: &DataType, theirs: &DataType) -> bool {
    match item_fields(ours).last().zip(item_fields(theirs).last()) {
        Some((ours, theirs)) => is_narrower(ours.data_type(), theirs.data_type()),
        None => ours != theirs && holds_every(theirs, ours),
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
