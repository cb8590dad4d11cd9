//! Parquet and Arrow input, which brings its own types.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use drawstring::format::pandas::{self, RangeIndex};
use drawstring::format::parquet_times::{self, Calendar};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::Int96Type;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{FileReader as _, SerializedFileReader};

use super::common_type::plain;
use super::options::InputFormat;
use super::source::{Source, unreadable};
use super::{BATCH_BYTES, BATCH_ROWS};
use crate::names::quoted;
use crate::{Result, invalid};

pub type Batches = Box<dyn RecordBatchReader + Send>;

/// The file's batches, and its number of rows if it tells.
pub fn open(source: &Source) -> Result<(Batches, Option<u64>)> {
    let (batches, rows) = open_as_stored(source)?;
    let stored = batches.schema();
    let index = stored.metadata().get(pandas::NOTE).and_then(|note| RangeIndex::of(note));
    let Some(index) = index.filter(|index| stored.index_of(&index.name).is_err()) else { return Ok((batches, rows)) };
    let rows = match rows {
        Some(rows) => rows,
        None => open_as_stored(source)?.0.map(|it| Ok(it.map_err(unreadable)?.num_rows() as u64)).sum::<Result<_>>()?,
    };
    let mut values = index.values(rows).ok_or_else(|| {
        invalid(format!("pandas did not save the index {}; call reset_index() before saving", quoted(&index.name)))
    })?;
    let added = Arc::new(Field::new(index.name, DataType::Int64, true));
    let fields: Fields = stored.fields().iter().cloned().chain([added]).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, stored.metadata().clone()));
    let of_batch = schema.clone();
    let completed = batches.map(move |batch| {
        let (_, mut columns, count) = batch?.into_parts();
        columns.push(Arc::new(Int64Array::from_iter_values(values.by_ref().take(count).collect::<Vec<_>>())));
        RecordBatch::try_new(of_batch.clone(), columns)
    });
    Ok((Box::new(RecordBatchIterator::new(completed, schema)), Some(rows)))
}

fn open_as_stored(source: &Source) -> Result<(Batches, Option<u64>)> {
    let mut file = source.open()?;
    if source.format == InputFormat::Parquet {
        return open_parquet(file);
    }
    let mut magic = [0; 6];
    file.read_exact(&mut magic).and_then(|()| file.rewind()).map_err(unreadable)?;
    let file = BufReader::new(file);
    let batches: Batches = match &magic {
        b"ARROW1" => Box::new(FileReader::try_new(file, None).map_err(unreadable)?),
        _ => Box::new(StreamReader::try_new(file, None).map_err(unreadable)?),
    };
    Ok((batches, None))
}

fn open_parquet(file: File) -> Result<(Batches, Option<u64>)> {
    let footer = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&file).map_err(unreadable)?);
    let metadata = parquet_times::typed(footer.clone(), ArrowReaderOptions::new()).map_err(unreadable)?;
    let row_bytes = footer.row_groups().iter().map(|group| decoded_bytes(group) / group.num_rows().max(1)).max();
    let batch_rows = (BATCH_BYTES / row_bytes.unwrap_or(0).max(1).unsigned_abs()).clamp(1, BATCH_ROWS as u64);
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let reader = builder.with_batch_size(batch_rows as usize).build().map_err(unreadable)?;
    let entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let signs =
        entries.filter(|entry| entry.key == pandas::NOTE).filter_map(|it| Some((it.key.clone(), it.value.clone()?)));
    let schema = Arc::new(Schema::clone(&reader.schema()).with_metadata(signs.collect::<HashMap<_, _>>()));
    let calendar = Calendar::of(&footer);
    let rebased =
        reader.map(move |rows| calendar.rebase(rows?).map_err(|error| ArrowError::ExternalError(error.into())));
    Ok((Box::new(RecordBatchIterator::new(rebased, schema)), footer.file_metadata().num_rows().try_into().ok()))
}

/// A dictionary holds a repeated value once, so the size of the pages may be far less.
fn decoded_bytes(group: &RowGroupMetaData) -> i64 {
    let chunks = group.columns().iter();
    chunks
        .map(|it| it.unencoded_byte_array_data_bytes().unwrap_or(0).max(it.uncompressed_size()))
        .fold(0, i64::saturating_add)
}

/// The type of each column, and whether it has rows but no value. pandas makes doubles of such a one, which in truth has no type.
pub fn types_of(source: &Source, mut batches: Batches) -> Result<Vec<(DataType, bool)>> {
    let (schema, mut has_rows, counted) = (batches.schema(), false, counted_as_blank(source)?);
    let mut blank = Vec::from_iter(0..schema.fields().len());
    let is_settled = |field: &Field| field.data_type().is_null() || counted.contains(field.name());
    while (!has_rows || blank.iter().any(|&position| !is_settled(schema.field(position))))
        && let Some(rows) = batches.next().transpose().map_err(unreadable)?
    {
        has_rows |= rows.num_rows() > 0;
        blank.retain(|&position| rows.column(position).logical_null_count() == rows.num_rows());
    }
    let is_of_pandas = schema.metadata().contains_key(pandas::NOTE);
    let described =
        |(position, field): (usize, &Arc<Field>)| match (plain(field.data_type()), blank.contains(&position)) {
            (DataType::Float64, true) if is_of_pandas => (DataType::Null, true),
            (own, is_blank) => (own.clone(), own.is_null() || (is_blank && has_rows)),
        };
    Ok(schema.fields().iter().enumerate().map(described).collect())
}

/// The plain columns in which a Parquet file's statistics count only nulls.
fn counted_as_blank(source: &Source) -> Result<Vec<String>> {
    if source.format != InputFormat::Parquet {
        return Ok(Vec::new());
    }
    let footer = ParquetMetaDataReader::new().parse_and_finish(&source.open()?).map_err(unreadable)?;
    let is_blank = |position: usize| {
        let nulls = |group: &RowGroupMetaData| {
            i64::try_from(group.columns().get(position)?.statistics()?.null_count_opt()?).ok()
        };
        footer.row_groups().iter().all(|group| nulls(group) == Some(group.num_rows()))
    };
    let columns = footer.file_metadata().schema_descr().columns().iter().enumerate();
    let blank = columns.filter(|(position, column)| column.path().parts().len() == 1 && is_blank(*position));
    Ok(blank.map(|(_, column)| column.name().to_owned()).collect())
}

/// Refuses INT96 times that are finer than the microseconds in which they are read.
pub fn check_int96(source: &Source) -> Result<()> {
    let file = SerializedFileReader::new(source.open()?).map_err(unreadable)?;
    let leaves = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
    for (position, leaf) in leaves.filter(|(_, leaf)| leaf.physical_type() == Type::INT96) {
        for group in 0..file.num_row_groups() {
            let column = file.get_row_group(group).and_then(|it| it.get_column_reader(position)).map_err(unreadable)?;
            let mut column = get_typed_column_reader::<Int96Type>(column);
            loop {
                let (mut nulls, mut repeats, mut values) = (Vec::new(), Vec::new(), Vec::new());
                let read = column.read_records(BATCH_ROWS, Some(&mut nulls), Some(&mut repeats), &mut values);
                if read.map_err(unreadable)?.0 == 0 {
                    break;
                }
                if values.iter().any(|time| time.to_nanos() != time.to_micros().wrapping_mul(1000)) {
                    let name = leaf.path().string();
                    return Err(invalid(format!("column {name} has times finer than a microsecond; round them")));
                }
            }
        }
    }
    Ok(())
}
