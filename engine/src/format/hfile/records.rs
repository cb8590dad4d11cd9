//! The Avro records of an HFile as Arrow batches.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;

use super::{Cell, HFile, SCHEMA_INFO};
use crate::format::cursor::utf8;
use crate::format::datums::DatumDecoder;
use crate::{Error, Result};

/// Hudi blanks a column of this name, since the cell's key repeats it.
const KEY_COLUMN: &str = "key";

/// The batches of an HFile base file or log block. Nothing follows an error.
pub struct HFileRecords {
    decoder: Box<DatumDecoder>,
    cells: std::vec::IntoIter<Cell>,
}

impl HFileRecords {
    /// Reads a whole file. `avro` is the values' schema, by default the one in the file info.
    ///
    /// With `columns`, batches have only those of them that the file has, in the file's order.
    pub fn new(file: &Bytes, avro: Option<&str>, columns: Option<&[&str]>, batch_rows: usize) -> Result<Self> {
        let hfile = HFile::open(file)?;
        let avro = avro.map_or_else(|| hfile.schema(), Ok)?;
        let decoder = Box::new(DatumDecoder::new(avro, columns, batch_rows)?);
        Ok(Self { decoder, cells: hfile.all_cells(file)?.into_iter() })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        self.decoder.schema()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut keys = Vec::new();
        while !self.decoder.is_full()
            && let Some(cell) = self.cells.next()
        {
            self.decoder.push(&cell.value)?;
            keys.push(cell.key);
        }
        if keys.is_empty() {
            return Ok(None);
        }
        self.decoder.flush()?.map(|batch| with_keys(batch, &keys)).transpose()
    }
}

impl HFile {
    /// The Avro schema of the values.
    pub fn schema(&self) -> Result<&str> {
        utf8(self.info().get(SCHEMA_INFO).ok_or_else(|| Error::damaged("the HFile has no schema"))?, "the schema")
    }
}

impl Iterator for HFileRecords {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().inspect_err(|_| self.cells = Vec::new().into_iter()).transpose()
    }
}

fn with_keys(batch: RecordBatch, keys: &[Bytes]) -> Result<RecordBatch> {
    let column = batch.schema_ref().column_with_name(KEY_COLUMN);
    let Some((index, _)) = column.filter(|(_, field)| *field.data_type() == DataType::Utf8) else { return Ok(batch) };
    let stored = batch.column(index).as_string::<i32>().iter();
    let filled = stored.zip(keys).map(|(stored, key)| match stored {
        None | Some("") => utf8(key, "a key").map(Some),
        stored => Ok(stored),
    });
    let mut columns = batch.columns().to_vec();
    columns[index] = Arc::new(filled.collect::<Result<StringArray>>()?);
    RecordBatch::try_new(batch.schema(), columns).map_err(Error::damaged)
}
