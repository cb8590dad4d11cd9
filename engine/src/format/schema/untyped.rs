//! Columns that have only held nulls, or empty lists, and so have no type yet.
//!
//! Writers see them as Arrow's null type. Hudi's readers need a type, so files and the Avro schema have text there.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use crate::format::arrays::item_fields;

/// The step of a path that leads to the elements of a list, or the values of a map.
pub(crate) const ITEMS: &str = "[]";

/// `schema` with text in place of the null type, and the paths of those places.
pub(crate) fn as_text(schema: &Schema) -> (Schema, Vec<String>) {
    let mut paths = Vec::new();
    let fields = retyped(schema.fields(), "", &mut |path, data_type| {
        data_type.is_null().then(|| (paths.push(path.to_owned()), DataType::Utf8).1)
    });
    (Schema::new(fields), paths)
}

/// Whether the column, or a part of it, has no type yet.
pub fn is_open(field: &Field) -> bool {
    !as_text(&Schema::new(vec![field.clone()])).1.is_empty()
}

/// The reverse of [`as_text`].
pub(crate) fn as_null(schema: &Schema, paths: &[String]) -> Schema {
    Schema::new(retyped(schema.fields(), "", &mut |path, data_type| {
        (data_type == &DataType::Utf8 && paths.iter().any(|untyped| untyped == path)).then_some(DataType::Null)
    }))
}

type Retype<'a> = &'a mut dyn FnMut(&str, &DataType) -> Option<DataType>;

pub(super) fn retyped(fields: &Fields, parent: &str, retype: Retype<'_>) -> Fields {
    fields.iter().map(|field| retyped_field(field, &format!("{parent}{}", field.name()), retype)).collect()
}

fn retyped_field(field: &FieldRef, path: &str, retype: Retype<'_>) -> FieldRef {
    let with_type = |field: &FieldRef, data_type| Arc::new(Field::clone(field).with_data_type(data_type));
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(retyped(fields, &format!("{path}."), retype)),
        DataType::List(item) => DataType::List(retyped_field(item, &format!("{path}{ITEMS}"), retype)),
        DataType::Map(entry, sorted) if let [key, value] = item_fields(field.data_type()) => {
            let pair = [key.clone(), retyped_field(value, &format!("{path}{ITEMS}"), retype)];
            DataType::Map(with_type(entry, DataType::Struct(pair.into())), *sorted)
        }
        leaf => retype(path, leaf).unwrap_or_else(|| leaf.clone()),
    };
    with_type(field, data_type)
}
