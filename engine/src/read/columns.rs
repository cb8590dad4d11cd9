//! The columns that a merge needs besides those that it returns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::adapt::{batch_of, nullable};
use super::blend::Blend;
use super::deletes::ordering_column;
use super::merge::{Kind, LogRows};
use super::promote::cast;
use super::schema::ReadSchema;
use crate::config::Ranking;
use crate::context::Context;
use crate::expr::Column;
use crate::format::log::{Deletes, OrderingValue};
use crate::format::schema::{IS_DELETED, OPERATION, RECORD_KEY, operation};
use crate::keys::{BuiltinKeys, KeyGenerator, TimestampText, java_text};
use crate::{Error, Result};

/// Turns stored rows into the input of a merge: the output columns, then the key, then the ordering columns.
pub(super) struct MergeColumns {
    /// What to read from files: the output columns, then any others that the merge looks at.
    pub(super) stored: SchemaRef,
    pub(super) output: SchemaRef,
    input: SchemaRef,
    /// Computes the keys of a table that does not store them.
    virtual_keys: Option<BuiltinKeys>,
    ordering: Vec<Column>,
    /// Columns that make a log record a delete, each with the texts that it then prints as.
    delete_markers: Vec<(Column, Vec<String>)>,
    /// The kind of a delete that has an ordering value.
    ordered_delete: Kind,
    ranks_delete_blocks: bool,
    pub(super) ranking: Ranking,
    /// Whether a base row competes by its ordering value too.
    pub(super) ranks_base: bool,
    pub(super) blend: Option<Blend>,
}

impl MergeColumns {
    /// Where `output` gives a column another type than `schema`, that type is used throughout.
    pub(super) fn new(context: &Context, schema: &ReadSchema, output: &SchemaRef) -> Result<Self> {
        let (config, table) = (&context.config, schema.columns.as_ref());
        // Deletes and partial updates leave even required columns empty until the merge is done.
        let loosened = |field: &FieldRef| Arc::new(Field::clone(field).with_nullable(true));
        let mut stored: Vec<FieldRef> = output.fields().iter().map(loosened).collect();
        let mut include = |name: &str| -> Option<Column> {
            let dotted = || name.split('.').map(str::to_owned).collect::<Vec<_>>();
            let path = Column::find(table, &[name.to_owned()]).or_else(|_| Column::find(table, &dotted())).ok()?.path;
            if stored.iter().all(|field| field.name() != &path[0]) {
                stored.push(Arc::new(nullable(table.field_with_name(&path[0]).ok()?)));
            }
            Column::find(&Schema::new(stored.clone()), &path).ok()
        };
        let virtual_keys = if config.populate_meta_fields {
            include(RECORD_KEY);
            None
        } else {
            config.key_fields.iter().for_each(|field| drop(include(field)));
            Some(BuiltinKeys::new(&|key| config.get(key).map(str::to_owned))?)
        };
        // Hudi's default ordering field is `ts`, whether or not the table has one.
        let ordering: Vec<Column> = config.rule.ordering_in_logs.iter().filter_map(|field| include(field)).collect();
        let markers = [Some((IS_DELETED.to_owned(), vec!["true".to_owned()])), config.rule.delete_marker.clone()];
        let delete_markers =
            markers.into_iter().flatten().filter_map(|(name, texts)| Some((include(&name)?, texts))).collect();
        // The logs of Flink's changelog have it, though the table's schema does not.
        if stored.iter().all(|field| field.name() != OPERATION) {
            stored.push(Arc::new(Field::new(OPERATION, DataType::Utf8, true)));
        }

        let key = output.fields().len();
        let added = std::iter::once(DataType::Utf8).chain(ordering.iter().map(|column| column.data_type.clone()));
        let added =
            added.enumerate().map(|(number, data_type)| Arc::new(Field::new(number.to_string(), data_type, true)));
        let input = Schema::new(stored[..key].iter().cloned().chain(added).collect::<Vec<_>>());
        Ok(Self {
            output: output.clone(),
            stored: Arc::new(Schema::new(stored)),
            input: Arc::new(input),
            virtual_keys,
            ordering,
            delete_markers,
            ordered_delete: context.protocol().delete_with_value(),
            ranks_delete_blocks: config.rule.ranks_delete_blocks,
            ranks_base: !config.rule.ordering.is_empty(),
            ranking: config.rule.ranking,
            blend: schema.blend.clone(),
        })
    }

