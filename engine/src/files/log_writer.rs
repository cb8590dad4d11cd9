//! Writes one log file of data and delete blocks.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use bytes::Bytes;

use super::layout::FileLayout;
use super::offload::Offloaded;
use super::output::{FileSink, TaskOutput};
use super::parquet_encoder::ParquetEncoder;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::log::{Block, BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use crate::format::payload::WriteStat;
use crate::format::schema::operation;
use crate::options::LogBlockFormat;
use crate::read::Tombstones;
use crate::rows::precedence::DeleteMarks;
use crate::view::FileSlice;

pub(crate) struct LogWriter {
    output: TaskOutput,
    sink: FileSink,
    encoder: Offloaded<Encoder>,
    /// What its statistic says of its place.
    stat: WriteStat,
    rows: usize,
    deletes: usize,
}

struct Encoder {
    context: Arc<Context>,
    layout: Arc<FileLayout>,
    partition: String,
    file_id: String,
    header: Header,
    open_block: Option<DataBlock>,
}

enum DataBlock {
    Avro(Box<RecordEncoder>),
    Parquet(Box<ParquetEncoder>),
}

/// The size at which a block is closed. It is in memory twice while it is framed.
pub(crate) fn block_bytes(context: &Context) -> usize {
    (context.task_budget() / 4).min(context.settings.log_block_size as usize)
}

impl LogWriter {
    /// The log joins `slice`, unless the write opens one. `compacted_times` are the writes that a log compaction's
    /// blocks supersede; a write has none.
    pub async fn create(
        output: &TaskOutput,
        partition: &str,
        file_id: &str,
        slice: Option<&FileSlice>,
        compacted_times: Vec<String>,
    ) -> Result<Self> {
        let header = Header::new(output.time(), output.layout.stored_avro()?);
        let mut encoder = Encoder {
            context: output.context.clone(),
            layout: output.layout.clone(),
            partition: partition.to_owned(),
            file_id: file_id.to_owned(),
            header: Header { compacted_block_times: compacted_times, is_partial: output.layout.is_partial, ..header },
            open_block: None,
        };
        // Hudi looks for the sixth column in a data block, so even a log without rows has one.
        if output.layout.is_changelog {
            encoder.open_block = Some(encoder.new_block()?);
        }
        let config = &output.context.config;
        let place = config.layout().next_log(slice, output.time());
        let mut stat = WriteStat {
            prev_commit: place.slice.unwrap_or(output.time()).into(),
            log_version: place.version as i32,
            base_file: Some(String::new()),
            ..WriteStat::default()
        };
        // A change query rebuilds the rows from before this log out of the files named here.
        if let Some(slice) = slice.filter(|_| config.cdc.is_some()) {
            stat.prev_commit = place.slice.unwrap_or(slice.base_time).into();
            stat.base_file = Some(slice.base.as_ref().map_or("", |base| base.file_name()).to_owned());
            stat.log_files = slice.logs.iter().map(|log| log.file_name().to_owned()).collect();
        }
        let sink = output.create_log(partition, file_id, place).await?;
        stat.log_files.push(sink.name.clone());
        let encoder = Offloaded::new(&output.context.env, encoder);
        Ok(Self { output: output.clone(), sink, encoder, stat, rows: 0, deletes: 0 })
    }

    /// Adds rows that have at least the columns of `FileLayout::rows`.
    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.write_as(operation::INSERT, rows).await
    }

    /// The same, with what a changelog says of them.
    pub async fn write_as(&mut self, operation: &'static str, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.rows += rows.num_rows();
        let rows = self.output.layout.select(rows)?;
        let bytes = self.encoder.run(move |encoder| encoder.write(operation, &rows)).await?;
        self.sink.write(bytes).await
    }

    /// Adds a delete block, after the rows written so far.
    pub async fn delete(&mut self, keys: StringArray, ordering: Vec<OrderingValue>) -> Result<()> {
        if ordering.is_empty() {
            return Ok(());
        }
        self.deletes += ordering.len();
        let bytes = self.encoder.run(move |encoder| encoder.delete(keys, ordering)).await?;
        self.sink.write(bytes).await
    }

    /// Adds deletes that a reader of whole rows has found in other logs.
    pub async fn keep(&mut self, tombstones: &Tombstones) -> Result<()> {
        match self.marked_records(tombstones)? {
            // In a delete block, an ordering value of null or the int 0 would win over every row.
            Some(records) => {
                self.write_as(operation::DELETE, &records).await?;
                (self.rows, self.deletes) = (self.rows - records.num_rows(), self.deletes + records.num_rows());
                Ok(())
            }
            None => self.delete(tombstones.keys.clone(), ordering_values(tombstones)?).await,
        }
    }

    /// `None` unless the tombstones, which all come from one block, are records that will still be read as deletes.
    fn marked_records(&self, tombstones: &Tombstones) -> Result<Option<RecordBatch>> {
        if tombstones.columns.iter().all(|column| column.null_count() == column.len()) {
            return Ok(None);
        }
        let schema = self.output.layout.rows.clone();
        let columns = tombstones.columns[..schema.fields().len()].to_vec();
        let rows = RecordBatch::try_new(schema, columns).map_err(Error::damaged)?;
        if self.output.layout.is_changelog {
            return Ok(Some(rows));
        }
        let marked = DeleteMarks::of(&self.output.context.config).deleted_rows(&rows)?;
        Ok(marked.filter(|marked| marked.count_set_bits() == rows.num_rows()).map(|_| rows))
    }

    pub(crate) fn deletes(&self) -> usize {
        self.deletes
    }

    /// Ends the file. The statistic counts every row as an update.
    pub async fn finish(self) -> Result<WriteStat> {
        let bytes = self.encoder.run(Encoder::close_block).await?;
        let WriteStat { prev_commit, log_version, base_file, log_files, .. } = self.stat;
        Ok(WriteStat {
            num_writes: self.rows as i64,
            num_update_writes: self.rows as i64,
            num_deletes: self.deletes as i64,
            prev_commit,
            log_version,
            base_file,
            log_files,
            ..self.sink.finish([bytes.into()]).await?
        })
    }
}

