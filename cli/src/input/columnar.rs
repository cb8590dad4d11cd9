//! Parquet and Arrow input, which brings its own types.

use std::io::{BufReader, Read, Seek};

use arrow::array::{ArrayRef, RecordBatchReader};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::BATCH_ROWS;
use super::options::InputFormat;
use super::source::{Source, unreadable};
use crate::failure::Result;

pub type Batches = Box<dyn RecordBatchReader + Send>;

/// The file's batches, and its number of rows if it tells.
pub fn open(source: &Source) -> Result<(Batches, Option<u64>)> {
    let mut file = source.open()?;
    if source.format == InputFormat::Parquet {
        let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(unreadable)?;
        let rows = builder.metadata().file_metadata().num_rows().try_into().ok();
        return Ok((Box::new(builder.with_batch_size(BATCH_ROWS).build().map_err(unreadable)?), rows));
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

/// A dictionary is only a way to store its values.
pub fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The type for a column on which two files differ. [`convert`] catches the values that it cannot hold.
pub fn wider(first: &DataType, second: &DataType) -> DataType {
    let rank = |data_type: &DataType| (data_type.is_floating(), data_type.primitive_width());
    let are_numbers = [first, second].iter().all(|it| it.is_integer() || it.is_floating());
    if are_numbers && rank(second) > rank(first) { second.clone() } else { first.clone() }
}

/// Casts, unless a value would change.
pub fn convert(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if plain(array.data_type()) == data_type || array.data_type().is_null() {
        return arrow::compute::cast(array, data_type);
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let converted = cast_with_options(array, data_type, &strict)?;
    if &cast_with_options(&converted, array.data_type(), &strict)? != array {
        return Err(ArrowError::CastError("a value would change".to_owned()));
    }
    Ok(converted)
}
