//! What Parquet's statistics say about the row groups of a base file.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::promote::{MILLIS, keeps_order, promote};
use super::shape::Shape;
use crate::expr::{Column, ColumnStats};
use crate::format::parquet_times::Calendar;

pub(super) fn column_stats(
    file: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
    shape: &Shape,
    column: &Column,
) -> ColumnStats {
    if let Some(value) = shape.constant(&column.path[0]) {
        return ColumnStats::constant(value.clone());
    }
    let (mut stored, mut renames) = (Vec::<&FieldRef>::new(), shape.renames.as_ref());
    for name in &column.path {
        let fields = match stored.last().map(|parent| parent.data_type()) {
            None => file.schema().fields(),
            Some(DataType::Struct(fields)) => fields,
            Some(_) => return ColumnStats::default(),
        };
        // The column was added after this file was written.
        let Some((index, below)) = renames.locate(name, fields) else { return ColumnStats::all_null() };
        stored.push(&fields[index]);
        renames = below;
    }
    leaf_stats(file, group, &stored, &column.data_type).unwrap_or_default()
}

fn leaf_stats(
    file: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
    path: &[&FieldRef],
    wanted: &DataType,
) -> Option<ColumnStats> {
    let field = path.last().filter(|field| !field.data_type().is_nested())?;
    let names = || path.iter().map(|field| field.name());
    let leaf = file.parquet_schema().columns().iter().position(|leaf| leaf.path().parts().iter().eq(names()))?;
    let recorded = group.columns().get(leaf)?.statistics()?;
    // Old writers compared bytes as signed numbers, and kept the result in the deprecated fields.
    let is_bytes = matches!(recorded.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
    let is_rebased = field.data_type().is_temporal() && !Calendar::of(file.metadata()).is_gregorian();
    let is_usable = keeps_order(field.data_type(), wanted)
        && !(is_bytes && recorded.is_min_max_deprecated())
        && !is_rebased
        && recorded.physical_type() != Type::INT96;
    let converter = StatisticsConverter::from_column_index(leaf, field, file.parquet_schema()).ok()?;
    let bound = |stored: Option<ArrayRef>| promote(&stored.filter(|_| is_usable)?, wanted).ok();
    Some(ColumnStats {
        min: bound(converter.row_group_mins([group]).ok()),
        max: bound(converter.row_group_maxes([group]).ok()),
        may_hold_null: recorded.null_count_opt() != Some(0),
        may_hold_value: recorded.null_count_opt() != Some(group.num_rows().unsigned_abs()),
        may_hold_nan: recorded.nan_count_opt() != Some(0),
    })
}

/// The top-level columns that are wanted as milliseconds, and that some value of the file proves to be microseconds.
/// One batch alone may lack such a value.
pub(super) fn true_micros(file: &ArrowReaderMetadata, shape: &Shape) -> Vec<String> {
    let has_unit = |field: &FieldRef, unit| matches!(field.data_type(), DataType::Timestamp(own, _) if *own == unit);
    let proven = |wanted: &FieldRef| {
        let stored = &file.schema().fields()[shape.renames.locate(wanted.name(), file.schema().fields())?.0];
        let leaf =
            file.parquet_schema().columns().iter().position(|leaf| leaf.path().parts() == [stored.name().as_str()])?;
        let mut bounds =
            file.metadata().row_groups().iter().filter_map(|group| group.columns().get(leaf)?.statistics());
        let is_beyond = |bounds: &Statistics| match bounds {
            Statistics::Int64(it) => it.min_opt().into_iter().chain(it.max_opt()).any(|bound| !MILLIS.contains(bound)),
            _ => false,
        };
        (has_unit(stored, TimeUnit::Microsecond) && bounds.any(is_beyond)).then(|| stored.name().clone())
    };
    shape.target.fields().iter().filter(|wanted| has_unit(wanted, TimeUnit::Millisecond)).filter_map(proven).collect()
}
