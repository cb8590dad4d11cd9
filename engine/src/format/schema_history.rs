//! Schemas whose columns have ids, so that a column can be renamed or dropped.
//!
//! They are held as Arrow schemas of the types in [`super::schema`], with each id in its field's metadata.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use serde_json::{Value, json};

use super::arrays::item_fields;
use super::schema::untyped::ITEMS;
use crate::{Error, Result};

/// The key of a commit's extra metadata that holds its [`VersionedSchema`].
pub const LATEST_SCHEMA: &str = "latest_schema";
const ID: &str = "id";
const DOC: &str = "doc";

/// The id of a field of a [`VersionedSchema`]. List elements and map keys and values have one too.
pub fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(ID)?.parse().ok()
}

/// One version of a table's schema, meta columns included.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionedSchema {
    /// The requested time of the commit that made it, as a number; 0 before the first change.
    pub version_id: i64,
    /// The greatest id in this version. An earlier version may have had a greater one.
    pub max_column_id: i32,
    /// The columns. Times and timestamps are in microseconds whatever the files hold.
    pub schema: Schema,
}

impl VersionedSchema {
    /// Reads the value of [`LATEST_SCHEMA`].
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_json(&serde_json::from_str(text).map_err(bad)?)
    }

    /// The value of [`LATEST_SCHEMA`].
    pub fn to_text(&self) -> Result<String> {
        let fields = fields_json(self.schema.fields())?;
        let (max_column_id, version_id) = (self.max_column_id, self.version_id);
        Ok(json!({"max_column_id": max_column_id, "version_id": version_id, "type": "record", "fields": fields})
            .to_string())
    }

    /// The version that `schema` makes at `version_id`. Columns keep their ids by name, and new ones get ids above
    /// `greatest_id_ever`. Returns this version unchanged if no column differs.
    pub fn evolve(&self, schema: &Schema, version_id: i64, greatest_id_ever: i32) -> Result<Self> {
        let mut last_id = greatest_id_ever.max(self.max_column_id);
        let fields = number_fields(schema.fields(), self.schema.fields(), &mut last_id)?;
        if fields_json(&fields)? == fields_json(self.schema.fields())? {
            return Ok(self.clone());
        }
        Ok(Self { version_id, max_column_id: last_id, schema: Schema::new(fields) })
    }

    /// The version with which a history starts.
    pub(crate) fn first(schema: &Schema) -> Result<Self> {
        Self { version_id: 0, max_column_id: -1, schema: Schema::empty() }.evolve(schema, 0, -1)
    }

    /// `schema`, whose columns are those of this version, with their ids.
    pub(crate) fn numbering(&self, schema: &Schema) -> Result<Fields> {
        number_fields(schema.fields(), self.schema.fields(), &mut { self.max_column_id })
    }

    /// The version of `fields`. Those without an id get one above `greatest_id_ever`.
    pub(crate) fn of_numbered(fields: &Fields, version_id: i64, mut greatest_id_ever: i32) -> Result<Self> {
        let schema = Schema::new(number_fields(fields, fields, &mut greatest_id_ever)?);
        Ok(Self { version_id, max_column_id: greatest_id_ever, schema })
    }

    /// The path, id and type of each field that holds single values.
    pub(crate) fn leaves(&self) -> BTreeSet<Leaf> {
        let mut left: Vec<_> = self.schema.fields().iter().map(|it| (it.name().clone(), it.clone())).collect();
        let mut leaves = BTreeSet::new();
        while let Some((path, field)) = left.pop() {
            match (field.data_type(), item_fields(field.data_type())) {
                (DataType::Struct(fields), _) => {
                    left.extend(fields.iter().map(|inner| (format!("{path}.{}", inner.name()), inner.clone())));
                }
                (_, [.., items]) => left.push((path + ITEMS, items.clone())),
                (kind, []) => {
                    let kind = type_json(kind).ok().and_then(|it| it.as_str().map(str::to_owned)).unwrap_or_default();
                    leaves.insert(Leaf { path, id: field_id(&field), kind });
                }
            }
        }
        leaves
    }

    fn from_json(json: &Value) -> Result<Self> {
        let version_id = json["version_id"].as_i64().unwrap_or(0);
        let max_column_id = json["max_column_id"].as_i64().and_then(|id| id.try_into().ok()).unwrap_or(-1);
        Ok(Self { version_id, max_column_id, schema: Schema::new(parse_fields(json)?) })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leaf {
    pub path: String,
    pub id: Option<i32>,
    kind: String,
}

impl Leaf {
    /// Its type, as the history names it.
    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    /// Whether its type comes later in the chain of numbers that ends in text, or is a decimal with more digits.
    pub(crate) fn is_wider_than(&self, other: &Self) -> bool {
        let rank =
            |leaf: &Self| ["int", "long", "float", "double", "string"].iter().position(|name| *name == leaf.kind);
        let digits = |leaf: &Self| leaf.kind.strip_prefix("decimal(")?.split_once(',')?.0.parse::<usize>().ok();
        rank(self).zip(rank(other)).or(digits(self).zip(digits(other))).is_some_and(|(own, theirs)| own > theirs)
    }
}

/// The top-level columns under which a name has stood for two columns, or for values that sort in two ways.
pub(crate) fn ambiguous_columns(history: &[VersionedSchema]) -> BTreeSet<String> {
    let leaves: BTreeSet<Leaf> = history.iter().flat_map(VersionedSchema::leaves).collect();
    let is_integer = |leaf: &Leaf| ["int", "long"].contains(&leaf.kind());
    let differ = |one: &Leaf, next: &Leaf| one.id != next.id || !(is_integer(one) && is_integer(next));
    let pairs =
        leaves.iter().zip(leaves.iter().skip(1)).filter(|(one, next)| one.path == next.path && differ(one, next));
    pairs.filter_map(|(leaf, _)| leaf.path.split(['.', '[']).next().map(str::to_owned)).collect()
}

/// Reads a `.schemacommit` file. The newest version comes first.
pub fn parse_history(bytes: &[u8]) -> Result<Vec<VersionedSchema>> {
    let json: Value = serde_json::from_slice(bytes).map_err(bad)?;
    let schemas = json["schemas"].as_array().ok_or_else(|| bad("no list of schemas"))?;
    let mut history = schemas.iter().map(VersionedSchema::from_json).collect::<Result<Vec<_>>>()?;
    history.sort_by_key(|schema| std::cmp::Reverse(schema.version_id));
    Ok(history)
}

/// A `.schemacommit` file of `history`, which has the newest version first.
pub fn write_history(history: &[VersionedSchema]) -> Result<Vec<u8>> {
    let schemas = history.iter().map(VersionedSchema::to_text).collect::<Result<Vec<_>>>()?;
    Ok(format!("{{\"schemas\":[{}]}}", schemas.join(",")).into_bytes())
}

fn bad(problem: impl std::fmt::Display) -> Error {
    Error::damaged(format!("bad schema history: {problem}"))
}

fn parse_fields(record: &Value) -> Result<Fields> {
    let field = |json: &Value| {
        let name = json["name"].as_str().ok_or_else(|| bad("a field has no name"))?;
        let mut field = parse_field(name, &json["id"], &json["type"], json["optional"] == true)?;
        if let Some(doc) = json[DOC].as_str() {
            field.metadata_mut().insert(DOC.to_owned(), doc.to_owned());
        }
        Ok(field)
    };
    record["fields"].as_array().ok_or_else(|| bad("a record has no fields"))?.iter().map(field).collect()
}

fn parse_field(name: &str, id: &Value, kind: &Value, optional: bool) -> Result<Field> {
    let id = id.as_i64().and_then(|id| i32::try_from(id).ok()).ok_or_else(|| bad(format!("{name:?} has no id")))?;
    Ok(Field::new(name, parse_type(kind)?, optional).with_metadata(HashMap::from([(ID.to_owned(), id.to_string())])))
}

fn parse_type(json: &Value) -> Result<DataType> {
    let child = |name: &str| {
        parse_field(name, &json[format!("{name}_id")], &json[name], json[format!("{name}_optional")] == true)
    };
    match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => parse_primitive(name).ok_or_else(|| bad(format!("unknown type {name:?}"))),
        (_, Some("record")) => parse_fields(json).map(DataType::Struct),
        (_, Some("array")) => Ok(DataType::List(Arc::new(child("element")?))),
        (_, Some("map")) => Ok(map_of(vec![child("key")?, child("value")?].into())),
        _ => Err(bad("a type is neither a name nor a record, array or map")),
    }
}

