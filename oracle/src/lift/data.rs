//! Base files and logs, decoded into the model's rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use drawstring::format::log::{self, BlockDecoder, BlockKind, Deletes, OrderingValue};
use drawstring::format::parquet_file::ParquetFile;
use drawstring::format::schema::{COMMIT_TIME, IS_DELETED, OPERATION, RECORD_KEY, operation};
use drawstring::{ErrorKind, Result};
use drawstring_model::keys::key_part;
use drawstring_model::merge::Version;
use drawstring_model::stored::{Block, Content, Kind, Name};
use drawstring_model::{Row, RowId, Time, Value};

use super::settings::{BINLOG_POSITION, Settings};
use super::time_of;
use crate::{damaged, unsupported};

const BATCH_ROWS: usize = 8192;

pub(crate) struct DataDecoder {
    key_fields: Vec<String>,
    ordering_fields: Vec<String>,
    payload_column: Option<String>,
    fillable_columns: Vec<String>,
    /// What stands for a gap in those.
    gap: Value,
    delete_marker: Option<(String, String)>,
    /// The top-level columns to decode; `None` for all.
    columns: Option<Vec<String>>,
    blocks: BlockDecoder,
}

impl DataDecoder {
    /// With `decodes_all`, damage shows even in columns that the model ignores.
    pub fn new(
        settings: &Settings,
        payload_column: Option<&str>,
        fillable_columns: &[String],
        decodes_all: bool,
    ) -> Self {
        let fields =
            settings.key_fields.iter().chain(&settings.ordering_fields).chain(fillable_columns).map(String::as_str);
        let marked = settings.delete_marker.as_ref().map(|(column, _)| column.as_str());
        let roots = fields.chain(payload_column).chain(marked).filter_map(|field| field.split('.').next());
        let wanted: Vec<&str> = roots.chain([COMMIT_TIME, RECORD_KEY, IS_DELETED, OPERATION]).collect();
        let columns = (!decodes_all).then_some(wanted);
        Self {
            key_fields: settings.key_fields.clone(),
            ordering_fields: settings.ordering_fields.clone(),
            payload_column: payload_column.map(str::to_owned),
            fillable_columns: fillable_columns.to_vec(),
            gap: settings.unavailable.as_deref().map_or(Value::Null, Value::from),
            delete_marker: settings.delete_marker.clone(),
            blocks: BlockDecoder::new(columns.as_deref(), BATCH_ROWS),
            columns: columns.map(|columns| columns.into_iter().map(str::to_owned).collect()),
        }
    }

    /// A format that we do not implement stays unread.
    pub fn decode(&mut self, name: &Name, bytes: Bytes) -> Content {
        let content = match name.kind {
            Kind::Base if name.path.to_string().ends_with(".parquet") => self.base(name, bytes).map(Content::Rows),
            Kind::Base => Ok(Content::Unread),
            Kind::Log { .. } | Kind::Changes => self.log(name, bytes).map(Content::Blocks),
        };
        content.unwrap_or_else(|error| match error.kind() {
            ErrorKind::Unsupported => Content::Unread,
            _ => Content::Unreadable(error.to_string()),
        })
    }

    fn base(&self, name: &Name, bytes: Bytes) -> Result<Vec<Row>> {
        let columns: Option<Vec<&str>> = self.columns.as_ref().map(|all| all.iter().map(String::as_str).collect());
        let mut rows = Vec::new();
        for batch in ParquetFile::open(bytes)?.read(columns.as_deref(), None, BATCH_ROWS)? {
            rows.extend(self.rows(&batch?, name, name.time)?);
        }
        Ok(rows)
    }

    fn log(&mut self, name: &Name, bytes: Bytes) -> Result<Vec<Block>> {
        let lift = |entry: log::Entry| match entry.block {
            Ok(block) => self.block(name, &block).map_err(|e| e.context(format!("block at offset {}", entry.offset))),
            Err(_) => Ok(Block::Torn { offset: entry.offset as u64 }),
        };
        log::scan(bytes).map(lift).collect()
    }

