//! The statistics of a data file's columns, from its footer or else from its rows.

use arrow::array::{Array, StringArray};
use arrow::datatypes::{DataType, Schema};
use futures::TryStreamExt;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::derive::TableState;
use crate::Result;
use crate::expr::Column;
use crate::format::schema::{COMMIT_TIME, PARTITION_PATH, RECORD_KEY, is_meta_column};
use crate::keys::column_at;
use crate::metadata::record::Stats;
use crate::metadata::scalar::{Scalar, ValueType, fits_version_1};
use crate::read::OpenBase;
use crate::spool::Chunk;
use crate::view::{DataFile, FileSlice};

/// The column at a dotted path, if it exists and has statistics.
pub(super) fn find_column(schema: &Schema, name: &str) -> Option<Column> {
    let path: Vec<String> = name.split('.').map(str::to_owned).collect();
    Column::find(schema, &path).ok().filter(|column| column.path == path && ValueType::of(&column.data_type).is_some())
}

/// The columns to index once `schema` has taken over from `earlier`.
///
/// A column joins only when it is new, for Hudi takes a file with no statistics of an indexed column to have no values.
pub(super) fn columns_to_index(state: &TableState, indexed: &[String], earlier: &Schema, is_v2: bool) -> Vec<String> {
    let context = &state.snapshot.context;
    // Version 6 has no list of the indexed columns, so Hudi expects all.
    let is_listed = !context.config.has_old_timeline();
    let mut columns = indexed.to_vec();
    let meta = [COMMIT_TIME, PARTITION_PATH, RECORD_KEY].into_iter().filter(|_| context.config.populate_meta_fields);
    let data = state.schema.fields().iter().map(|field| field.name().as_str()).filter(|name| !is_meta_column(name));
    let (candidates, limit): (Vec<&str>, _) = match &context.settings.stats_columns[..] {
        [] => (data.collect(), if is_listed { context.settings.stats_max_columns } else { usize::MAX }),
        chosen => (chosen.iter().map(String::as_str).collect(), usize::MAX),
    };
    let fits =
        |name: &&str| find_column(&state.schema, name).is_some_and(|column| is_v2 || fits_version_1(&column.data_type));
    for name in meta.chain(candidates.into_iter().filter(fits).take(limit)) {
        let is_new = (!is_listed || find_column(earlier, name).is_none()) && find_column(&state.schema, name).is_some();
        if is_new && !columns.iter().any(|known| known == name) {
            columns.push(name.to_owned());
        }
    }
    columns
}

/// The statistics of `file`, a part of `slice`, for each of `columns`.
pub(super) async fn of_file(
    state: &TableState,
    slice: &FileSlice,
    file: &DataFile,
    columns: &[Column],
) -> Result<Vec<Stats>> {
    let mut known = vec![None; columns.len()];
    if file.name.is_base() {
        let base = OpenBase::open(&state.snapshot, file).await?;
        let in_footer = |column: &Column| {
            let [name] = &column.path[..] else { return None };
            from_footer(base.parquet(), state.read.stored_name(name, file.time())?, column)
        };
        known = columns.iter().map(in_footer).collect();
    }
    let unknown: Vec<_> =
        columns.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(column, _)| column.clone()).collect();
    let mut scanned = from_rows(state, slice, file, unknown).await?.into_iter();
    Ok(named(file, columns, known.into_iter().map(|stats| stats.or_else(|| scanned.next()).unwrap_or_default())))
}

