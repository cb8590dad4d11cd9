//! The change log that goes with a rewritten base file.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, StructArray, UInt32Array};
use arrow::compute::take;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::config::CdcMode;
use crate::error::{Error, Result};
use crate::files::layout::KEY_COLUMN;
use crate::files::log_writer::block_bytes;
use crate::files::offload::Offloaded;
use crate::files::output::{FileSink, TaskOutput};
use crate::format::file_name::FileKind;
use crate::format::log::{BlockKind, Header, RecordEncoder};
use crate::format::payload::WriteStat;

/// Changed rows, each given by its position among the rows before and after. An insert has no position before,
/// and a delete none after. Both batches are in the form of `FileLayout::rows`.
pub(super) struct Changes {
    pub before: RecordBatch,
    pub after: RecordBatch,
    pub pairs: Vec<(Option<u32>, Option<u32>)>,
}

impl Changes {
    pub fn inserts(rows: RecordBatch) -> Self {
        let pairs = (0..rows.num_rows() as u32).map(|row| (None, Some(row))).collect();
        Self { before: rows.clone(), after: rows, pairs }
    }
}

pub(super) struct CdcWriter {
    sink: FileSink,
    encoder: Offloaded<Encoder>,
}

struct Encoder {
    mode: CdcMode,
    header: Header,
    records: RecordEncoder,
    block_bytes: usize,
    blocks: usize,
}

impl CdcWriter {
    pub async fn create(output: &TaskOutput, mode: CdcMode, partition: &str, file_id: &str) -> Result<Self> {
        let schema = record_schema(mode, &output.layout.avro)?;
        let encoder = Encoder {
            mode,
            records: RecordEncoder::new(&schema)?,
            header: Header::new(output.time(), schema),
            block_bytes: block_bytes(&output.context),
            blocks: 0,
        };
        let sink = output.create(partition, file_id, FileKind::Cdc { version: 1 }, false).await?;
        Ok(Self { sink, encoder: Offloaded::new(&output.context.env, encoder) })
    }

    pub async fn write(&mut self, changes: Changes) -> Result<()> {
        if changes.pairs.is_empty() {
            return Ok(());
        }
        let bytes = self.encoder.run(move |encoder| encoder.write(&changes)).await?;
        self.sink.write(bytes).await
    }

    /// Ends the log and names it in the base file's statistic. Hudi cannot do without one, even if no row changed.
    pub async fn finish(self, base: &mut WriteStat) -> Result<()> {
        let close = |encoder: &mut Encoder| match (encoder.records.records(), encoder.blocks) {
            (0, 1..) => Ok(Bytes::new()),
            _ => encoder.close_block(),
        };
        let log = self.sink.finish([self.encoder.run(close).await?]).await?;
        base.cdc_stats.insert(log.path, log.file_size_in_bytes);
        Ok(())
    }
}

impl Encoder {
    fn write(&mut self, changes: &Changes) -> Result<Bytes> {
        let Changes { before, after, pairs } = changes;
        let operations = pairs.iter().map(|pair| match pair {
            (None, _) => "i",
            (_, None) => "d",
            _ => "u",
        });
        let mut columns: Vec<(&str, ArrayRef)> = vec![("op", Arc::new(StringArray::from_iter_values(operations)))];
        if self.mode == CdcMode::BeforeAndAfter {
            let time = self.header.instant_time.as_deref().unwrap_or_default();
            columns.push(("ts_ms", Arc::new(StringArray::new_repeated(time, pairs.len()))));
            columns.push(("after", images(after, pairs.iter().map(|pair| pair.1).collect())?));
        } else {
            let [old, new] = [before, after].map(|rows| rows.column(KEY_COLUMN).as_string::<i32>());
            let key = |&(before, after): &(Option<u32>, Option<u32>)| {
                before.map(|row| old.value(row as usize)).or(after.map(|row| new.value(row as usize)))
            };
            columns.push(("record_key", Arc::new(pairs.iter().map(key).collect::<StringArray>())));
        }
        if self.mode != CdcMode::KeyOnly {
            columns.push(("before", images(before, pairs.iter().map(|pair| pair.0).collect())?));
        }
        self.records.push(&RecordBatch::try_from_iter(columns).map_err(Error::invalid)?)?;
        if self.records.bytes() >= self.block_bytes { self.close_block() } else { Ok(Bytes::new()) }
    }

    fn close_block(&mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.records.finish(BlockKind::Cdc, self.header.clone())?.encode(&mut bytes)?;
        self.blocks += 1;
        Ok(bytes.into())
    }
}

/// The data columns of the chosen rows as one struct, which is null where no row is chosen.
fn images(rows: &RecordBatch, chosen: UInt32Array) -> Result<ArrayRef> {
    let data = rows.project(&(KEY_COLUMN + 1..rows.num_columns()).collect::<Vec<_>>());
    data.and_then(|data| take(&StructArray::from(data), &chosen, None)).map_err(Error::invalid)
}

fn record_schema(mode: CdcMode, table_avro: &str) -> Result<String> {
    let table: Value = serde_json::from_str(table_avro).map_err(Error::damaged)?;
    let optional = |name: &str, kind: Value| json!({"name": name, "type": ["null", kind], "doc": "", "default": null});
    let text = |name: &str| optional(name, "string".into());
    let fields = match mode {
        CdcMode::KeyOnly => {
            let fields = ["op", "record_key"].map(|name| json!({"name": name, "type": ["string", "null"]}));
            return Ok(json!({"type": "record", "name": "Record", "fields": fields}).to_string());
        }
        CdcMode::Before => vec![text("op"), text("record_key"), optional("before", table.clone())],
        CdcMode::BeforeAndAfter => {
            vec![text("op"), text("ts_ms"), optional("before", table.clone()), optional("after", table["name"].clone())]
        }
    };
    let mut record = json!({"type": "record", "name": "CDC", "fields": fields});
    if let Some(namespace) = table.get("namespace") {
        record["namespace"] = namespace.clone();
    }
    Ok(record.to_string())
}