    pub(super) fn has_delete_markers(&self) -> bool {
        !self.delete_markers.is_empty()
    }

    /// The columns that are or hold ordering fields.
    pub(super) fn ordering_roots(&self) -> Vec<FieldRef> {
        let holds_ordering = |field: &&FieldRef| self.ordering.iter().any(|column| &column.path[0] == field.name());
        self.stored.fields().iter().filter(holds_ordering).cloned().collect()
    }

    /// `positions`, if given, identify the rows in place of their keys.
    pub(super) fn input_rows(&self, stored: &RecordBatch, positions: Option<UInt64Array>) -> Result<RecordBatch> {
        let keys: ArrayRef = match (positions, &self.virtual_keys) {
            (Some(positions), _) => cast(&positions, &DataType::Utf8)?,
            (None, Some(generator)) => Arc::new(generator.record_keys(stored).map_err(Error::damaged)?),
            (None, None) => stored.column_by_name(RECORD_KEY).ok_or_else(|| Error::damaged("no record keys"))?.clone(),
        };
        if keys.null_count() > 0 {
            return Err(Error::damaged("a row has no record key"));
        }
        let mut columns = stored.columns()[..self.output.fields().len()].to_vec();
        columns.push(keys);
        for column in &self.ordering {
            columns.push(column.values(stored)?);
        }
        batch_of(&self.input, columns, stored.num_rows())
    }

    /// Which input columns a partial update assigns, given which of the stored columns its block has.
    pub(super) fn assigned(&self, present: &[bool]) -> Arc<[bool]> {
        let has = |column: &Column| self.stored.index_of(&column.path[0]).is_ok_and(|index| present[index]);
        let output = &present[..self.output.fields().len()];
        output.iter().copied().chain([true]).chain(self.ordering.iter().map(has)).collect()
    }

    /// `None` if no row of a data block is marked as a delete.
    pub(super) fn record_kinds(&self, stored: &RecordBatch) -> Result<Option<Vec<Kind>>> {
        let mut kinds = None;
        let mut mark = |texts: &StringArray, markers: &[&str]| {
            for (row, _) in texts.iter().enumerate().filter(|(_, text)| text.is_some_and(|it| markers.contains(&it))) {
                kinds.get_or_insert_with(|| vec![Kind::Record; stored.num_rows()])[row] = self.ordered_delete;
            }
        };
        for (column, markers) in &self.delete_markers {
            let markers: Vec<_> = markers.iter().map(String::as_str).collect();
            mark(&java_text(&column.values(stored)?, TimestampText::Number)?, &markers);
        }
        let operations = stored.column_by_name(OPERATION).filter(|column| column.null_count() < column.len());
        if let Some(operations) = operations.and_then(|column| column.as_string_opt()) {
            // Flink retracts a row before it updates it. That is the last word here if the update moves the row.
            mark(operations, &[operation::DELETE, operation::BEFORE]);
        }
        Ok(kinds)
    }

    pub(super) fn delete_rows(&self, deletes: &Deletes, positions: Option<UInt64Array>) -> Result<LogRows> {
        let rows = deletes.keys.len();
        let keys: StringArray = match positions {
            Some(positions) => cast(&positions, &DataType::Utf8)?.as_string().clone(),
            None => deletes.keys.clone(),
        };
        let ordering = self.ordering.iter().enumerate();
        let ordering = ordering.map(|(field, column)| ordering_column(&deletes.ordering, field, &column.data_type));
        let ordering = ordering.collect::<Result<Vec<_>>>()?;
        // A value of the wrong kind cannot compete, and in Hudi the delete then wins.
        let kind = |(row, value): (usize, &OrderingValue)| match value {
            OrderingValue::Plain => Kind::PlainDelete,
            _ if !self.ranks_delete_blocks || ordering.iter().all(|column| column.is_null(row)) => Kind::PlainDelete,
            _ => self.ordered_delete,
        };
        let kinds = deletes.ordering.iter().enumerate().map(kind).collect();
        let blanks = self.output.fields().iter().map(|field| new_null_array(field.data_type(), rows));
        let columns = blanks.chain([Arc::new(keys) as ArrayRef]).chain(ordering).collect();
        Ok(LogRows {
            batch: batch_of(&self.input, columns, rows)?,
            kinds: Some(kinds),
            assigned: None,
            completion: None,
        })
    }
}
