//! Delete blocks.

use std::sync::LazyLock;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use serde::{Deserialize, Serialize};
use serde_avro_fast::Schema;

use super::{Block, BlockKind, Header};
use crate::format::avro::{self, array, int, nullable, record, string};
use crate::format::cursor::{Cursor, put_sized};
use crate::format::wrapper::{self, DECIMAL_SCALE, Wrapper};
use crate::{Error, Result};

const AVRO_VERSION: i32 = 3;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut branches = wrapper::branches();
    let mut elements = wrapper::references(&branches);
    elements.push(wrapper::branch("LocalDate", int()));
    branches.push(record("ArrayWrapper", [("wrappedValues", nullable(array(elements.into())))]));
    let fields = [("key", nullable(string())), ("partition", nullable(string())), ("ordering", branches.into())];
    avro::compile(&array(record("Delete", fields)))
});

#[derive(Serialize, Deserialize)]
struct Delete<'a> {
    key: Option<&'a str>,
    partition: Option<&'a str>,
    #[serde(borrow)]
    ordering: Option<Wrapper<'a>>,
}

/// The value of the ordering field that a delete carries.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum OrderingValue {
    /// None: the delete always wins. Hudi spells this as the int 0, so `Int(0)` reads back as `Plain`.
    #[default]
    Plain,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
    String(String),
    /// Days since 1970.
    Date(i32),
    /// Unscaled, at [`OrderingValue::DECIMAL_SCALE`].
    Decimal(i128),
    TimeMicros(i64),
    TimestampMicros(i64),
    /// One value for each of several ordering fields, from table version 9 on.
    Array(Vec<OrderingValue>),
}

impl OrderingValue {
    /// The scale of [`OrderingValue::Decimal`].
    pub const DECIMAL_SCALE: i8 = DECIMAL_SCALE;

    /// The values of an ordering column. A null is `Plain`; a timestamp is the `Long` that its column stores.
    pub fn of_column(column: &dyn Array) -> Result<Vec<Self>> {
        fn each<T>(
            values: impl IntoIterator<Item = Option<T>>,
            wrap: impl Fn(T) -> OrderingValue,
        ) -> Vec<OrderingValue> {
            values.into_iter().map(|value| value.map_or(OrderingValue::Plain, &wrap)).collect()
        }
        let stored_as = |plain| Self::of_column(&arrow::compute::cast(column, &plain).map_err(Error::invalid)?);
        Ok(match column.data_type() {
            DataType::Boolean => each(column.as_boolean(), Self::Boolean),
            DataType::Int32 => each(column.as_primitive::<Int32Type>(), Self::Int),
            DataType::Int64 => each(column.as_primitive::<Int64Type>(), Self::Long),
            DataType::Float32 => each(column.as_primitive::<Float32Type>(), Self::Float),
            DataType::Float64 => each(column.as_primitive::<Float64Type>(), Self::Double),
            DataType::Date32 => each(column.as_primitive::<Date32Type>(), Self::Date),
            DataType::Utf8 => each(column.as_string::<i32>(), |text| Self::String(text.to_owned())),
            DataType::Binary => each(column.as_binary::<i32>(), |bytes| Self::Bytes(bytes.to_vec())),
            DataType::FixedSizeBinary(_) => stored_as(DataType::Binary)?,
            DataType::Time32(_) => stored_as(DataType::Int32)?,
            DataType::Time64(_) | DataType::Timestamp(..) => stored_as(DataType::Int64)?,
            DataType::Decimal128(_, scale) => {
                let decimal = |unscaled| {
                    let fitted = wrapper::rescale(unscaled, *scale, DECIMAL_SCALE);
                    let problem = "a delete's ordering value must fit a decimal with 15 digits after the point";
                    fitted.map(Self::Decimal).ok_or_else(|| Error::invalid(problem))
                };
                let values = column.as_primitive::<Decimal128Type>().iter();
                values.map(|value| value.map_or(Ok(Self::Plain), decimal)).collect::<Result<_>>()?
            }
            other => return Err(Error::unsupported(format!("an ordering field of type {other}"))),
        })
    }

