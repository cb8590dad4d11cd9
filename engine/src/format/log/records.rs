//! Data blocks as Arrow batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;

use super::{Block, BlockKind, Header};
use crate::format::cursor::{Cursor, put_size32, put_sized};
use crate::format::datums::{DatumDecoder, DatumEncoder, conform, projection};
use crate::format::hfile::{HFileRecords, Trailer};
use crate::format::parquet_file::{ParquetBatches, ParquetFile};
use crate::format::schema::avro_to_arrow;
use crate::{Error, Result};

const AVRO_VERSION: i32 = 3;
/// The version and the record count.
const AVRO_PREFIX_LENGTH: usize = 8;

impl Block {
    /// A data block of records that are encoded already.
    pub(crate) fn of_datums(header: Header, datums: &[Vec<u8>]) -> Result<Self> {
        let mut content = AVRO_VERSION.to_be_bytes().to_vec();
        put_size32(&mut content, datums.len())?;
        datums.iter().try_for_each(|datum| put_sized(&mut content, datum))?;
        Ok(Self { kind: BlockKind::Avro, header, content: content.into() })
    }

    /// Decodes a data or CDC block into batches of at most `batch_rows`, typed by the header's schema.
    ///
    /// With `columns`, batches have only those of them that the block has, in the block's order.
    pub fn records(&self, columns: Option<&[&str]>, batch_rows: usize) -> Result<Records> {
        self.records_with(None, columns, batch_rows)
    }

    fn records_with(
        &self,
        spare: Option<Box<DatumDecoder>>,
        columns: Option<&[&str]>,
        batch_rows: usize,
    ) -> Result<Records> {
        let avro = self.header.schema.as_deref().ok_or_else(|| Error::damaged("a data block has no schema"))?;
        let decoder = || spare.map_or_else(|| DatumDecoder::new(avro, columns, batch_rows).map(Box::new), Ok);
        match self.kind {
            BlockKind::Avro | BlockKind::Cdc => {
                let (left, rest) = self.avro_records()?;
                let decoder = decoder()?;
                Ok(Records { schema: decoder.schema().clone(), source: Source::Avro { decoder, rest, left } })
            }
            BlockKind::Parquet => {
                let whole = avro_to_arrow(avro)?;
                let schema = Arc::new(whole.project(&projection(&whole, columns)).map_err(Error::damaged)?);
                let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
                let batches = ParquetFile::open(self.content.clone())?.read(Some(&names), None, batch_rows)?;
                Ok(Records { schema, source: Source::Parquet(batches) })
            }
            BlockKind::HFile => {
                let records = HFileRecords::new(&self.content, Some(avro), columns, batch_rows)?;
                Ok(Records { schema: records.schema().clone(), source: Source::HFile(records) })
            }
            BlockKind::Command | BlockKind::Delete => {
                Err(Error::damaged(format!("a {:?} block has no records", self.kind)))
            }
        }
    }

    /// The number of records or deletes that the block declares.
    pub fn record_count(&self) -> Result<usize> {
        match self.kind {
            BlockKind::Command => Ok(0),
            BlockKind::Delete => Ok(self.deletes()?.ordering.len()),
            BlockKind::Avro | BlockKind::Cdc => Ok(self.avro_records()?.0),
            BlockKind::Parquet => Ok(ParquetFile::open(self.content.clone())?.rows()),
            BlockKind::HFile => Ok(Trailer::decode(&self.content, self.content.len() as u64)?.cells() as usize),
        }
    }

    fn avro_records(&self) -> Result<(usize, Bytes)> {
        let mut cursor = Cursor::new(&self.content);
        let version = cursor.i32("the data block's version")?;
        if !(1..=AVRO_VERSION).contains(&version) {
            return Err(Error::damaged(format!("unknown data block version {version}")));
        }
        let count = cursor.size32("the list of records")?;
        if count > cursor.rest().len() / 4 {
            return Err(Error::damaged(format!("{count} records cannot fit in {} bytes", cursor.rest().len())));
        }
        Ok((count, cursor.rest_of(&self.content)))
    }
}

/// The batches of a data block. Nothing follows an error.
pub struct Records {
    schema: SchemaRef,
    source: Source,
}

