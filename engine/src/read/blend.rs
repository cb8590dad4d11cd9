//! Rows that take their values from several versions of a record (M1).

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, RecordBatch, StringArray, make_comparator};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, concat_batches, interleave_record_batch, is_null};
use arrow::datatypes::{DataType, FieldRef, Schema};
use arrow::error::ArrowError;
use serde_json::{Map, Value};

use super::adapt::batch_of;
use super::defaults;
use crate::config::{Gaps, RecordMerger};
use crate::context::Context;
use crate::env::Env;
use crate::format::schema::is_meta_column;
use crate::{Error, Result};

/// The records of one key that make up a row.
#[derive(Clone)]
pub(crate) struct Stack<V> {
    /// The winner first.
    pub versions: VecDeque<V>,
    /// The one whose write completed last. The row has its meta columns, so that an incremental query sees what it added.
    pub latest: V,
}

impl<V: Copy> Stack<V> {
    pub(crate) fn of(version: V) -> Self {
        Self { versions: [version].into(), latest: version }
    }

    pub(crate) fn winner(&self) -> V {
        self.versions[0]
    }

    pub(crate) fn add(&mut self, later: V, wins: bool) {
        if wins {
            self.versions.push_front(later)
        } else {
            self.versions.push_back(later)
        }
        self.latest = later;
    }
}

#[derive(Clone)]
pub(crate) struct Blend {
    env: Env,
    way: Arc<Way>,
    /// Whether a record fills the gaps of an earlier write that it loses to.
    pub takes_late: bool,
}

enum Way {
    /// A column has its gaps where it has its value here, or else where it is null.
    Defaults(Map<String, Value>),
    Unavailable(String),
    Own {
        merger: Arc<dyn RecordMerger>,
        columns: Vec<String>,
    },
}

impl Blend {
    /// `None` if a row is always one record. `avro` is the table's schema.
    pub(crate) fn of(context: &Context, avro: &str) -> Result<Option<Self>> {
        let rule = &context.config.rule;
        let way = match (context.given.own_merger().filter(|_| rule.is_custom()), &rule.gaps) {
            (Some(merger), _) => {
                let stored = context.file_columns(context.columns_of(avro)?.as_ref());
                Way::Own {
                    merger: merger.clone(),
                    columns: stored.fields().iter().map(|it| it.name().clone()).collect(),
                }
            }
            (None, Some(Gaps::Nulls)) => Way::Defaults(Map::new()),
            (None, Some(Gaps::Defaults)) => Way::Defaults(defaults::top_level(avro)?),
            (None, Some(Gaps::Unavailable(text))) => Way::Unavailable(text.clone()),
            (None, None) => return Ok(None),
        };
        Ok(Some(Self { env: context.env.clone(), way: Arc::new(way), takes_late: rule.late_records_fill }))
    }

    /// Whether a null never erases a stored value.
    pub(crate) fn ignores_nulls(&self) -> bool {
        matches!(self.way.as_ref(), Way::Defaults(defaults) if defaults.is_empty())
    }

    /// The columns of `table` that it must see, whatever a query asks for.
    pub(super) fn needs(&self, table: &Schema) -> Vec<FieldRef> {
        let Way::Own { columns, .. } = self.way.as_ref() else { return Vec::new() };
        table.fields().iter().filter(|field| columns.contains(field.name())).cloned().collect()
    }

