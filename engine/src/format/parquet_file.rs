//! A Parquet file held in memory, read with guards against damage.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::datums::projection;
use super::parquet_seal::{Seal, footer_span};
use super::parquet_times;
use crate::{Error, Result};

/// Runs a call into the Parquet library, whose page decoders index by values from the file and panic on some damage.
pub fn guarded<T, E: std::fmt::Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|error| Error::damaged(format!("bad Parquet: {error}"))),
        Err(_) => Err(Error::damaged("bad Parquet: a page contradicts its header")),
    }
}

/// Checks that what a footer describes lies inside a file of `file_size` bytes.
pub fn check_footer(metadata: &ParquetMetaData, file_size: u64) -> Result<()> {
    let mut rows = 0i64;
    for group in metadata.row_groups() {
        let total = rows.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0);
        rows = total.ok_or_else(|| Error::damaged("bad Parquet: a row group's row count is impossible"))?;
        for column in group.columns() {
            let start = u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset()));
            let end = start.ok().zip(u64::try_from(column.compressed_size()).ok()).map(|(start, size)| start + size);
            if end.is_none_or(|end| end > file_size) {
                let path = column.column_path();
                return Err(Error::damaged(format!("bad Parquet: column {path} lies outside the file")));
            }
        }
    }
    if rows != metadata.file_metadata().num_rows() {
        return Err(Error::damaged("bad Parquet: the row groups do not add up to the file's row count"));
    }
    Ok(())
}

/// A file whose footer has been read.
pub struct ParquetFile {
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Reads the footer, and verifies the checksums of a file of ours.
    pub fn open(bytes: Bytes) -> Result<Self> {
        let footer = guarded(|| ParquetMetaDataReader::new().parse_and_finish(&bytes))?;
        check_footer(&footer, bytes.len() as u64)?;
        Seal::open(&bytes[footer_span(&bytes).unwrap_or_default()], &footer)?.verify(0, &bytes)?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        Ok(Self { metadata: parquet_times::typed(Arc::new(footer), options)?, bytes })
    }

    /// The footer.
    pub fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The columns, as the Parquet library types them.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// The number of rows that the footer declares.
    pub fn rows(&self) -> usize {
        self.metadata().file_metadata().num_rows() as usize
    }

    /// Reads those of `columns` that the file has, or all, from `row_groups`, or all.
    pub fn read(
        &self,
        columns: Option<&[&str]>,
        row_groups: Option<Vec<usize>>,
        batch_rows: usize,
    ) -> Result<ParquetBatches> {
        let roots = projection(self.schema(), columns);
        if roots.is_empty() && columns.is_none() {
            return Err(Error::damaged("bad Parquet: the file has no columns"));
        }
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone())
            .with_batch_size(batch_rows.max(1));
        if let Some(row_groups) = row_groups {
            builder = builder.with_row_groups(row_groups);
        }
        let build = || builder.with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), roots)).build();
        Ok(ParquetBatches { reader: Some(guarded(build)?) })
    }
}

/// The batches of a [`ParquetFile`]. Nothing follows an error.
pub struct ParquetBatches {
    reader: Option<ParquetRecordBatchReader>,
}

impl Iterator for ParquetBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader.as_mut()?;
        let next = guarded(|| reader.next().transpose()).transpose();
        if !matches!(next, Some(Ok(_))) {
            self.reader = None;
        }
        next
    }
}