    fn block(&mut self, name: &Name, block: &log::Block) -> Result<Block> {
        let time = |text: &Option<String>| text.as_deref().and_then(time_of).ok_or(damaged("it has no instant"));
        let instant = time(&block.header.instant_time)?;
        let mut records = Vec::new();
        match block.kind {
            BlockKind::Command => return Ok(Block::Rollback { target: time(&block.header.target_instant_time)? }),
            BlockKind::Cdc => drop(block.records(None, BATCH_ROWS)?.collect::<Result<Vec<_>>>()?),
            BlockKind::Delete => {
                let Deletes { keys, ordering, .. } = block.deletes()?;
                for (key, ordering) in keys.iter().flatten().zip(&ordering) {
                    let ordering = (*ordering != OrderingValue::Plain).then(|| self.rank(ordering));
                    records.push((RowId::new(name.group.partition.clone(), key), Version::Tombstone(ordering)));
                }
            }
            BlockKind::Avro | BlockKind::Parquet | BlockKind::HFile => {
                for batch in self.blocks.decode(block)? {
                    let marked = marked_as_deleted(&batch, self.delete_marker.as_ref());
                    for (row, is_deleted) in self.rows(&batch, name, instant)?.into_iter().zip(marked) {
                        let id = row.id.clone();
                        records.push((
                            id,
                            if is_deleted { Version::Tombstone(Some(row.ordering)) } else { Version::Live(row) },
                        ));
                    }
                }
            }
        }
        let supersedes = block.header.compacted_block_times.iter().filter_map(|time| time_of(time)).collect();
        Ok(Block::Records { instant, supersedes, records })
    }

    /// Without meta fields, the key comes from the key fields and the commit time is `instant`.
    fn rows(&self, batch: &RecordBatch, name: &Name, instant: Time) -> Result<Vec<Row>> {
        let column = |path: &str| values(find(batch, path), batch.num_rows());
        let (keys, times) = (column(RECORD_KEY)?, column(COMMIT_TIME)?);
        // Spark's bulk insert leaves meta columns empty, where other writes leave them null.
        let is_unfilled = |key: &Value| matches!(key, Value::Text(text) if text.is_empty()) || *key == Value::Null;
        let is_virtual = keys.iter().any(is_unfilled);
        let parts = self.key_fields.iter().filter(|_| is_virtual).map(|f| column(f)).collect::<Result<Vec<_>>>()?;
        let payloads = column(self.payload_column.as_deref().unwrap_or_default())?;
        let orderings = self.orderings(batch)?;
        let fillable = self.fillable_columns.iter().map(|name| column(name)).collect::<Result<Vec<_>>>()?;
        let unless_gap = |value: &Value| if *value == self.gap { Value::Null } else { value.clone() };
        let virtual_key = |index: usize| match parts.as_slice() {
            [] => Err(damaged("a row has no record key")),
            [only] => Ok(only[index].to_string()),
            _ => {
                let named = self.key_fields.iter().zip(&parts).map(|(field, part)| key_part(field, &part[index]));
                Ok(named.collect::<Vec<_>>().join(","))
            }
        };
        let row = |(index, ((key, ordering), payload))| {
            let key = if is_unfilled(&key) { virtual_key(index)?.into() } else { key };
            let written = if let Value::Text(time) = &times[index] { time_of(time) } else { None };
            let id = RowId { partition: name.group.partition.clone(), key };
            let fillable = fillable.iter().map(|column: &Vec<Value>| unless_gap(&column[index])).collect();
            Ok(Row { id, ordering, payload, fillable, written: written.unwrap_or(instant) })
        };
        keys.into_iter().zip(orderings).zip(payloads).enumerate().map(row).collect()
    }

    fn rank(&self, ordering: &OrderingValue) -> Value {
        match ordering {
            OrderingValue::String(text) if self.ordering_fields == [BINLOG_POSITION] => {
                let numbers = text.split('.').map(|number| OrderingValue::Long(number.parse().unwrap_or(0)));
                comparable(&OrderingValue::Array(numbers.collect()))
            }
            _ => comparable(ordering),
        }
    }

    fn orderings(&self, batch: &RecordBatch) -> Result<Vec<Value>> {
        let of_field = |field: &String| match find(batch, field) {
            Some(column) => OrderingValue::of_column(column).map_err(|error| unsupported(error.to_string())),
            None => Ok(vec![OrderingValue::Plain; batch.num_rows()]),
        };
        let fields = self.ordering_fields.iter().map(of_field).collect::<Result<Vec<_>>>()?;
        let of_row = |index: usize| match fields.as_slice() {
            [] => Value::Null,
            [only] => self.rank(&only[index]),
            _ => comparable(&OrderingValue::Array(fields.iter().map(|field| field[index].clone()).collect())),
        };
        Ok((0..batch.num_rows()).map(of_row).collect())
    }
}

