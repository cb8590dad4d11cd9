//! Bare Avro datums as Arrow columns, with the types of [`super::schema`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_avro::codec::Tz;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SCHEMA_METADATA_KEY, SchemaStore};
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_avro::writer::{EncodedRows, Encoder, WriterBuilder};

use super::arrays::{batch_of, cast_exactly};
use super::schema::AvroType;
use crate::{Error, Result};

/// A batch ends early rather than hold more than this, in Avro or in the fixed widths of its columns.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// The places in `schema` of those of `columns` that it has, in the schema's order; all if there is no list.
pub(crate) fn projection(schema: &Schema, columns: Option<&[&str]>) -> Vec<usize> {
    let is_wanted =
        |index: &usize| columns.is_none_or(|columns| columns.contains(&schema.field(*index).name().as_str()));
    (0..schema.fields().len()).filter(is_wanted).collect()
}

/// The columns of `batch` that `schema` names, cast to its types.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let column = |(index, field): (usize, &Arc<Field>)| {
        let in_place = batch.schema_ref().fields().get(index).is_some_and(|found| found.name() == field.name());
        let index = if in_place { index } else { batch.schema_ref().index_of(field.name())? };
        cast_exactly(batch.column(index), field.data_type())
    };
    batch_of(schema, schema.fields().iter().enumerate().map(column).collect::<Result<_, _>>()?, batch.num_rows())
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::damaged(format!("bad Avro record: {error}"))
}

/// Gathers datums into batches.
pub struct DatumDecoder {
    decoder: Decoder,
    schema: SchemaRef,
    pending_bytes: usize,
}

impl DatumDecoder {
    pub fn new(avro: &str, columns: Option<&[&str]>, batch_rows: usize) -> Result<Self> {
        let record = AvroType::parse(avro)?;
        let whole = record.arrow_schema()?;
        let projection = projection(&whole, columns);
        let schema = Arc::new(whole.project(&projection).map_err(damaged)?);
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store.set(Fingerprint::Id(0), AvroSchema::new(record.plain_json().to_string())).map_err(damaged)?;
        let mut builder = ReaderBuilder::new()
            .with_writer_schema_store(store)
            .with_decoder_mode(DecoderMode::UnframedDatum)
            .with_batch_size(batch_rows.min(MAX_BATCH_BYTES / record.width().max(1)).max(1))
            .with_tz(Tz::Utc);
        if projection.len() < whole.fields().len() {
            builder = builder.with_projection(projection);
        }
        Ok(Self { decoder: builder.build_decoder().map_err(damaged)?, schema, pending_bytes: 0 })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn is_full(&self) -> bool {
        self.decoder.batch_is_full() || self.pending_bytes >= MAX_BATCH_BYTES
    }

    /// After an error the columns have unequal lengths, and the decoder must be dropped.
    pub fn push(&mut self, datum: &[u8]) -> Result<()> {
        self.pending_bytes += datum.len();
        match self.decoder.decode(datum).map_err(damaged)? {
            used if used == datum.len() => Ok(()),
            used => Err(damaged(format!("its fields take {used} of its {} bytes", datum.len()))),
        }
    }

    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        self.pending_bytes = 0;
        let batch = self.decoder.flush().map_err(damaged)?;
        batch.map(|batch| conform(&batch, &self.schema).map_err(damaged)).transpose()
    }
}

/// Turns batches into datums.
pub(crate) struct DatumEncoder {
    record: AvroType,
    schema: SchemaRef,
    /// Built from the first batch, whose enums have become dictionaries.
    encoder: Option<Encoder>,
}

impl DatumEncoder {
    pub(crate) fn new(avro: &str) -> Result<Self> {
        let record = AvroType::parse(avro)?;
        Ok(Self { schema: Arc::new(record.arrow_schema()?), record, encoder: None })
    }

    pub(crate) fn encode(&mut self, batch: &RecordBatch) -> Result<EncodedRows> {
        self.try_encode(batch).map_err(|error| Error::invalid(format!("rows do not fit the Avro schema: {error}")))
    }