    /// One row for each of `stacks`, of which there is at least one. `gather` gives some of them, each as it is from a
    /// depth on.
    pub(crate) fn rows<V: Copy>(
        &self,
        stacks: &[Stack<V>],
        gather: impl Fn(&[&Stack<V>], usize) -> Result<RecordBatch>,
    ) -> Result<RecordBatch> {
        // With the deepest first, each round works on the front, and the cost follows the number of versions.
        let mut order: Vec<usize> = (0..stacks.len()).collect();
        order.sort_by_key(|&row| Reverse(stacks[row].versions.len()));
        let sorted: Vec<_> = order.iter().map(|&row| &stacks[row]).collect();
        let level = |depth: usize| gather(&sorted[..sorted.partition_point(|it| it.versions.len() > depth)], depth);
        let deepest = sorted[0].versions.len() - 1;
        let mut rows = level(deepest)?;
        for depth in (0..deepest).rev() {
            self.env.mark("versions-blended");
            let (winners, count) = (level(depth)?, rows.num_rows());
            let parts = [self.over(&winners.slice(0, count), &rows)?, winners.slice(count, winners.num_rows() - count)];
            rows = concat_batches(winners.schema_ref(), &parts).map_err(Error::damaged)?;
        }
        let mut places = vec![(0, 0); stacks.len()];
        order.iter().enumerate().for_each(|(place, &row)| places[row] = (0, place));
        let rows = interleave_record_batch(&[&rows], &places).map_err(Error::damaged)?;
        if !rows.schema_ref().fields().iter().any(|field| is_meta_column(field.name())) {
            return Ok(rows);
        }
        let latest: Vec<_> = stacks.iter().map(|stack| Stack::of(stack.latest)).collect();
        let latest = gather(&Vec::from_iter(&latest), 0)?;
        with_columns(&rows, |index, field| Ok(is_meta_column(field.name()).then(|| latest.column(index).clone())))
    }

    /// [`Self::rows`] for versions that are each a batch and a row of it.
    pub(crate) fn rows_of(&self, batches: &[&RecordBatch], stacks: &[Stack<(usize, usize)>]) -> Result<RecordBatch> {
        self.rows(stacks, |stacks, depth| {
            let places: Vec<_> = stacks.iter().map(|stack| stack.versions[depth]).collect();
            interleave_record_batch(batches, &places).map_err(Error::invalid)
        })
    }

    fn over(&self, winners: &RecordBatch, losers: &RecordBatch) -> Result<RecordBatch> {
        if let Way::Own { merger, columns } = self.way.as_ref() {
            let indices: Vec<_> = columns.iter().filter_map(|name| winners.schema_ref().index_of(name).ok()).collect();
            let [earlier, later] = [losers, winners].map(|rows| rows.project(&indices).map_err(Error::invalid));
            let merged = merger.merge(&earlier?, &later?)?;
            let column = |_, field: &FieldRef| match merged.column_by_name(field.name()) {
                _ if !columns.contains(field.name()) => Ok(None),
                Some(column) => Ok(Some(column.clone())),
                None => Err(Error::invalid(format!("column `{}` is missing", field.name()))),
            };
            return with_columns(winners, column)
                .map_err(|error| error.context(format!("the result of {}", merger.name())));
        }
        with_columns(winners, |index, field| {
            let gaps = self.gaps(field, winners.column(index)).map_err(Error::damaged)?;
            let gaps = gaps.filter(|gaps| gaps.true_count() > 0 && !is_meta_column(field.name()));
            gaps.map(|gaps| zip(&gaps, losers.column(index), winners.column(index))).transpose().map_err(Error::damaged)
        })
    }

    fn gaps(&self, field: &FieldRef, column: &ArrayRef) -> Result<Option<BooleanArray>, ArrowError> {
        match (self.way.as_ref(), field.data_type()) {
            (Way::Unavailable(text), DataType::Utf8) => eq(column, &StringArray::new_scalar(text)).map(Some),
            (Way::Unavailable(text), DataType::Binary) => eq(column, &BinaryArray::new_scalar(text)).map(Some),
            (Way::Defaults(defaults), data_type) => {
                let Some(default) = defaults.get(field.name()).and_then(|json| defaults::value(json, data_type)) else {
                    return is_null(column).map(Some);
                };
                let compare = make_comparator(column, &default, SortOptions::default())?;
                Ok(Some((0..column.len()).map(|row| Some(compare(row, 0).is_eq())).collect()))
            }
            _ => Ok(None),
        }
    }
}

/// `rows` with those columns replaced for which `other` gives one.
fn with_columns(
    rows: &RecordBatch,
    other: impl Fn(usize, &FieldRef) -> Result<Option<ArrayRef>>,
) -> Result<RecordBatch> {
    let fields = rows.schema_ref().fields().iter().enumerate();
    let columns = fields.map(|(index, field)| Ok(other(index, field)?.unwrap_or_else(|| rows.column(index).clone())));
    batch_of(rows.schema_ref(), columns.collect::<Result<_>>()?, rows.num_rows())
}