fn ordering_values(tombstones: &Tombstones) -> Result<Vec<OrderingValue>> {
    let columns = tombstones.ordering.iter().map(|column| OrderingValue::of_column(column));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let value = |(row, is_plain): (usize, &bool)| match columns.as_slice() {
        [only] if !is_plain => only[row].clone(),
        [_, _, ..] if !is_plain => OrderingValue::Array(columns.iter().map(|column| column[row].clone()).collect()),
        _ => OrderingValue::Plain,
    };
    Ok(tombstones.is_plain.iter().enumerate().map(value).collect())
}

impl Encoder {
    fn write(&mut self, operation: &str, rows: &RecordBatch) -> Result<Bytes> {
        let block = match self.open_block.take() {
            Some(block) => block,
            None => self.new_block()?,
        };
        let size = match self.open_block.insert(block) {
            DataBlock::Avro(records) => {
                let repeat = |text: &str| Arc::new(StringArray::new_repeated(text, rows.num_rows())) as ArrayRef;
                let columns = self.layout.stored_columns(rows, [&self.partition, &self.file_id, operation], repeat);
                records.push(&RecordBatch::try_new(self.layout.stored.clone(), columns).map_err(Error::invalid)?)?;
                records.bytes()
            }
            DataBlock::Parquet(file) => {
                file.write(rows)?;
                file.size()
            }
        };
        Ok(if size >= block_bytes(&self.context) { self.close_block()?.into() } else { Bytes::new() })
    }

    fn new_block(&self) -> Result<DataBlock> {
        Ok(match self.context.settings.log_block_format {
            LogBlockFormat::Parquet if !self.layout.is_changelog => {
                let file = ParquetEncoder::new(&self.context, self.layout.clone(), &self.partition, &self.file_id);
                DataBlock::Parquet(Box::new(file))
            }
            _ => DataBlock::Avro(Box::new(RecordEncoder::new(self.header.schema.as_deref().unwrap_or_default())?)),
        })
    }

    fn delete(&mut self, keys: StringArray, ordering: Vec<OrderingValue>) -> Result<Bytes> {
        let mut bytes = self.close_block()?;
        Deletes::new(keys, &self.partition, ordering).to_block(self.header.clone())?.sealed()?.encode(&mut bytes)?;
        Ok(bytes.into())
    }

    fn close_block(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let block = match self.open_block.take() {
            None => return Ok(bytes),
            Some(DataBlock::Avro(mut records)) => records.finish(BlockKind::Avro, self.header.clone())?,
            Some(DataBlock::Parquet(mut file)) => {
                let content = file.finish(Vec::new())?.concat().into();
                Block { kind: BlockKind::Parquet, header: self.header.clone(), content }
            }
        };
        block.sealed()?.encode(&mut bytes)?;
        Ok(bytes)
    }
}
