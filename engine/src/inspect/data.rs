//! Explains files that hold records. Every record is decoded, so that damage shows.

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::Schema;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{extend, values};
use crate::format::avro::{compile_foreign, decode_datum};
use crate::format::bloom::{self, BloomFilter};
use crate::format::hfile::{self, HFile};
use crate::format::log::{self, Block, BlockKind};
use crate::format::parquet_file::ParquetFile;
use crate::format::printer::Json;
use crate::format::schema::avro_to_arrow;
use crate::{Error, ErrorKind, Result};

const BATCH_ROWS: usize = 8192;

pub(super) fn log_file(file: Bytes, max_records: usize) -> Value {
    let entry = |entry: log::Entry| {
        let mut json = json!({"offset": entry.offset, "length": entry.length});
        let content = match entry.block {
            Ok(block) => {
                extend(&mut json, json!({"type": block.kind, "header": header(&block)}));
                content(&block, max_records).unwrap_or_else(|error| json!({"error": error.to_string()}))
            }
            Err(error) => json!({"type": "corrupt", "error": error.to_string()}),
        };
        extend(&mut json, content);
        json
    };
    json!({"kind": "log", "blocks": log::scan(file).map(entry).collect::<Value>()})
}

fn header(block: &Block) -> Value {
    let mut json = json!(block.header);
    if let Some(Ok(schema)) = block.header.schema.as_deref().map(avro_to_arrow) {
        json["schema"] = columns(&schema);
    }
    if let Value::Object(entries) = &mut json {
        entries.retain(|_, value| ![Value::Null, json!(false), json!([]), json!({})].contains(value));
    }
    json
}

fn content(block: &Block, max_records: usize) -> Result<Value> {
    let mut json = match (block.kind, block.records(None, BATCH_ROWS)) {
        (BlockKind::Command, _) => return Ok(json!({})),
        (BlockKind::Delete, _) => {
            let deletes = block.deletes()?;
            let rows = deletes.keys.iter().zip(&deletes.partitions).zip(&deletes.ordering).take(max_records);
            let delete =
                |((key, partition), ordering)| json!({"key": key, "partition": partition, "ordering": ordering});
            json!({"record_count": deletes.ordering.len(), "records": rows.map(delete).collect::<Value>()})
        }
        // The metadata table's records have unions that no Arrow type stands for.
        (BlockKind::HFile, Err(error)) if error.kind() == ErrorKind::Unsupported => {
            cells(&block.content, &HFile::open(&block.content)?, block.header.schema.as_deref(), max_records)?
        }
        (_, records) => batches(records?, max_records)?,
    };
    if let Some(positions) = &block.header.record_positions {
        let positions = log::decode_positions(positions, block.record_count()?)?;
        json["positions"] = positions.into_iter().take(max_records).collect();
    }
    Ok(json)
}

pub(super) fn parquet(bytes: Bytes, max_records: usize) -> Result<Value> {
    let file = ParquetFile::open(bytes)?;
    let footer = file.metadata().file_metadata();
    let entry = |key: &str| footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref();
    let filter = entry(bloom::FILTER_KEY).or(entry(bloom::OLD_FILTER_KEY));
    let row_groups = file.metadata().row_groups().iter().map(|group| {
        let codec = group.columns().first().map(|column| format!("{:?}", column.compression_codec()).to_lowercase());
        json!({"rows": group.num_rows(), "uncompressed_size": group.total_byte_size(), "codec": codec})
    });
    let mut json = json!({
        "kind": "parquet",
        "created_by": footer.created_by(),
        "schema": columns(file.schema()),
        "min_record_key": entry(bloom::MIN_RECORD_KEY),
        "max_record_key": entry(bloom::MAX_RECORD_KEY),
        "bloom_filter": filter.map(|text| bloom_filter(text.as_bytes(), entry(bloom::TYPE_CODE_KEY))).transpose()?,
        "row_groups": row_groups.collect::<Value>(),
    });
    extend(&mut json, batches(file.read(None, None, BATCH_ROWS)?, max_records)?);
    Ok(json)
}

pub(super) fn hfile(bytes: &Bytes, max_records: usize) -> Result<Value> {
    let file = HFile::open(bytes)?;
    let text = |key: &str| file.info().get(key).and_then(|value| str::from_utf8(value).ok());
    let filter = file.meta_block(bytes, hfile::BLOOM_FILTER_BLOCK)?;
    let mut json = json!({
        "kind": "hfile",
        "codec": format!("{:?}", file.trailer().codec()).to_lowercase(),
        "index_levels": file.trailer().index_levels(),
        "min_record_key": text(hfile::MIN_KEY_INFO),
        "max_record_key": text(hfile::MAX_KEY_INFO),
        "bloom_filter": filter.map(|filter| bloom_filter(&filter, text(hfile::BLOOM_TYPE_INFO))).transpose()?,
    });
    extend(&mut json, cells(bytes, &file, text(hfile::SCHEMA_INFO), max_records)?);
    Ok(json)
}

fn cells(bytes: &Bytes, file: &HFile, avro: Option<&str>, max_records: usize) -> Result<Value> {
    let schema = avro.map(compile_foreign).transpose()?;
    let cells = file.all_cells(bytes)?;
    let mut records = Vec::new();
    for cell in &cells {
        let value = match &schema {
            Some(schema) if records.len() < max_records => decode_datum::<values::AnyAvro>(&cell.value, schema)?.0,
            Some(schema) => decode_datum::<serde::de::IgnoredAny>(&cell.value, schema).map(|_| Value::Null)?,
            None => values::bytes(&cell.value),
        };
        if records.len() < max_records {
            records.push(json!({"key": String::from_utf8_lossy(&cell.key), "value": value}));
        }
    }
    Ok(json!({"record_count": cells.len(), "records": records}))
}

fn batches(batches: impl Iterator<Item = Result<RecordBatch>>, max_records: usize) -> Result<Value> {
    let (mut count, mut records) = (0, Vec::new());
    for batch in batches {
        let batch = batch?;
        count += batch.num_rows();
        let shown = batch.num_rows().min(max_records - records.len());
        let rows = Json::new(&StructArray::from(batch.slice(0, shown))).map_err(Error::damaged)?;
        records.extend((0..shown).map(|row| json!(rows.at(row))));
    }
    Ok(json!({"record_count": count, "records": records}))
}

fn columns(schema: &Schema) -> Value {
    schema.fields().iter().map(|field| (field.name(), field.data_type().to_string())).collect()
}

fn bloom_filter(text: &[u8], type_code: Option<&str>) -> Result<Value> {
    let filter = BloomFilter::decode(text, type_code)?;
    Ok(json!({"type": type_code.unwrap_or("SIMPLE"), "bits": filter.bits(), "hashes": filter.hashes()}))
}