    fn wrap(&self) -> Wrapper<'_> {
        match *self {
            Self::Plain => Wrapper::Int { value: 0 },
            Self::Boolean(value) => Wrapper::Boolean { value },
            Self::Int(value) => Wrapper::Int { value },
            Self::Long(value) => Wrapper::Long { value },
            Self::Float(value) => Wrapper::Float { value },
            Self::Double(value) => Wrapper::Double { value },
            Self::Bytes(ref value) => Wrapper::Bytes { value: value.clone().into() },
            Self::String(ref value) => Wrapper::String { value },
            Self::Date(value) => Wrapper::Date { value },
            Self::Decimal(value) => Wrapper::Decimal { value: wrapper::unscaled_to_bytes(value).into() },
            Self::TimeMicros(value) => Wrapper::TimeMicros { value },
            Self::TimestampMicros(value) => Wrapper::TimestampMicros { value },
            Self::Array(ref values) => {
                let element = |value| (value != &Self::Plain).then(|| Self::wrap(value));
                Wrapper::Array { values: Some(values.iter().map(element).collect()) }
            }
        }
    }

    fn from_wrapper(wrapper: Option<Wrapper<'_>>) -> Result<Self> {
        Ok(match wrapper {
            None | Some(Wrapper::Array { values: None }) => Self::Plain,
            Some(Wrapper::Boolean { value }) => Self::Boolean(value),
            Some(Wrapper::Int { value }) => Self::Int(value),
            Some(Wrapper::Long { value }) => Self::Long(value),
            Some(Wrapper::Float { value }) => Self::Float(value),
            Some(Wrapper::Double { value }) => Self::Double(value),
            Some(Wrapper::Bytes { value }) => Self::Bytes(value.to_vec()),
            Some(Wrapper::String { value }) => Self::String(value.to_owned()),
            Some(Wrapper::Date { value } | Wrapper::LocalDate { value }) => Self::Date(value),
            Some(Wrapper::Decimal { value }) => Self::Decimal(wrapper::unscaled_from_bytes(&value)?),
            Some(Wrapper::TimeMicros { value }) => Self::TimeMicros(value),
            Some(Wrapper::TimestampMicros { value }) => Self::TimestampMicros(value),
            Some(Wrapper::Array { values: Some(values) }) => {
                Self::Array(values.into_iter().map(Self::from_wrapper).collect::<Result<_>>()?)
            }
        })
    }
}

/// The content of a delete block, as columns of one length.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletes {
    /// Record keys, without nulls.
    pub keys: StringArray,
    /// Partition paths, which may be null.
    pub partitions: StringArray,
    /// Ordering values.
    pub ordering: Vec<OrderingValue>,
}

impl Deletes {
    /// Deletes within one partition.
    pub fn new(keys: StringArray, partition: &str, ordering: Vec<OrderingValue>) -> Self {
        Self { partitions: StringArray::new_repeated(partition, keys.len()), keys, ordering }
    }

    /// The block that holds these deletes.
    pub fn to_block(&self, header: Header) -> Result<Block> {
        if self.keys.len() != self.partitions.len()
            || self.keys.len() != self.ordering.len()
            || self.keys.null_count() > 0
        {
            return Err(Error::invalid("each delete needs a key, a partition and an ordering value"));
        }
        let rows = self.keys.iter().zip(&self.partitions).zip(&self.ordering);
        let deletes: Vec<_> = rows
            .map(|((key, partition), ordering)| Delete { key, partition, ordering: Some(ordering.wrap()) })
            .collect();
        let mut datum = Vec::new();
        avro::encode_datum(&deletes, &SCHEMA, &mut datum)?;
        let mut content = AVRO_VERSION.to_be_bytes().to_vec();
        put_sized(&mut content, &datum)?;
        Ok(Block { kind: BlockKind::Delete, header, content: content.into() })
    }
}

impl Block {
    /// Decodes a delete block.
    pub fn deletes(&self) -> Result<Deletes> {
        if self.kind != BlockKind::Delete {
            return Err(Error::damaged(format!("expected a delete block, found {:?}", self.kind)));
        }
        let mut cursor = Cursor::new(&self.content);
        match cursor.i32("the delete block's version")? {
            AVRO_VERSION => {}
            1 | 2 => {
                return Err(Error::unsupported("Kryo deletes, from Hudi 0.13 or older; compact the table with Hudi"));
            }
            other => return Err(Error::damaged(format!("unknown delete block version {other}"))),
        }
        let deletes: Vec<Delete<'_>> = avro::decode_datum(cursor.sized("the list of deletes")?, &SCHEMA)?;
        if deletes.iter().any(|delete| delete.key.is_none()) {
            return Err(Error::damaged("a delete has no record key"));
        }
        let keys = deletes.iter().map(|delete| delete.key).collect();
        let partitions = deletes.iter().map(|delete| delete.partition).collect();
        let ordering = deletes.into_iter().map(|delete| match delete.ordering {
            Some(Wrapper::Int { value: 0 }) => Ok(OrderingValue::Plain),
            other => OrderingValue::from_wrapper(other),
        });
        Ok(Deletes { keys, partitions, ordering: ordering.collect::<Result<_>>()? })
    }
}