fn map_of(pair: Fields) -> DataType {
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
}

fn parse_primitive(name: &str) -> Option<DataType> {
    let timestamp = |unit, zoned: bool| DataType::Timestamp(unit, zoned.then(|| "UTC".into()));
    Some(match name.to_ascii_lowercase().as_str() {
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" => timestamp(TimeUnit::Microsecond, true),
        // Hudi 1.1 added the names with units.
        "time-millis" => DataType::Time32(TimeUnit::Millisecond),
        "timestamp-millis" => timestamp(TimeUnit::Millisecond, true),
        "local-timestamp-millis" => timestamp(TimeUnit::Millisecond, false),
        "local-timestamp-micros" => timestamp(TimeUnit::Microsecond, false),
        "string" | "uuid" => DataType::Utf8,
        "binary" => DataType::Binary,
        other => match other.strip_prefix("fixed[") {
            Some(size) => DataType::FixedSizeBinary(size.strip_suffix(']')?.parse::<u16>().ok()?.into()),
            None => {
                let (_, arguments) = other.strip_prefix("decimal")?.strip_suffix(')')?.split_once('(')?;
                let mut numbers = arguments.split(',').map(|number| number.trim().parse::<u8>().ok());
                let (precision, scale) = (numbers.next()??, numbers.next()??);
                ((1..=38).contains(&precision) && scale <= precision).then_some(())?;
                DataType::Decimal128(precision, scale as i8)
            }
        },
    })
}