/// The column at a dotted path.
pub(crate) fn find<'a>(batch: &'a RecordBatch, path: &str) -> Option<&'a ArrayRef> {
    let mut parts = path.split('.');
    let root = batch.column_by_name(parts.next()?)?;
    parts.try_fold(root, |column, part| column.as_struct_opt()?.column_by_name(part))
}

/// Integers stay integers, and all else becomes text.
pub(crate) fn values(column: Option<&ArrayRef>, rows: usize) -> Result<Vec<Value>> {
    let Some(column) = column else { return Ok(vec![Value::Null; rows]) };
    if let Some(texts) = column.as_string_opt::<i32>() {
        return Ok(texts.iter().map(|text| text.map_or(Value::Null, Value::from)).collect());
    }
    if column.data_type().is_integer() || matches!(column.data_type(), DataType::Timestamp(..)) {
        let numbers = arrow::compute::cast(column, &DataType::Int64).map_err(unsupported)?;
        return Ok(numbers.as_primitive::<Int64Type>().iter().map(|n| n.map_or(Value::Null, Value::Int)).collect());
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new()).map_err(unsupported)?;
    let text = |index| formatter.value(index).try_to_string().map_err(damaged);
    (0..rows).map(|index| if column.is_null(index) { Ok(Value::Null) } else { Ok(text(index)?.into()) }).collect()
}

/// For each row, whether it stands for a delete. `own_marker` is the table's column and value for that.
pub(crate) fn marked_as_deleted(rows: &RecordBatch, own_marker: Option<&(String, String)>) -> Vec<bool> {
    let flags = rows.column_by_name(IS_DELETED).and_then(|column| column.as_boolean_opt());
    let own = own_marker.map(|(column, mark)| (column.as_str(), mark.as_str()));
    let marks = own.into_iter().chain([(OPERATION, operation::DELETE), (OPERATION, operation::BEFORE)]);
    let marks: Vec<_> =
        marks.filter_map(|(column, mark)| Some((rows.column_by_name(column)?.as_string_opt::<i32>()?, mark))).collect();
    let is_marked = |row| {
        flags.is_some_and(|column| column.is_valid(row) && column.value(row))
            || marks.iter().any(|(column, mark)| column.is_valid(row) && column.value(row) == *mark)
    };
    (0..rows.num_rows()).map(is_marked).collect()
}

/// The model's ordering values for those of a column.
pub fn ordering_values(column: &ArrayRef) -> Result<Vec<Value>> {
    Ok(OrderingValue::of_column(column).map_err(unsupported)?.iter().map(comparable).collect())
}

/// A value that sorts as `ordering` does among those of its type.
fn comparable(ordering: &OrderingValue) -> Value {
    let sortable = |number: i128| format!("{:032x}", number.cast_unsigned() ^ (1 << 127));
    match ordering {
        OrderingValue::Plain => Value::Null,
        OrderingValue::Boolean(value) => i64::from(*value).into(),
        OrderingValue::Int(value) | OrderingValue::Date(value) => i64::from(*value).into(),
        OrderingValue::Long(value) | OrderingValue::TimeMicros(value) | OrderingValue::TimestampMicros(value) => {
            (*value).into()
        }
        OrderingValue::Float(value) => comparable(&OrderingValue::Double((*value).into())),
        OrderingValue::Double(value) => {
            let bits = value.to_bits().cast_signed();
            (if bits < 0 { bits ^ i64::MAX } else { bits }).into()
        }
        OrderingValue::String(text) => text.as_str().into(),
        OrderingValue::Bytes(bytes) => bytes.iter().copied().map(char::from).collect::<String>().into(),
        OrderingValue::Decimal(unscaled) => sortable(*unscaled).into(),
        OrderingValue::Array(parts) => {
            let part = |part| match comparable(part) {
                Value::Null => "\0".to_owned(),
                Value::Int(number) => sortable(number.into()) + "\0",
                Value::Text(text) => format!("{text}\0"),
            };
            parts.iter().map(part).collect::<String>().into()
        }
    }
}
