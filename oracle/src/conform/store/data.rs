//! Base files and logs.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use drawstring::Result;
use drawstring::format::log::{BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use drawstring::format::schema::{add_meta_columns, avro_to_arrow};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::file::metadata::KeyValue;

use super::{Builder, avro_schema, bad_trace, instant_time};
use crate::conform::trace::{File, OrderingType, Row};

impl Builder<'_> {
    fn batch(&self, avro: &str, rows: &[&Row], file_name: &str) -> Result<RecordBatch> {
        let text = |of: &dyn Fn(&Row) -> String| {
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| of(row)))) as ArrayRef
        };
        let number =
            |of: fn(&Row) -> Option<i64>| Arc::new(rows.iter().map(|row| of(row)).collect::<Int64Array>()) as ArrayRef;
        let written = |row: &Row| instant_time(row.3.unwrap_or(0).unsigned_abs());
        let columns = [
            text(&written),
            text(&|row| format!("{}_0_0", written(row))),
            text(&|row| row.1.clone()),
            text(&|_| self.folder.clone()),
            text(&|_| file_name.to_owned()),
            text(&|row| row.0.clone()),
            text(&|row| row.1.clone()),
            number(|row| row.2),
            number(|row| row.3),
            Arc::new(BooleanArray::from(vec![false; rows.len()])),
        ];
        let schema = Arc::new(avro_to_arrow(avro)?);
        let typed =
            columns.iter().zip(schema.fields()).map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        typed
            .collect::<Result<_, _>>()
            .and_then(|columns| RecordBatch::try_new(schema.clone(), columns))
            .map_err(bad_trace)
    }

    pub(super) fn base_file(&self, file: &File) -> Result<Vec<u8>> {
        let avro = add_meta_columns(&avro_schema(self.setup))?;
        let batch = self.batch(&avro, &file.rows.iter().collect::<Vec<_>>(), &self.name(file))?;
        let options = ArrowWriterOptions::new()
            .with_skip_arrow_metadata(true)
            .with_schema_root("hoodie.trace.trace_record".into());
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).map_err(bad_trace)?;
        writer.append_key_value_metadata(KeyValue::new("parquet.avro.schema".into(), avro));
        writer.write(&batch).and_then(|()| writer.into_inner()).map_err(bad_trace)
    }

    /// A data block, then a delete block.
    pub(super) fn log(&self, file: &File) -> Result<Vec<u8>> {
        let avro = add_meta_columns(&avro_schema(self.setup))?;
        let compacted_block_times = file.supersedes.iter().copied().map(instant_time).collect();
        let header = Header { compacted_block_times, ..Header::new(instant_time(file.t), &avro) };
        let (puts, deletes): (Vec<&Row>, Vec<&Row>) = file.rows.iter().partition(|row| row.3.is_some());
        let mut bytes = Vec::new();
        if !puts.is_empty() {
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
