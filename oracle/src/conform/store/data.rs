//! Base files and logs.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use drawstring::Result;
use drawstring::format::log::{Block, BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use drawstring::format::schema::{add_meta_columns, avro_to_arrow};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::file::metadata::KeyValue;

use super::{Builder, bad_trace, instant_time};
use crate::conform::trace::{Feature, File, FileState, OrderingType, Row};

const ROLLBACK_COMMAND: &str = "0";

impl Builder<'_> {
    pub(super) fn add_data(&mut self, file: &File) -> Result<()> {
        let bytes = if file.log { self.log(file)? } else { self.parquet(file)? };
        let cut = file.torn_at.and_then(|offset| offset.checked_rem(bytes.len())).unwrap_or(bytes.len() / 2);
        let (path, kept) = (self.path(file), if file.state == FileState::Torn { cut } else { bytes.len() });
        let start = self.files.get(&path).map_or(0, Vec::len);
        self.spans.push(start..start + bytes.len());
        if file.state != FileState::Deleted {
            self.files.entry(path).or_default().extend(&bytes[..kept]);
        }
        Ok(())
    }

    fn batch(&self, avro: &str, rows: &[&Row], file_name: &str) -> Result<RecordBatch> {
        let text = |of: &dyn Fn(&Row) -> String| {
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| of(row)))) as ArrayRef
        };
        let number =
            |of: fn(&Row) -> Option<i64>| Arc::new(rows.iter().map(|row| of(row)).collect::<Int64Array>()) as ArrayRef;
        let written = |row: &Row| instant_time(row.3.unwrap_or(0).unsigned_abs());
        let column = |name: &str| match name {
            "_hoodie_commit_time" => text(&written),
            "_hoodie_commit_seqno" => text(&|row| format!("{}_0_0", written(row))),
            "_hoodie_partition_path" => text(&|_| self.folder.clone()),
            "_hoodie_file_name" => text(&|_| file_name.to_owned()),
            "_hoodie_record_key" | "key" => text(&|row| row.1.clone()),
            "part" => text(&|row| row.0.clone()),
            "ord" => number(|row| row.2),
            _ => number(|row| row.3),
        };
        let schema = Arc::new(avro_to_arrow(avro)?);
        let typed = schema.fields().iter().map(|field| arrow::compute::cast(&column(field.name()), field.data_type()));
        typed
            .collect::<Result<_, _>>()
            .and_then(|columns| RecordBatch::try_new(schema.clone(), columns))
            .map_err(bad_trace)
    }

    /// The rows of a file that are not deletes.
    fn parquet(&self, file: &File) -> Result<Vec<u8>> {
        let avro = add_meta_columns(&self.avro_at(file.t))?;
        let batch =
            self.batch(&avro, &Vec::from_iter(file.rows.iter().filter(|row| row.3.is_some())), &self.name(file))?;
        let options = ArrowWriterOptions::new()
            .with_skip_arrow_metadata(true)
            .with_schema_root("hoodie.trace.trace_record".into());
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).map_err(bad_trace)?;
        // Spark's own Parquet writer stores a short decimal as an integer, as this does, and gives no Avro schema.
        if !self.has(Feature::Decimal) {
            writer.append_key_value_metadata(KeyValue::new("parquet.avro.schema".into(), avro));
        }
        writer.write(&batch).and_then(|()| writer.into_inner()).map_err(bad_trace)
    }

    /// A data block, then a delete block; or a command.
    fn log(&self, file: &File) -> Result<Vec<u8>> {
        let is_partial = self.has(Feature::PartialUpdates);
        let avro = add_meta_columns(&if is_partial { self.partial_avro() } else { self.avro_at(file.t) })?;
        let compacted_block_times = file.supersedes.iter().copied().map(instant_time).collect();
        let header = Header { compacted_block_times, is_partial, ..Header::new(instant_time(file.t), &avro) };
        let (puts, deletes): (Vec<&Row>, Vec<&Row>) = file.rows.iter().partition(|row| row.3.is_some());
        let mut bytes = Vec::new();
        if let Some(target) = file.cancels {
            let header = Header {
                instant_time: Some(instant_time(file.t)),
                target_instant_time: Some(instant_time(target)),
                command_type: Some(ROLLBACK_COMMAND.into()),
                ..Header::default()
            };
            Block { kind: BlockKind::Command, header, content: Default::default() }.encode(&mut bytes)?;
        }
        if !puts.is_empty() && self.has(Feature::Decimal) {
            let content = self.parquet(file)?.into();
            Block { kind: BlockKind::Parquet, header: header.clone(), content }.encode(&mut bytes)?;
        } else if !puts.is_empty() {
            let mut encoder = RecordEncoder::new(&avro)?;
            encoder.push(&self.batch(&avro, &puts, &self.file_id(file.group))?)?;
            encoder.finish(BlockKind::Avro, header.clone())?.encode(&mut bytes)?;
        }
        if !deletes.is_empty() {
            let ordering = |row: &&Row| match (row.2, self.setup.ordering_type) {
                (None, _) => Ok(OrderingValue::Plain),
                (Some(value), OrderingType::Int) => value.try_into().map(OrderingValue::Int).map_err(bad_trace),
                (Some(value), OrderingType::Long) => Ok(OrderingValue::Long(value)),
            };
            let keys = StringArray::from_iter_values(deletes.iter().map(|row| &row.1));
            let ordering = deletes.iter().map(ordering).collect::<Result<_>>()?;
            Deletes::new(keys, &self.folder, ordering).to_block(header)?.encode(&mut bytes)?;
        }
        Ok(bytes)
    }
}
