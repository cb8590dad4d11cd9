//! The schema that a write finds, and the one that its commit records.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;

use super::avro_text::avro_text;
use super::constraints::Symbols;
use crate::context::Context;
use crate::env::join;
use crate::error::{Error, Result};
use crate::files::layout::FileLayout;
use crate::format::schema::{
    add_meta_columns, arrow_with_meta_columns, avro_to_arrow, is_meta_column, strip_meta_columns, untyped,
};
use crate::format::schema_history::{VersionedSchema, write_history};
use crate::read::Blend;
use crate::timeline::InstantTime;
use crate::view::{SCHEMA_FOLDER, SchemaNotes, Snapshot, TableSchema};

/// The schema of what is written before the table has one: only deletes, which a concurrent insert may meet.
pub(super) const NO_COLUMNS: &str = r#"{"type":"record","name":"record","fields":[]}"#;
/// Copies of the schema history that are left for readers of older snapshots.
const HISTORY_FILES_KEPT: usize = 10;

/// A snapshot's schema.
pub(super) struct FoundSchema {
    recorded: Option<TableSchema>,
    /// Without meta columns.
    avro: Option<String>,
    /// The data columns that files have.
    pub columns: Option<Schema>,
}

impl FoundSchema {
    /// Whether a write of `columns` leaves the table's schema as it is.
    pub fn is_kept_by(&self, columns: Option<&Schema>, notes: &SchemaNotes) -> bool {
        columns.is_none() || (columns == self.columns.as_ref() && *notes == self.notes())
    }

    pub fn notes(&self) -> SchemaNotes {
        self.recorded.as_ref().map(|recorded| recorded.notes.clone()).unwrap_or_default()
    }

    pub fn symbols(&self) -> Result<Symbols> {
        self.avro.as_deref().map_or_else(|| Ok(Symbols::default()), Symbols::of)
    }

    pub fn blend(&self, context: &Context) -> Result<Option<Blend>> {
        Blend::of(context, self.avro.as_deref().unwrap_or(NO_COLUMNS))
    }

    /// Whether `columns` give another type than text to one that had none.
    pub fn is_retyped_by(&self, columns: Option<&Schema>) -> bool {
        let waiting = self.notes().untyped;
        let still_text = |columns| untyped::as_text(&untyped::as_null(columns, &waiting)).1;
        !waiting.is_empty() && columns.is_some_and(|columns| still_text(columns).len() < waiting.len())
    }

    /// Stands for a table of just these columns.
    pub fn of_columns(columns: Schema) -> Self {
        Self { recorded: None, avro: None, columns: Some(columns) }
    }

    /// Whether a column of `earlier` has lost its name or its type, or has gone.
    pub fn moves_columns_of(&self, earlier: &Self) -> bool {
        self.recorded.as_ref().zip(earlier.recorded.as_ref()).is_some_and(|(now, then)| now.moves_columns_of(then))
    }

    pub async fn load(snapshot: &Snapshot) -> Result<Self> {
        let Some(recorded) = snapshot.schema().await? else {
            return Ok(Self { recorded: None, avro: None, columns: None });
        };
        let all = snapshot.context.columns_of(&recorded.avro).map_err(|error| error.context("the table's schema"))?;
        let has_meta = all.fields().iter().any(|field| is_meta_column(field.name()));
        Ok(Self {
            columns: Some(snapshot.context.file_columns(&all)),
            avro: Some(if has_meta { strip_meta_columns(&recorded.avro)? } else { recorded.avro.clone() }),
            recorded: Some(recorded),
        })
    }

    /// A write's `columns` as Avro text without meta columns, and the layout of its files.
    pub async fn layout_for(
        &self,
        snapshot: &Snapshot,
        columns: Option<&Schema>,
    ) -> Result<(Option<String>, Arc<FileLayout>)> {
        let context = &snapshot.context;
        let text = |columns: &Schema| match &self.avro {
            Some(avro) if context.columns_of(avro)?.fields() == columns.fields() => Ok(avro.clone()),
            previous => avro_text(columns, previous.as_deref(), &context.config.name),
        };
        let avro = columns.map(text).transpose()?;
        let layout = FileLayout::after(snapshot, avro.as_deref().unwrap_or(NO_COLUMNS)).await?;
        Ok((avro, layout))
    }

