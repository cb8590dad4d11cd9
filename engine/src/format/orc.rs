//! Reads ORC base files. The library is on another release of Arrow, so its batches come over as Arrow's stream format.

use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use bytes::Bytes;
use orc_arrow_ipc::writer::StreamWriter;
use orc_rust::projection::ProjectionMask;
use orc_rust::{ArrowReaderBuilder, TimestampPrecision};

use crate::{Error, Result};

/// The rows of `file`, with those of `columns` that it has.
pub(crate) fn rows(
    file: Bytes,
    columns: &[&str],
    batch_rows: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let mut reader = guarded(|| {
        let builder = ArrowReaderBuilder::try_new(file)?;
        let projection = ProjectionMask::named_roots(builder.file_metadata().root_data_type(), columns);
        let builder = builder.with_projection(projection).with_timestamp_precision(TimestampPrecision::Microsecond);
        Ok(builder.with_batch_size(batch_rows).build())
    })?;
    let mut next_batch = move || {
        let Some(batch) = reader.next().transpose()? else { return Ok(None) };
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(&batch)?;
        Ok(StreamReader::try_new(stream.into_inner()?.as_slice(), None)?.next().transpose()?)
    };
    Ok(std::iter::from_fn(move || guarded(&mut next_batch).transpose()))
}

fn guarded<T>(decode: impl FnOnce() -> Result<T, Box<dyn StdError>>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|error| Error::damaged(format!("bad ORC: {error}"))),
        Err(_) => Err(Error::damaged("bad ORC: a stream contradicts its footer")),
    }
}
