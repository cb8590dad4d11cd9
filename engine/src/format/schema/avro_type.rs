//! An Avro schema as a tree, within limits that keep decoding in proportion to the input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use serde_json::{Map, Value, json};

use super::{list_type, map_type, parse_json};
use crate::{Error, Result};

/// Records, arrays and maps nest at most this deep.
pub(crate) const MAX_DEPTH: usize = 24;
/// A null takes one byte in Avro and its type's full width in Arrow. This bounds the width of a `fixed`, and of an
/// element of an array or a map.
const MAX_WIDTH: usize = 16 << 10;

/// A type with its references to named types expanded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AvroType {
    /// A type without children: its Arrow type and its plainest Avro spelling.
    Leaf(DataType, Value),
    Enum(Arc<[String]>),
    Array(Arc<AvroType>),
    Map(Arc<AvroType>),
    Record(Arc<[(String, AvroType)]>),
    Union(Arc<[AvroType]>),
}

impl AvroType {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        // A few references can double the tree at each level, so its size is tied to the text's.
        let mut parser = Parser { named: BTreeMap::new(), nodes_left: 1024 + text.len() / 4 };
        parser.parse(&parse_json(text)?, "", 0)
    }

    pub(crate) fn fields(&self) -> Result<&[(String, AvroType)]> {
        match self {
            Self::Record(fields) => Ok(fields),
            _ => Err(Error::damaged("the Avro schema is not a record")),
        }
    }

    pub(crate) fn arrow_schema(&self) -> Result<Schema> {
        arrow_fields(self.fields()?).map(Schema::new)
    }

    /// The type inside a union with null, and whether there was one.
    pub(crate) fn without_null(&self) -> (&Self, bool) {
        match self {
            Self::Union(branches) => match &branches[..] {
                [Self::Leaf(DataType::Null, _), other] | [other, Self::Leaf(DataType::Null, _)] => (other, true),
                _ => (self, false),
            },
            _ => (self, matches!(self, Self::Leaf(DataType::Null, _))),
        }
    }

    fn arrow_type(&self) -> Result<(DataType, bool)> {
        let (kind, nullable) = self.without_null();
        let data_type = match kind {
            Self::Leaf(data_type, _) => data_type.clone(),
            Self::Enum(_) => DataType::Utf8,
            Self::Array(items) => items.arrow_type().map(|(items, nullable)| list_type(items, nullable))?,
            Self::Map(values) => values.arrow_type().map(|(values, nullable)| map_type(values, nullable))?,
            Self::Record(fields) => DataType::Struct(arrow_fields(fields)?),
            Self::Union(_) => return Err(Error::unsupported("an Avro union other than of one type with null")),
        };
        Ok((data_type, nullable))
    }

    /// A schema with the same encoding and nothing else: no references, defaults or unknown attributes.
    pub(crate) fn plain_json(&self) -> Value {
        self.plain(&mut 0)
    }

    fn plain(&self, names: &mut usize) -> Value {
        *names += 1;
        let name = format!("t{names}");
        match self {
            Self::Leaf(_, plain) if plain["type"] == "fixed" => {
                let mut plain = plain.clone();
                plain["name"] = name.into();
                plain
            }
            Self::Leaf(_, plain) => plain.clone(),
            Self::Enum(symbols) => json!({"type": "enum", "name": name, "symbols": symbols[..]}),
            Self::Array(items) => object([("type", "array".into()), ("items", items.plain(names))]),
            Self::Map(values) => object([("type", "map".into()), ("values", values.plain(names))]),
            Self::Record(fields) => {
                let field =
                    |(name, kind): &(String, Self)| object([("name", name[..].into()), ("type", kind.plain(names))]);
                object([
                    ("type", "record".into()),
                    ("name", name.into()),
                    ("fields", fields.iter().map(field).collect()),
                ])
            }
            Self::Union(branches) => branches.iter().map(|branch| branch.plain(names)).collect(),
        }
    }

    /// An upper estimate of the bytes that one value takes in Arrow, apart from text and elements.
    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Leaf(DataType::FixedSizeBinary(size), _) => *size as usize,
            Self::Leaf(data_type, _) => data_type.primitive_width().unwrap_or(4),
            Self::Enum(_) | Self::Array(_) | Self::Map(_) => 4,
            Self::Record(fields) => fields.iter().map(|(_, kind)| kind.width()).sum(),
            Self::Union(branches) => branches.iter().map(Self::width).max().unwrap_or(0),
        }
    }

    /// Whether a value takes no bytes in Avro, so that a count alone could stand for billions of them.
    fn is_weightless(&self) -> bool {
        match self {
            Self::Leaf(data_type, _) => *data_type == DataType::Null,
            Self::Record(fields) => fields.iter().all(|(_, kind)| kind.is_weightless()),
            _ => false,
        }
    }
}

