//! Commits a change of columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use futures::stream;

use super::Alteration;
use super::columns::ColumnChange;
use super::earlier_types::slices_left_behind;
use crate::context::Context;
use crate::format::payload::CommitMetadata;
use crate::format::schema::{
    IS_DELETED, add_meta_columns, arrow_to_avro, arrow_with_meta_columns, avro_to_arrow, for_spark, strip_meta_columns,
    zoneless,
};
use crate::format::schema_history::VersionedSchema;
use crate::locked::{Locked, Purpose};
use crate::mirror::HeldRows;
use crate::options::{SORT_COLUMNS, command_line};
use crate::read::{ReadSchema, SliceReader};
use crate::timeline::request_signature;
use crate::view::{FileSlice, Partitions, SchemaNotes, Snapshot, TableSchema};
use crate::write::{Replacement, action_of, avro_text, check_names, history_files, history_with, may_be_partial};
use crate::{Error, IndexInfo, Operation, Result, Table, TableType, takeover, txn};

fn no_columns() -> Error {
    Error::invalid("the table has no columns yet; write to it first")
}

fn applied(changes: &[ColumnChange], fields: &Fields) -> Result<Fields> {
    let after = changes.iter().try_fold(fields.clone(), |fields, change| change.applied_to(&fields))?;
    let mut changed = after.iter().filter(|field| !fields.iter().any(|old| old == *field));
    changed.try_for_each(|field| check_names(field.data_type(), field.name())).map(|()| after.clone())
}

/// Makes changes that need no schema history as a write of no rows, so that Spark reads the table with no option.
async fn write_columns(table: &Table, changes: &[ColumnChange]) -> Result<()> {
    let write = async || {
        let mut transaction = table.begin().await?;
        let columns = crate::read::input_schema(transaction.snapshot()).await?.ok_or_else(no_columns)?;
        let rows = RecordBatch::new_empty(Arc::new(Schema::new(applied(changes, columns.fields())?)));
        transaction.write(Operation::Upsert, stream::iter([Ok(rows)])).await?;
        transaction.commit().await
    };
    let mut retries = 0;
    while let Err(error) = write().await {
        table.wait_to_retry(error, &mut retries).await?;
    }
    Ok(())
}

/// Gives their types to the columns that had none, in a commit of its own, and returns the other changes.
#[crate::boxed]
async fn settle_types<'a>(table: &'a Table, alteration: &'a Alteration) -> Result<Vec<ColumnChange>> {
    let (changes, snapshot) = (&alteration.columns, Snapshot::latest(&table.writable().await?).await?);
    let untyped = snapshot.schema().await?.map(|schema| schema.notes.untyped).unwrap_or_default();
    let (mut first_types, mut rest) = (Vec::new(), Vec::new());
    for (at, change) in changes.iter().enumerate() {
        let path = changes[..at].iter().rev().try_fold(change.path().to_owned(), |path, it| it.path_before(path));
        match (change, path.filter(|path| untyped.iter().any(|it| it.eq_ignore_ascii_case(path)))) {
            (ColumnChange::Retype(_, to), Some(path)) => first_types.push(ColumnChange::Retype(path, to.clone())),
            _ => rest.push(change.clone()),
        }
    }
    if first_types.is_empty() {
        return Ok(rest);
    }
    // Whatever would refuse the rest must do so before anything is committed.
    let context = &snapshot.context;
    applied(changes, crate::read::input_schema(&snapshot).await?.ok_or_else(no_columns)?.fields())?;
    let stored = rest.iter().map(|change| in_stored_type(context, change)).collect::<Result<Vec<_>>>()?;
    if !only_adds(&rest) {
        refuse_special_columns(context, &table.indexes().await?, alteration, &stored)?;
        if let Some((_, version)) = changed(&snapshot, &stored, i64::MAX).await? {
            slices_left_behind(&snapshot, &version).await?;
        }
    }
    write_columns(table, &first_types).await.map(|()| rest)
}

fn only_adds(changes: &[ColumnChange]) -> bool {
    changes.iter().all(|change| matches!(change, ColumnChange::Add(..)))
}