enum Source {
    Avro { decoder: Box<DatumDecoder>, rest: Bytes, left: usize },
    Parquet(ParquetBatches),
    HFile(HFileRecords),
    Done,
}

impl Records {
    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match &mut self.source {
            Source::Avro { decoder, rest, left } => {
                let mut cursor = Cursor::new(rest);
                while *left > 0 && !decoder.is_full() {
                    decoder.push(cursor.sized("a record")?)?;
                    *left -= 1;
                }
                *rest = cursor.rest_of(rest);
                if *left == 0 && !rest.is_empty() {
                    return Err(Error::damaged(format!("{} stray bytes follow the last record", rest.len())));
                }
                decoder.flush()
            }
            Source::Parquet(batches) => {
                let batch = batches.next().transpose()?;
                batch.map(|batch| conform(&batch, &self.schema).map_err(Error::damaged)).transpose()
            }
            Source::HFile(records) => records.next().transpose(),
            Source::Done => Ok(None),
        }
    }
}

impl Iterator for Records {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_batch().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.source = Source::Done;
        }
        next
    }
}

/// Decodes whole blocks, and saves the set-up when one has the schema of the block before.
pub struct BlockDecoder {
    columns: Option<Vec<String>>,
    batch_rows: usize,
    last: Option<(String, Box<DatumDecoder>)>,
}

impl BlockDecoder {
    /// Takes the arguments of [`Block::records`].
    pub fn new(columns: Option<&[&str]>, batch_rows: usize) -> Self {
        let columns = columns.map(|columns| columns.iter().map(|name| (*name).to_owned()).collect());
        Self { columns, batch_rows, last: None }
    }

    /// The batches of a data or CDC block.
    pub fn decode(&mut self, block: &Block) -> Result<Vec<RecordBatch>> {
        let (avro, spare) = self.last.take().filter(|(avro, _)| block.header.schema.as_ref() == Some(avro)).unzip();
        let columns: Option<Vec<&str>> =
            self.columns.as_ref().map(|columns| columns.iter().map(String::as_str).collect());
        let mut records = block.records_with(spare, columns.as_deref(), self.batch_rows)?;
        let batches = std::iter::from_fn(|| records.next_batch().transpose()).collect::<Result<_>>()?;
        if let Source::Avro { decoder, .. } = records.source {
            self.last = avro.or_else(|| block.header.schema.clone()).map(|avro| (avro, decoder));
        }
        Ok(batches)
    }
}

/// Builds the content of Avro data blocks and CDC blocks.
pub struct RecordEncoder {
    encoder: DatumEncoder,
    content: Vec<u8>,
    records: usize,
}

impl RecordEncoder {
    /// An encoder for the Avro record `avro`, which must also go in the block's header.
    pub fn new(avro: &str) -> Result<Self> {
        Ok(Self { encoder: DatumEncoder::new(avro)?, content: vec![0; AVRO_PREFIX_LENGTH], records: 0 })
    }

    /// Adds rows. Columns are found by name, and cast if their types differ from the schema's.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = self.encoder.encode(batch)?;
        let datums = rows.bytes();
        self.content.reserve(datums.len() + 4 * rows.len());
        for bounds in rows.offsets().windows(2) {
            put_sized(&mut self.content, &datums[bounds[0]..bounds[1]])?;
        }
        self.records += rows.len();
        Ok(())
    }

    /// Rows added since the last block.
    pub fn records(&self) -> usize {
        self.records
    }

    /// The size of the block's content so far.
    pub fn bytes(&self) -> usize {
        self.content.len()
    }

    /// Ends a block of the kind `Avro` or `Cdc`, and starts the next.
    pub fn finish(&mut self, kind: BlockKind, header: Header) -> Result<Block> {
        let mut prefix = AVRO_VERSION.to_be_bytes().to_vec();
        put_size32(&mut prefix, std::mem::take(&mut self.records))?;
        let mut content = std::mem::replace(&mut self.content, vec![0; AVRO_PREFIX_LENGTH]);
        content[..AVRO_PREFIX_LENGTH].copy_from_slice(&prefix);
        Ok(Block { kind, header, content: content.into() })
    }
}