    /// What the commit at `time` records if its files have the schema `avro`, or if it writes none.
    pub async fn to_record(
        &self,
        snapshot: &Snapshot,
        avro: Option<&str>,
        notes: SchemaNotes,
        time: InstantTime,
    ) -> Result<Option<TableSchema>> {
        let Some(avro) = avro.filter(|avro| self.avro.as_deref() != Some(avro)) else {
            return Ok(self.recorded.clone().map(|recorded| TableSchema { notes, ..recorded }));
        };
        let Some(current) = self.recorded.as_ref().and_then(|recorded| recorded.with_ids.as_deref()) else {
            return Ok(Some(TableSchema { avro: avro.to_owned(), with_ids: None, notes }));
        };
        let greatest_id = snapshot.schema_history().await?.iter().map(|version| version.max_column_id).max();
        let version_id = time.parse().map_err(Error::damaged)?;
        let columns = arrow_with_meta_columns(&avro_to_arrow(avro)?);
        let evolved = VersionedSchema::parse(current)?.evolve(&columns, version_id, greatest_id.unwrap_or(0))?;
        Ok(Some(TableSchema { avro: add_meta_columns(avro)?, with_ids: Some(evolved.to_text()?), notes }))
    }
}

/// Writes the copy of the schema history that counts once the write at `time` commits.
/// Hudi reads only the newest commit's copy, so every write to such a table needs one.
pub(super) async fn write_history_file(snapshot: &Snapshot, time: InstantTime, with_ids: &str) -> Result<()> {
    let history = history_with(snapshot, VersionedSchema::parse(with_ids)?).await?;
    for (path, content) in history_files(&snapshot.context, time, &history)? {
        snapshot.context.put(&path, content).await?;
    }
    Ok(())
}

/// The versions that the files of `snapshot` can have, and `ours`. Newest first.
pub(crate) async fn history_with(snapshot: &Snapshot, ours: VersionedSchema) -> Result<Vec<VersionedSchema>> {
    let mut history = Vec::new();
    if let Some(recorded) = snapshot.schema().await? {
        let current = recorded.versioned()?;
        // A later version belongs to a commit that failed, or that a restore has undone.
        history =
            snapshot.schema_history().await?.iter().filter(|it| it.version_id < current.version_id).cloned().collect();
        history.push(current);
    }
    history.retain(|version| version.version_id != ours.version_id);
    history.push(ours);
    history.sort_by_key(|version| std::cmp::Reverse(version.version_id));
    Ok(history)
}

/// The paths and contents of the copy of `history` that belongs to the commit at `time`.
pub(crate) fn history_files(
    context: &Context,
    time: InstantTime,
    history: &[VersionedSchema],
) -> Result<[(String, Bytes); 3]> {
    let completion = if context.config.has_old_timeline() { String::new() } else { format!("_{time}") };
    let files = [
        (format!("{time}.schemacommit.requested"), Bytes::new()),
        (format!("{time}.schemacommit.inflight"), Bytes::new()),
        (format!("{time}{completion}.schemacommit"), write_history(history)?.into()),
    ];
    Ok(files.map(|(name, content)| (join(SCHEMA_FOLDER, &name), content)))
}

/// Removes old copies of the schema history. The write at `time` has committed, so none of them counts again.
pub(super) async fn prune_history_files(context: &Context, time: InstantTime) -> Result<()> {
    let files = context.env.store.list(SCHEMA_FOLDER).await?.files;
    let time_of = |name: &str| InstantTime::of(name.split(['_', '.']).next().unwrap_or_default());
    let mut copies: Vec<_> =
        files.iter().filter(|file| file.name.ends_with(".schemacommit")).map(|file| time_of(&file.name)).collect();
    copies.retain(|copy| *copy < time);
    let Some(oldest_kept) = copies.iter().rev().nth(HISTORY_FILES_KEPT) else { return Ok(()) };
    let old = files.iter().filter(|file| file.name.contains(".schemacommit") && time_of(&file.name) < *oldest_kept);
    context.delete_all(old.map(|file| join(SCHEMA_FOLDER, &file.name))).await
}
