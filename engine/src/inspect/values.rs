//! Stored values as JSON, for people to read.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Longer binary values, such as bloom filters, are cut short.
const MAX_BYTES_SHOWN: usize = 64;

pub(super) fn bytes(bytes: &[u8]) -> Value {
    match bytes.split_at_checked(MAX_BYTES_SHOWN) {
        Some((shown, [_, ..])) => format!("{}... ({} bytes)", shown.escape_ascii(), bytes.len()).into(),
        _ => bytes.escape_ascii().to_string().into(),
    }
}

/// An Avro value of any schema. Null fields are left out.
pub(super) struct AnyAvro(pub(super) Value);

impl<'de> Deserialize<'de> for AnyAvro {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyVisitor).map(Self)
    }
}

struct AnyVisitor;

impl<'de> Visitor<'de> for AnyVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an Avro value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_bytes<E>(self, value: &[u8]) -> Result<Value, E> {
        Ok(bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<AnyAvro>().transpose()).map(|item| Ok(item?.0)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, AnyAvro(value))) = entries.next_entry()? {
            if !value.is_null() {
                object.insert(key, value);
            }
        }
        Ok(object.into())
    }
}