#[crate::boxed]
pub(super) async fn change(table: &Table, alteration: &Alteration) -> Result<()> {
    let retypes = alteration.columns.iter().any(|change| matches!(change, ColumnChange::Retype(..)));
    let changes = if retypes { settle_types(table, alteration).await? } else { alteration.columns.clone() };
    if only_adds(&changes) {
        return if changes.is_empty() { Ok(()) } else { write_columns(table, &changes).await };
    }
    let context = &table.writable().await?;
    takeover::find_clock(context).await?.settled(context)?;
    let changes = changes.iter().map(|change| in_stored_type(context, change)).collect::<Result<Vec<_>>>()?;
    // Readers take a file to be in the schema of its time. So no plan or write may come between request and completion.
    let commit = async |locked: &mut Locked| {
        locked.refuse_during_restore().await?;
        refuse_special_columns(context, &table.indexes().await?, alteration, &changes)?;
        Box::pin(commit(locked, &changes, table.write_options.metadata.clone())).await
    };
    let mut retries = 0;
    while let Some((seen, slices)) = Locked::hold(context, Purpose::Begin, commit).await? {
        if let Err(error) = table.replace_slices(&seen, &Replacement { slices, ..Default::default() }).await {
            table.wait_to_retry(error, &mut retries).await?;
        }
    }
    crate::sync::after(context, crate::sync::Change::Rows).await;
    Ok(())
}

fn in_stored_type(context: &Context, change: &ColumnChange) -> Result<ColumnChange> {
    let ColumnChange::Add(path, data_type) = change else { return Ok(change.clone()) };
    let given = Schema::new([for_spark(&Arc::new(Field::new("added", data_type.clone(), true)))]);
    let stored = avro_to_arrow(&arrow_to_avro(&given, &context.config.name)?)?;
    // A schema history knows no times without a zone.
    Ok(ColumnChange::Add(
        path.clone(),
        zoneless::as_utc(&stored, &zoneless::paths(&stored)).field(0).data_type().clone(),
    ))
}

/// The properties and the indexes name their columns, and keys are made of their text.
fn refuse_special_columns(
    context: &Context,
    indexes: &[IndexInfo],
    alteration: &Alteration,
    changes: &[ColumnChange],
) -> Result<()> {
    let config = &context.config;
    let marks = [IS_DELETED].into_iter().chain(config.rule.marker_column()).map(str::to_owned).collect();
    let orders = [&config.ordering_fields[..], &config.rule.ordering, &config.rule.ordering_in_write].concat();
    let mut parts: Vec<(String, Vec<String>)> = vec![
        ("is part of the key".to_owned(), config.key_fields.clone()),
        ("names the partition".to_owned(), config.partition_fields.clone()),
        ("orders the records".to_owned(), orders),
        ("marks deletes".to_owned(), marks),
    ];
    let own = indexes.iter().filter(|index| index.name.contains("_index_"));
    parts.extend(
        own.map(|index| (format!("has the index {}, which `index drop` removes", index.name), index.columns.clone())),
    );
    // Longer integers print and sort alike.
    let is_harmless =
        |change: &&ColumnChange| matches!(change, ColumnChange::Add(..) | ColumnChange::Retype(_, DataType::Int64));
    for change in changes.iter().filter(|change| !is_harmless(change)) {
        let path = change.path().to_ascii_lowercase();
        let is_hit = |column: &String| format!("{}.", column.to_ascii_lowercase()).starts_with(&format!("{path}."));
        if let Some((part, _)) = parts.iter().find(|(_, columns)| columns.iter().any(is_hit)) {
            return Err(Error::invalid(format!("column `{}` {part}, so it cannot be changed", change.path())));
        }
        let is_sorted_by = context.settings.cluster_sort_columns.iter().any(is_hit);
        if is_sorted_by && !matches!(change, ColumnChange::Retype(..)) && !alteration.changes_setting(SORT_COLUMNS) {
            return Err(Error::invalid(format!(
                "column `{}` is named by {SORT_COLUMNS}; set or unset that in the same change",
                change.path()
            )));
        }
    }
    Ok(())
}

