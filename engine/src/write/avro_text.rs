//! The Avro text of an evolved schema. What has not changed keeps its spelling, with its enums, documentation, defaults
//! and decimal widths.

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::format::arrays::item_fields;
use crate::format::schema::{arrow_to_avro, avro_to_arrow};

pub(crate) fn avro_text(schema: &Schema, previous: Option<&str>, table_name: &str) -> Result<String> {
    let fresh = arrow_to_avro(schema, table_name)?;
    let Some(previous) = previous else { return Ok(fresh) };
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(Error::damaged);
    let mut record = parse(previous)?;
    respell_fields(&mut record, avro_to_arrow(previous)?.fields(), &parse(&fresh)?, schema.fields());
    let patched = record.to_string();
    // A respelled column may have defined a named type that a kept one refers to.
    Ok(if avro_to_arrow(&patched).is_ok_and(|read| read.fields() == schema.fields()) { patched } else { fresh })
}

/// Turns `record`, which has the fields `old`, into one with the fields `new`, as `fresh` is.
fn respell_fields(record: &mut Value, old: &Fields, fresh: &Value, new: &Fields) {
    let spell = |(index, field): (usize, &FieldRef)| {
        let kept = old.find(field.name()).and_then(|(old_index, old)| {
            let mut spelling = record["fields"][old_index].clone();
            respell(&mut spelling["type"], old, &fresh["fields"][index]["type"], field).map(|()| spelling)
        });
        kept.unwrap_or_else(|| fresh["fields"][index].clone())
    };
    record["fields"] = new.iter().enumerate().map(spell).collect();
}

/// `None` if nothing of the spelling can stay.
fn respell(spelling: &mut Value, old: &FieldRef, fresh: &Value, new: &FieldRef) -> Option<()> {
    if old == new {
        return Some(());
    }
    let (spelling, fresh) = match (spelling, fresh) {
        (Value::Array(ours), Value::Array(fresh)) => (ours.iter_mut().find(|it| it.is_object())?, fresh.last()?),
        pair => Some(pair).filter(|(ours, fresh)| ours.is_object() && fresh.is_object())?,
    };
    match (old.data_type(), new.data_type()) {
        (DataType::Struct(old), DataType::Struct(new)) => respell_fields(spelling, old, fresh, new),
        (DataType::List(old), DataType::List(new)) => respell(&mut spelling["items"], old, &fresh["items"], new)?,
        (old @ DataType::Map(..), new @ DataType::Map(..)) => {
            respell(&mut spelling["values"], item_fields(old).get(1)?, &fresh["values"], item_fields(new).get(1)?)?;
        }
        _ => return None,
    }
    Some(())
}
