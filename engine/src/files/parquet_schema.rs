//! The Parquet schema of a table's files.
//!
//! It is the Parquet library's own choice but for decimals. The library stores short ones as integers, which Hudi's
//! Avro readers cannot take, so each becomes a fixed-length array of the width that the Avro schema declares.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::error::{Error, Result};
use crate::format::arrays::with_leaves;
use crate::format::schema::{AvroType, FILE_NAME, PARTITION_PATH};

const DECIMAL128_BYTES: u32 = 16;

pub(crate) struct ParquetLayout {
    pub schema: SchemaDescriptor,
    /// What to hand the library. It cuts a decimal to the width of its precision, so here each has the greatest
    /// precision of its width; and the constant meta columns are dictionaries, which cost it almost nothing.
    pub input: SchemaRef,
}

impl ParquetLayout {
    pub fn new(stored: &Schema, avro: &str) -> Result<Self> {
        let mut schema =
            ArrowSchemaConverter::new().schema_root("record").convert(stored).map_err(Error::unsupported)?;
        let mut fields = stored.fields().to_vec();
        if schema.columns().iter().any(|column| column.type_precision() > 0) {
            let mut widths = Vec::new();
            decimal_widths(&AvroType::parse(avro)?, &mut widths);
            let root = with_fixed_decimals(&schema.root_schema_ptr(), &mut widths.iter().copied());
            schema = SchemaDescriptor::new(root.map_err(Error::unsupported)?);
            let mut widths = widths.into_iter();
            fields = fields.iter().map(|field| with_full_precision(field, &mut widths)).collect();
        }
        for field in fields.iter_mut().filter(|field| [PARTITION_PATH, FILE_NAME].contains(&field.name().as_str())) {
            *field = Arc::new(Field::new_dictionary(field.name(), DataType::Int8, DataType::Utf8, true));
        }
        Ok(Self { schema, input: Arc::new(Schema::new(fields)) })
    }
}

fn greatest_precision(width: u32) -> u8 {
    (1u128 << (8 * width - 1)).ilog10() as u8
}

/// The width of each decimal, depth first. One too long for 128 bits has none, and stays as the library makes it.
fn decimal_widths(avro: &AvroType, widths: &mut Vec<Option<u32>>) {
    match avro {
        AvroType::Leaf(DataType::Decimal128(precision, _), plain) => {
            let declared = plain["size"].as_u64().map_or(1, |size| size.min(DECIMAL128_BYTES.into()) as u32);
            widths.push((declared..=DECIMAL128_BYTES).find(|&width| greatest_precision(width) >= *precision));
        }
        AvroType::Leaf(DataType::Decimal256(..), _) => widths.push(None),
        AvroType::Leaf(..) | AvroType::Enum(_) => {}
        AvroType::Array(child) | AvroType::Map(child) => decimal_widths(child, widths),
        AvroType::Record(fields) => fields.iter().for_each(|(_, field)| decimal_widths(field, widths)),
        AvroType::Union(branches) => branches.iter().for_each(|branch| decimal_widths(branch, widths)),
    }
}

fn with_fixed_decimals(
    node: &TypePtr,
    widths: &mut impl Iterator<Item = Option<u32>>,
) -> Result<TypePtr, ParquetError> {
    match node.as_ref() {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| with_fixed_decimals(field, widths)).collect::<Result<_, _>>()?;
            Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
        }
        &Type::PrimitiveType { ref basic_info, precision, scale, .. } => {
            let Some(width) = (precision > 0).then(|| widths.next()).flatten().flatten() else {
                return Ok(node.clone());
            };
            let fixed = Type::primitive_type_builder(basic_info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_repetition(basic_info.repetition())
                .with_logical_type(basic_info.logical_type_ref().cloned())
                .with_length(width as i32)
                .with_precision(precision)
                .with_scale(scale);
            fixed.build().map(Arc::new)
        }
    }
}

fn with_full_precision(field: &FieldRef, widths: &mut impl Iterator<Item = Option<u32>>) -> FieldRef {
    with_leaves(field, &mut |leaf| {
        let (DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) = leaf else { return None };
        Some(DataType::Decimal128(greatest_precision(widths.next()??), *scale))
    })
}