/// Once a table has a schema history, Spark takes a logged partial update for a whole row, with nulls for the rest.
async fn refuse_partial_logs(snapshot: &Snapshot) -> Result<()> {
    let context = &snapshot.context;
    if context.config.table_type == TableType::CopyOnWrite
        || snapshot.schema().await?.is_some_and(|schema| schema.with_ids.is_some())
    {
        return Ok(());
    }
    let reader = SliceReader::new(snapshot, Arc::new(Schema::empty())).await?;
    let groups = snapshot.checked_view(Partitions::All).await?.groups;
    let slices = groups.into_iter().filter(|group| group.replaced_by.is_none()).filter_map(|group| group.current);
    for slice in slices.filter(|slice| slice.logs.iter().any(|log| may_be_partial(context, log))) {
        if reader.partial_blocks(&slice).await?.contains(&true) {
            return Err(Error::invalid(format!(
                "file group {} has partial updates in its logs, which Spark would misread after this change; run `{}` first",
                slice.file_id,
                command_line("compact", context.env.store.location())
            )));
        }
    }
    Ok(())
}

/// Commits nothing if it returns slices, which must be rewritten first.
async fn commit(
    locked: &mut Locked,
    changes: &[ColumnChange],
    extra_metadata: std::collections::BTreeMap<String, String>,
) -> Result<Option<(Snapshot, Vec<FileSlice>)>> {
    let (context, snapshot, time) = (locked.context.clone(), locked.snapshot().await?, locked.next_time());
    let Some((schema, version)) = changed(&snapshot, changes, time.parse().map_err(Error::damaged)?).await? else {
        return Ok(None);
    };
    Box::pin(refuse_partial_logs(&snapshot)).await?;
    let behind = Box::pin(slices_left_behind(&snapshot, &version)).await?;
    if !behind.is_empty() {
        return Ok(Some((Snapshot::of(&context, locked.timeline.clone()).await?, behind)));
    }
    for (path, content) in history_files(&context, time, &history_with(&snapshot, version).await?)? {
        locked.change.create(path, crate::env::lock::Content(content));
    }
    let mut metadata =
        CommitMetadata { operation_type: Some("ALTER_SCHEMA".to_owned()), extra_metadata, ..<_>::default() };
    schema.store_in(&mut metadata);
    let (action, signature) = (action_of(&context, Operation::Upsert), request_signature(context.config.layout()));
    let instant = locked.change.request(&mut locked.timeline, time, action, signature.to_vec().into());
    let instant = locked.change.start(&mut locked.timeline, &instant, <_>::default());
    // Statistics go by name, and Hudi skips a file that has none for an indexed column.
    let held = HeldRows { starts_anew: true, ..HeldRows::default() };
    txn::complete_commit(locked, &instant, metadata, &held).await.map(|_| None)
}

/// `None` if the changes change nothing.
async fn changed(
    snapshot: &Snapshot,
    changes: &[ColumnChange],
    version_id: i64,
) -> Result<Option<(TableSchema, VersionedSchema)>> {
    let before = snapshot.schema().await?.ok_or_else(no_columns)?;
    if let Some(name) = ReadSchema::load(snapshot).await?.with_defaults().first() {
        return Err(Error::unsupported(format!(
            "column `{name}` has an Avro default, which a schema history would lose"
        )));
    }
    let (avro, current) = (strip_meta_columns(&before.avro)?, before.versioned()?);
    // A table is created with its dropped partition columns, which no write records.
    let columns = snapshot.context.file_columns(&avro_to_arrow(&avro)?);
    let numbered = current.numbering(&arrow_with_meta_columns(&columns))?;
    let greatest_id = snapshot.schema_history().await?.iter().chain([&current]).map(|it| it.max_column_id).max();
    let version = VersionedSchema::of_numbered(&applied(changes, &numbered)?, version_id, greatest_id.unwrap_or(0))?;
    let (mut old, new) = (current.leaves(), version.leaves());
    old.retain(|leaf| !snapshot.context.is_dropped_column(&leaf.path));
    if old == new {
        return Ok(None);
    }
    let moved = |paths: &[String]| -> Vec<String> {
        let ids: Vec<_> = old.iter().filter(|leaf| paths.contains(&leaf.path)).map(|leaf| leaf.id).collect();
        new.iter().filter(|leaf| ids.contains(&leaf.id)).map(|leaf| leaf.path.clone()).collect()
    };
    let notes =
        SchemaNotes { untyped: moved(&before.notes.untyped), zoneless: moved(&before.notes.zoneless), ..before.notes };
    let avro =
        avro_text(&Schema::new(applied(changes, columns.fields())?), Some(&avro), &snapshot.context.config.name)?;
    Ok(Some((TableSchema { avro: add_meta_columns(&avro)?, with_ids: Some(version.to_text()?), notes }, version)))
}
