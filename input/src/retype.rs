//! Changes to the type that the survey has found for a column.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::names::NameIndex;

pub fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// `outer`, with the type `declared` for its field at the dotted `path`. `None` if it has no such field.
pub fn with_field(outer: &DataType, path: &str, declared: &DataType) -> Option<DataType> {
    match outer {
        DataType::List(item) => Some(DataType::List(retyped(item, with_field(item.data_type(), path, declared)?))),
        DataType::Struct(fields) => {
            let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
            let (at, mut fields) = (NameIndex::of(fields.iter().map(|it| it.name())).find(name)?, fields.to_vec());
            let inner = rest.map_or(Some(declared.clone()), |rest| with_field(fields[at].data_type(), rest, declared));
            fields[at] = retyped(&fields[at], inner?);
            Some(DataType::Struct(fields.into()))
        }
        _ => None,
    }
}

/// Values that happen to be all whole or all null keep the type that they had `earlier`, so that a query treats them alike.
pub fn as_earlier(inferred: &DataType, earlier: &DataType) -> DataType {
    match (inferred, earlier) {
        (DataType::Null, _) | (DataType::Int64, DataType::Float64 | DataType::Decimal128(38, _)) => earlier.clone(),
        (DataType::List(item), DataType::List(other)) => {
            DataType::List(retyped(item, as_earlier(item.data_type(), other.data_type())))
        }
        (DataType::Struct(fields), DataType::Struct(others)) => {
            let kept = |field: &FieldRef| match others.find(field.name()) {
                Some((_, other)) => retyped(field, as_earlier(field.data_type(), other.data_type())),
                None => field.clone(),
            };
            DataType::Struct(fields.iter().map(kept).collect())
        }
        _ => inferred.clone(),
    }
}
