//! Times without a zone, in a table of version 8.
//!
//! Hudi 1.0 does not know Avro's `local-timestamp`, and gives wrong numbers for it. So files and the Avro schema have such
//! a column as UTC, and our writers and queries see it without the zone.

use arrow::datatypes::{DataType, Schema};

use super::untyped::retyped;

/// The paths of the times without a zone.
pub(crate) fn paths(schema: &Schema) -> Vec<String> {
    let mut paths = Vec::new();
    retyped(schema.fields(), "", &mut |path, data_type| {
        paths.extend(matches!(data_type, DataType::Timestamp(_, None)).then(|| path.to_owned()));
        None
    });
    paths
}

pub(crate) fn as_utc(schema: &Schema, paths: &[String]) -> Schema {
    with_zone(schema, paths, Some("UTC"))
}

/// The reverse of [`as_utc`].
pub(crate) fn as_given(schema: &Schema, paths: &[String]) -> Schema {
    with_zone(schema, paths, None)
}

fn with_zone(schema: &Schema, paths: &[String], zone: Option<&str>) -> Schema {
    Schema::new(retyped(schema.fields(), "", &mut |path, data_type| match data_type {
        DataType::Timestamp(unit, _) if paths.iter().any(|it| it == path) => {
            Some(DataType::Timestamp(*unit, zone.map(Into::into)))
        }
        _ => None,
    }))
}