/// Unlike `json!`, this moves its values.
fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    entries.into_iter().collect()
}

fn arrow_fields(fields: &[(String, AvroType)]) -> Result<Fields> {
    let field = |(name, kind): &(String, AvroType)| match kind.arrow_type() {
        Ok((data_type, nullable)) => Ok(Field::new(name, data_type, nullable)),
        Err(error) => Err(error.context(format!("column {name}"))),
    };
    fields.iter().map(field).collect()
}

struct Parser {
    /// Finished named types. One that refers to itself is not here yet, and so is refused.
    named: BTreeMap<String, AvroType>,
    nodes_left: usize,
}

fn bad(problem: impl std::fmt::Display) -> Error {
    Error::damaged(format!("bad Avro schema: {problem}"))
}

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str, depth: usize) -> Result<AvroType> {
        self.spend(1, depth)?;
        match json {
            Value::String(name) => self.by_name(name, namespace, depth),
            Value::Array(branches) if branches.iter().any(Value::is_array) => Err(bad("a union holds a union")),
            Value::Array(branches) => branches
                .iter()
                .map(|branch| self.parse(branch, namespace, depth))
                .collect::<Result<_>>()
                .map(AvroType::Union),
            Value::Object(object) => self.complex(object, namespace, depth),
            _ => Err(bad(format!("{json} is not a type"))),
        }
    }

    fn spend(&mut self, nodes: usize, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::unsupported(format!("a schema nested more than {MAX_DEPTH} deep")));
        }
        let left = self.nodes_left.checked_sub(nodes);
        self.nodes_left = left.ok_or_else(|| Error::unsupported("a schema whose named types expand too far"))?;
        Ok(())
    }

    /// Charges for a copy of a named type.
    fn spend_on(&mut self, kind: &AvroType, depth: usize) -> Result<()> {
        self.spend(1, depth)?;
        match kind {
            AvroType::Leaf(..) => Ok(()),
            AvroType::Enum(symbols) => self.spend(symbols.len() / 16, depth),
            AvroType::Array(child) | AvroType::Map(child) => self.spend_on(child, depth + 1),
            AvroType::Record(fields) => fields.iter().try_for_each(|(_, kind)| self.spend_on(kind, depth + 1)),
            AvroType::Union(branches) => branches.iter().try_for_each(|branch| self.spend_on(branch, depth)),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str, depth: usize) -> Result<AvroType> {
        let data_type = match name {
            "null" => DataType::Null,
            "boolean" => DataType::Boolean,
            "int" => DataType::Int32,
            "long" => DataType::Int64,
            "float" => DataType::Float32,
            "double" => DataType::Float64,
            "bytes" => DataType::Binary,
            "string" => DataType::Utf8,
            _ => {
                let found = self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(name)).cloned();
                let found = found.ok_or_else(|| bad(format!("the type {name:?} is unknown or contains itself")))?;
                self.spend_on(&found, depth)?;
                return Ok(found);
            }
        };
        Ok(AvroType::Leaf(data_type, name.into()))
    }

    fn complex(&mut self, object: &Map<String, Value>, namespace: &str, depth: usize) -> Result<AvroType> {
        let member = |key: &str| object.get(key).ok_or_else(|| bad(format!("a type has no {key:?}")));
        let kind = member("type")?.as_str().ok_or_else(|| bad("a type's \"type\" is not a name"))?;
        match kind {
            "array" => self.element(member("items")?, namespace, depth).and_then(|items| match items.is_weightless() {
                true => Err(Error::unsupported("an Avro array whose elements take no bytes")),
                false => Ok(AvroType::Array(items)),
            }),
            "map" => self.element(member("values")?, namespace, depth).map(AvroType::Map),
            "record" | "enum" | "fixed" => {
                let name = member("name")?.as_str().ok_or_else(|| bad("a type's name is not text"))?;
                let name = full_name(name, object.get("namespace").and_then(Value::as_str).unwrap_or(namespace));
                let defined = match kind {
                    "record" => {
                        self.record(member("fields")?, name.rsplit_once('.').map_or("", |(space, _)| space), depth)?
                    }
                    "enum" => AvroType::Enum(serde::Deserialize::deserialize(member("symbols")?).map_err(bad)?),
                    _ => fixed(object)?,
                };
                self.named.insert(name, defined.clone());
                Ok(defined)
            }
            _ => match logical(kind, object)? {
                Some(logical) => Ok(logical),
                None => self.by_name(kind, namespace, depth),
            },
        }
    }

    fn element(&mut self, json: &Value, namespace: &str, depth: usize) -> Result<Arc<AvroType>> {
        let element = self.parse(json, namespace, depth + 1)?;
        if element.width() > MAX_WIDTH {
            return Err(Error::unsupported(format!("an array or map whose elements are over {MAX_WIDTH} bytes wide")));
        }
        Ok(Arc::new(element))
    }

    fn record(&mut self, fields: &Value, namespace: &str, depth: usize) -> Result<AvroType> {
        let mut seen = BTreeSet::new();
        let mut parsed = Vec::new();
        for field in fields.as_array().ok_or_else(|| bad("a record's fields are not a list"))? {
            let name = field["name"].as_str().ok_or_else(|| bad("a field has no name"))?;
            if !seen.insert(name) {
                return Err(bad(format!("two fields are named {name:?}")));
            }
            parsed.push((name.to_owned(), self.parse(&field["type"], namespace, depth + 1)?));
        }
        Ok(AvroType::Record(parsed.into()))
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn fixed(object: &Map<String, Value>) -> Result<AvroType> {
    let size = object.get("size").and_then(Value::as_u64).filter(|size| (1..=MAX_WIDTH as u64).contains(size));
    let size = size.ok_or_else(|| bad(format!("a fixed's size must be from 1 to {MAX_WIDTH}")))?;
    let plain = json!({"type": "fixed", "size": size});
    match object.get("logicalType").and_then(Value::as_str) {
        Some("decimal") => decimal(object, plain),
        _ => Ok(AvroType::Leaf(DataType::FixedSizeBinary(size as i32), plain)),
    }
}

fn decimal(object: &Map<String, Value>, mut plain: Value) -> Result<AvroType> {
    let precision = object.get("precision").and_then(Value::as_u64).unwrap_or(0);
    let scale = object.get("scale").map_or(Some(0), Value::as_u64).unwrap_or(u64::MAX);
    let data_type = match precision {
        _ if scale > precision => return Err(bad("a decimal's scale is not between 0 and its precision")),
        1..=38 => DataType::Decimal128(precision as u8, scale as i8),
        39..=76 => DataType::Decimal256(precision as u8, scale as i8),
        _ => return Err(Error::unsupported(format!("a decimal of {precision} digits"))),
    };
    plain["logicalType"] = "decimal".into();
    plain["precision"] = precision.into();
    plain["scale"] = scale.into();
    Ok(AvroType::Leaf(data_type, plain))
}

/// As Avro prescribes, a logical type that is unknown or sits on the wrong type is ignored.
fn logical(kind: &str, object: &Map<String, Value>) -> Result<Option<AvroType>> {
    let Some(name) = object.get("logicalType").and_then(Value::as_str) else { return Ok(None) };
    let zone = (!name.starts_with("local-")).then(|| "UTC".into());
    let data_type = match (kind, name) {
        ("bytes", "decimal") => return decimal(object, json!({"type": "bytes"})).map(Some),
        ("int", "date") => DataType::Date32,
        ("int", "time-millis") => DataType::Time32(TimeUnit::Millisecond),
        ("long", "time-micros") => DataType::Time64(TimeUnit::Microsecond),
        ("long", "timestamp-millis" | "local-timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, zone),
        ("long", "timestamp-micros" | "local-timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, zone),
        ("long", "timestamp-nanos" | "local-timestamp-nanos") => DataType::Timestamp(TimeUnit::Nanosecond, zone),
        _ => return Ok(None),
    };
    Ok(Some(AvroType::Leaf(data_type, json!({"type": kind, "logicalType": name}))))
}
