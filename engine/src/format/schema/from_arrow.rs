//! Arrow schemas as Avro text, spelled as Spark spells them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use serde_json::{Value, json};

use super::avro_type::MAX_DEPTH;
use crate::{Error, Result};

/// The Avro record for `schema`, named `hoodie.<table>.<table>_record`.
///
/// Types that Avro lacks take the nearest one that holds every value, such as `int` for `Int8`, so
/// `avro_to_arrow` of the result gives the types that the table stores.
pub fn arrow_to_avro(schema: &Schema, table_name: &str) -> Result<String> {
    let table = sanitize(table_name);
    let record = record(schema.fields(), &format!("{table}_record"), &format!("hoodie.{table}"), 0)?;
    Ok(record.to_string())
}

/// A new column in types that Spark reads: times in microseconds, text for a time of day, bytes for a `fixed`.
pub fn for_spark(field: &FieldRef) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Time32(_) | Time64(_) => Utf8,
        FixedSizeBinary(_) => Binary,
        Struct(fields) => Struct(fields.iter().map(for_spark).collect()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            List(for_spark(item))
        }
        Map(entry, sorted) => Map(for_spark(entry), *sorted),
        Dictionary(_, values) => return for_spark(&Arc::new(Field::clone(field).with_data_type(*values.clone()))),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// Whether Java's Avro accepts `name` for a field.
pub fn is_avro_name(name: &str) -> bool {
    // Java tests UTF-16 units one by one, and a surrogate is not a letter.
    let is_letter = |c: char| c == '_' || (c.is_alphabetic() && c.len_utf16() == 1);
    name.starts_with(is_letter) && name.chars().all(|c| is_letter(c) || c.is_ascii_digit())
}

/// Hudi masks each character that Avro's names lack with two underscores.
fn sanitize(name: &str) -> String {
    let mut sanitized = String::new();
    for (index, c) in name.chars().enumerate() {
        match c.is_ascii_alphabetic() || c == '_' || (c.is_ascii_digit() && index > 0) {
            true => sanitized.push(c),
            false => sanitized.push_str("__"),
        }
    }
    if sanitized.is_empty() { "__".into() } else { sanitized }
}

fn record(fields: &Fields, name: &str, namespace: &str, depth: usize) -> Result<Value> {
    if fields.is_empty() {
        return Err(Error::invalid("a schema or a struct needs at least one column"));
    }
    let inner = format!("{namespace}.{name}");
    let mut avro_fields = Vec::with_capacity(fields.len());
    for (index, field) in fields.iter().enumerate() {
        let name = field.name();
        if !is_avro_name(name) {
            let rule = "a name has only letters, digits and underscores, and does not start with a digit";
            return Err(Error::invalid(format!("Hudi cannot store a column named {name:?}: {rule}")));
        }
        if fields[..index].iter().any(|earlier| earlier.name() == name) {
            return Err(Error::invalid(format!("two columns are named {name:?}")));
        }
        let kind =
            field_type(field, name, &inner, depth + 1).map_err(|error| error.context(format!("column {name}")))?;
        avro_fields.push(match kind.is_array() {
            true => json!({"name": name, "type": kind, "default": null}),
            false => json!({"name": name, "type": kind}),
        });
    }
    Ok(json!({"type": "record", "name": name, "namespace": namespace, "fields": avro_fields}))
}

fn field_type(field: &Field, name: &str, namespace: &str, depth: usize) -> Result<Value> {
    let kind = avro_type(field.data_type(), name, namespace, depth)?;
    Ok(if field.is_nullable() { json!(["null", kind]) } else { kind })
}

fn avro_type(data_type: &DataType, name: &str, namespace: &str, depth: usize) -> Result<Value> {
    use DataType::*;
    if depth > MAX_DEPTH {
        return Err(Error::unsupported(format!("a schema nested more than {MAX_DEPTH} deep")));
    }
    let logical = |kind: &str, logical: &str| json!({"type": kind, "logicalType": logical});
    let fixed =
        |size: i32| json!({"type": "fixed", "name": "fixed", "namespace": format!("{namespace}.{name}"), "size": size});
    let decimal = |precision: u8, scale: i8| {
        let mut kind = fixed(decimal_size(precision));
        kind["logicalType"] = "decimal".into();
        kind["precision"] = precision.into();
        kind["scale"] = scale.into();
        kind
    };
    Ok(match data_type {
        Boolean => "boolean".into(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => "int".into(),
        Int64 | UInt32 => "long".into(),
        UInt64 => decimal(20, 0),
        Float16 | Float32 => "float".into(),
        Float64 => "double".into(),
        // A column of nulls alone has no type yet, and Hudi's readers need one.
        Utf8 | LargeUtf8 | Utf8View | Null => "string".into(),
        Binary | LargeBinary | BinaryView => "bytes".into(),
        FixedSizeBinary(size) if *size > 0 => fixed(*size),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if (1..=38).contains(precision) && (0..=*precision as i8).contains(scale) =>
        {
            decimal(*precision, *scale)
        }
        Date32 | Date64 => logical("int", "date"),
        Time32(_) => logical("int", "time-millis"),
        Time64(_) => logical("long", "time-micros"),
        Timestamp(unit, zone) => {
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "millis",
                TimeUnit::Microsecond => "micros",
                TimeUnit::Nanosecond => "nanos",
            };
            logical("long", &format!("{}timestamp-{unit}", if zone.is_some() { "" } else { "local-" }))
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            json!({"type": "array", "items": field_type(item, name, namespace, depth + 1)?})
        }
        Map(entry, _) => match entry.data_type() {
            Struct(pair) if pair.len() == 2 && matches!(pair[0].data_type(), Utf8 | LargeUtf8 | Utf8View) => {
                json!({"type": "map", "values": field_type(&pair[1], name, namespace, depth + 1)?})
            }
            _ => return Err(Error::unsupported("a map whose keys are not text")),
        },
        Struct(fields) => record(fields, name, namespace, depth)?,
        Dictionary(_, values) => avro_type(values, name, namespace, depth)?,
        RunEndEncoded(_, values) => avro_type(values.data_type(), name, namespace, depth)?,
        other => return Err(Error::unsupported(format!("Hudi has no type for {}", super::type_name(other)))),
    })
}

/// The fewest bytes that hold every signed number of `precision` digits, up to 38.
fn decimal_size(precision: u8) -> i32 {
    (1..16).find(|size| 1u128 << (8 * size - 1) >= 10u128.pow(precision.into())).unwrap_or(16)
}