    fn try_encode(&mut self, batch: &RecordBatch) -> Result<EncodedRows, ArrowError> {
        let batch = conform(batch, &self.schema)?;
        let kinds = self.record.fields().unwrap_or_default();
        let (fields, columns) = all_encodable(kinds, self.schema.fields(), batch.columns())?;
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            empty => {
                let metadata = [(SCHEMA_METADATA_KEY.to_owned(), self.record.plain_json().to_string())];
                let schema = Schema::clone(batch.schema_ref()).with_metadata(std::collections::HashMap::from(metadata));
                empty.insert(WriterBuilder::new(schema).build_encoder::<AvroBinaryFormat>()?)
            }
        };
        encoder.encode(&batch)?;
        Ok(encoder.flush())
    }
}

fn all_encodable(
    kinds: &[(String, AvroType)],
    fields: &[Arc<Field>],
    columns: &[ArrayRef],
) -> Result<(Vec<Arc<Field>>, Vec<ArrayRef>), ArrowError> {
    let convert = |(((_, kind), field), column): ((&(String, AvroType), &Arc<Field>), &ArrayRef)| {
        let column = encodable(kind, column)?;
        Ok((retyped(field, &column), column))
    };
    kinds.iter().zip(fields).zip(columns).map(convert).collect()
}

/// The library writes an enum only from a dictionary of its symbols. In a list or a map it takes the wrong items from
/// booleans that are a slice.
fn encodable(kind: &AvroType, column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    use arrow::array::{BooleanArray, ListArray, MapArray, StructArray};
    Ok(match (kind.without_null().0, column.data_type()) {
        (AvroType::Enum(symbols), _) => {
            let index = |text: &str| match symbols.iter().position(|symbol| symbol == text) {
                Some(index) => Ok(index as i32),
                None => Err(ArrowError::InvalidArgumentError(format!("{text:?} is not one of {symbols:?}"))),
            };
            let keys = column.as_string::<i32>().iter().map(|text| text.map(index).transpose());
            let keys = keys.collect::<Result<Int32Array, _>>()?;
            Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from_iter_values(symbols.iter())))?)
        }
        (AvroType::Record(kinds), DataType::Struct(fields)) => {
            let (fields, columns) = all_encodable(kinds, fields, column.as_struct().columns())?;
            Arc::new(StructArray::try_new_with_length(fields.into(), columns, column.nulls().cloned(), column.len())?)
        }
        (AvroType::Array(kind), _) => {
            let (field, offsets, values, nulls) = column.as_list::<i32>().clone().into_parts();
            let values = encodable(kind, &values)?;
            Arc::new(ListArray::try_new(retyped(&field, &values), offsets, values, nulls)?)
        }
        (AvroType::Map(kind), _) => {
            let (field, offsets, entries, nulls, sorted) = column.as_map().clone().into_parts();
            let values = encodable(kind, entries.column(1))?;
            let fields = vec![entries.fields()[0].clone(), retyped(&entries.fields()[1], &values)];
            let entries = StructArray::try_new(fields.into(), vec![entries.column(0).clone(), values], None)?;
            Arc::new(MapArray::try_new(retyped(&field, &entries), offsets, entries, nulls, sorted)?)
        }
        (_, DataType::Boolean) if column.offset() > 0 => Arc::new(BooleanArray::from_iter(column.as_boolean())),
        _ => column.clone(),
    })
}

fn retyped(field: &Arc<Field>, column: &dyn Array) -> Arc<Field> {
    match field.data_type() == column.data_type() {
        true => field.clone(),
        false => Arc::new(Field::clone(field).with_data_type(column.data_type().clone())),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, ListArray};
    use arrow::buffer::OffsetBuffer;

    use super::*;

    #[test]
    fn a_list_of_booleans_that_are_a_slice_keeps_its_items() {
        let list = r#"{"type": "array", "items": ["null", "boolean"]}"#;
        let avro = format!(r#"{{"type": "record", "name": "r", "fields": [{{"name": "flags", "type": {list}}}]}}"#);
        let mut decoder = DatumDecoder::new(&avro, None, 1).unwrap();
        let DataType::List(item) = decoder.schema().field(0).data_type().clone() else { panic!("it is a list") };
        let items = BooleanArray::from(vec![Some(true), Some(false), None, Some(true)]).slice(1, 3);
        let flags = ListArray::new(item, OffsetBuffer::from_lengths([3]), Arc::new(items), None);
        let rows = RecordBatch::try_new(decoder.schema().clone(), vec![Arc::new(flags)]).unwrap();
        decoder.push(DatumEncoder::new(&avro).unwrap().encode(&rows).unwrap().bytes()).unwrap();
        assert_eq!(decoder.flush().unwrap(), Some(rows));
    }
}