/// As [`of_file`], for a log whose `rows` are at hand. `None` if they do not have each column as the table has it now.
pub(super) async fn of_held_log(
    state: &TableState,
    slice: &FileSlice,
    file: &DataFile,
    columns: &[Column],
    rows: &[Chunk],
) -> Result<Option<Vec<Stats>>> {
    if state.has_column_ids {
        return Ok(None);
    }
    let constants = [(COMMIT_TIME, file.time().into()), (PARTITION_PATH, slice.partition.clone())];
    let (wanted, rows) = (columns.to_vec(), rows.to_vec());
    let measure_all = move || {
        let mut totals = vec![Stats::default(); wanted.len()];
        for chunk in &rows {
            let batch = chunk.load()?;
            for (total, column) in totals.iter_mut().zip(&wanted) {
                let stats = match constants.iter().find(|(name, _)| column.path == [*name]) {
                    Some((_, text)) => measure(&StringArray::new_repeated(text, 1)),
                    None => match column_at(&batch, &column.to_string()) {
                        Ok(values) if *values.data_type() == column.data_type => measure(&values),
                        _ => return Ok(None),
                    },
                };
                total.widen(&Stats { values: batch.num_rows() as i64, ..stats });
            }
        }
        Ok(Some(totals))
    };
    let totals = state.snapshot.context.env.compute(measure_all).await?;
    Ok(totals.map(|totals| named(file, columns, totals.into_iter())))
}

fn named(file: &DataFile, columns: &[Column], stats: impl Iterator<Item = Stats>) -> Vec<Stats> {
    let name = |(stats, column): (Stats, &Column)| Stats {
        subject: file.file_name().to_owned(),
        column: column.to_string(),
        is_tight: true,
        ..stats
    };
    stats.zip(columns).map(name).collect()
}

/// `None` unless the footer accounts for every value.
fn from_footer(file: &ArrowReaderMetadata, name: &str, column: &Column) -> Option<Stats> {
    file.schema().field_with_name(name).ok().filter(|field| *field.data_type() == column.data_type)?;
    let converter = StatisticsConverter::try_new(name, file.schema(), file.parquet_schema()).ok()?;
    let mut total = Stats::default();
    for group in file.metadata().row_groups().iter().filter(|group| group.num_rows() > 0) {
        let recorded = group.columns().get(converter.parquet_column_index()?)?.statistics()?;
        let mut stats =
            Stats { values: group.num_rows(), nulls: recorded.null_count_opt()?.try_into().ok()?, ..Stats::default() };
        if stats.nulls < stats.values {
            let is_ordered_as_signed =
                matches!(column.data_type, DataType::Utf8 | DataType::Binary | DataType::Decimal128(..));
            let may_hold_nan = column.data_type.is_floating() && recorded.nan_count_opt() != Some(0);
            if may_hold_nan || (is_ordered_as_signed && recorded.is_min_max_deprecated()) {
                return None;
            }
            let min = Scalar::bounds_of(&converter.row_group_mins([group]).ok()?)?.0;
            stats.bounds = Some((min, Scalar::bounds_of(&converter.row_group_maxes([group]).ok()?)?.1));
        }
        total.widen(&stats);
    }
    Some(total)
}

pub(super) async fn from_rows(
    state: &TableState,
    slice: &FileSlice,
    file: &DataFile,
    columns: Vec<Column>,
) -> Result<Vec<Stats>> {
    let mut totals = vec![Stats::default(); columns.len()];
    if columns.is_empty() || file.written.is_some_and(|written| written.rows == 0 && written.deletes > 0) {
        return Ok(totals);
    }
    let names: std::sync::Arc<[String]> = columns.iter().map(Column::to_string).collect();
    let mut batches =
        state.rows_of_file(slice, file, columns.iter().map(|column| column.path[0].as_str()).collect()).await?;
    while let Some(batch) = batches.try_next().await? {
        let names = names.clone();
        let measure =
            move || names.iter().map(|name| Ok(measure(&column_at(&batch, name)?))).collect::<Result<Vec<_>>>();
        let measured = state.snapshot.context.env.compute(measure).await?;
        totals.iter_mut().zip(&measured).for_each(|(total, stats)| total.widen(stats));
    }
    Ok(totals)
}

pub(super) fn measure(values: &dyn Array) -> Stats {
    let (bounds, nulls) = (Scalar::bounds_of(values), values.null_count() as i64);
    Stats { bounds, values: values.len() as i64, nulls, ..Stats::default() }
}