fn fields_json(fields: &Fields) -> Result<Value> {
    let field = |field: &Arc<Field>| {
        let kind = type_json(field.data_type())?;
        let mut json =
            json!({"id": field_id(field), "name": field.name(), "optional": field.is_nullable(), "type": kind});
        if let Some(doc) = field.metadata().get(DOC) {
            json[DOC] = doc.as_str().into();
        }
        Ok(json)
    };
    fields.iter().map(field).collect()
}

fn type_json(data_type: &DataType) -> Result<Value> {
    Ok(match (data_type, item_fields(data_type)) {
        (DataType::Boolean, _) => "boolean".into(),
        (DataType::Int32, _) => "int".into(),
        (DataType::Int64, _) => "long".into(),
        (DataType::Float32, _) => "float".into(),
        (DataType::Float64, _) => "double".into(),
        (DataType::Date32, _) => "date".into(),
        (DataType::Time32(_) | DataType::Time64(_), _) => "time".into(),
        (DataType::Timestamp(..), _) => "timestamp".into(),
        (DataType::Utf8, _) => "string".into(),
        (DataType::Binary, _) => "binary".into(),
        (DataType::FixedSizeBinary(size), _) => format!("fixed[{size}]").into(),
        (DataType::Decimal128(precision, scale), _) => format!("decimal({precision}, {scale})").into(),
        (DataType::Struct(fields), _) => json!({"type": "record", "fields": fields_json(fields)?}),
        (DataType::List(element), _) => json!({
            "type": "array", "element_id": field_id(element), "element": type_json(element.data_type())?,
            "element_optional": element.is_nullable(),
        }),
        (DataType::Map(..), [key, value]) => json!({
            "type": "map", "key_id": field_id(key), "key": type_json(key.data_type())?, "value_id": field_id(value),
            "value": type_json(value.data_type())?, "value_optional": value.is_nullable(),
        }),
        (other, _) => return Err(Error::unsupported(format!("{other} in a table with a schema history"))),
    })
}

pub(crate) fn children(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) => fields.clone(),
        other => item_fields(other).into(),
    }
}

pub(crate) fn with_children(field: Field, inner: Fields) -> Field {
    match field.data_type() {
        DataType::Struct(_) => field.with_data_type(DataType::Struct(inner)),
        DataType::List(_) => field.with_data_type(DataType::List(inner[0].clone())),
        DataType::Map(..) => field.with_data_type(map_of(inner)),
        _ => field,
    }
}

/// Numbers all of `fields` before their children, as Hudi does.
fn number_fields(fields: &Fields, known: &Fields, last_id: &mut i32) -> Result<Fields> {
    let mut numbered = Vec::with_capacity(fields.len());
    for field in fields {
        let (metadata, known_children) = match known.find(field.name()).filter(|(_, known)| field_id(known).is_some()) {
            Some((_, known)) => (known.metadata().clone(), children(known.data_type())),
            None => {
                *last_id = last_id.checked_add(1).ok_or_else(|| bad("column ids have run out"))?;
                (HashMap::from([(ID.to_owned(), last_id.to_string())]).into(), Fields::empty())
            }
        };
        numbered.push((Field::clone(field).with_metadata(metadata), known_children));
    }
    let descend = |(field, known): (Field, Fields)| {
        let inner = number_fields(&children(field.data_type()), &known, last_id)?;
        Ok(with_children(field, inner))
    };
    numbered.into_iter().map(descend).collect()
}
