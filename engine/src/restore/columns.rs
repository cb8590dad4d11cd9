//! The columns of a restore past archival: those that the table has, and those that it has dropped since.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use crate::format::arrays::holds_every;
use crate::format::schema::{arrow_to_avro, arrow_with_meta_columns, avro_to_arrow, strip_meta_columns};
use crate::format::schema_history::{VersionedSchema, children, field_id, with_children};
use crate::view::{Snapshot, TableSchema};
use crate::{Error, Result};

/// The schema in which to read the rows of `past`. The write that stores them then adds what the table lacks.
pub(super) async fn to_return_in(latest: &Snapshot, past: &Snapshot) -> Result<Option<TableSchema>> {
    let now = latest.schema().await?;
    let Some(mut now) = now.clone().filter(|now| now.with_ids.is_some()) else { return Ok(now) };
    let Some(then) = past.schema().await? else { return Ok(Some(now)) };
    let (current, history) = (now.versioned()?, latest.schema_history().await?);
    // Before the history began, a column was known by its name.
    let earlier = if then.with_ids.is_some() { then.versioned()? } else { history.last().unwrap_or(&current).clone() };
    let numbered = |schema: &TableSchema, version: &VersionedSchema| {
        version.numbering(&arrow_with_meta_columns(&avro_to_arrow(&strip_meta_columns(&schema.avro)?)?))
    };
    let present = numbered(&now, &current)?;
    let old = earlier.leaves();
    let noted = |paths: &[String]| Vec::from_iter(old.iter().filter(|it| paths.contains(&it.path)).map(|it| it.id));
    let all = united(&present, &typed(&numbered(&then, &earlier)?, &noted(&then.notes.untyped)), "")?;
    if all == present {
        return Ok(Some(now));
    }
    let version = VersionedSchema { version_id: current.version_id + 1, schema: Schema::new(all), ..current };
    let zoneless = noted(&then.notes.zoneless);
    now.notes.zoneless.extend(version.leaves().into_iter().filter(|it| zoneless.contains(&it.id)).map(|it| it.path));
    let avro = arrow_to_avro(&version.schema, &latest.context.config.name)?;
    Ok(Some(TableSchema { avro, with_ids: Some(version.to_text()?), ..now }))
}

/// Leaves out what had only held nulls. It would return as text, where the next write can still give it any type.
fn typed(fields: &Fields, untyped: &[Option<i32>]) -> Fields {
    let with_values = |field: &FieldRef| {
        let (all, is_struct) = (children(field.data_type()), matches!(field.data_type(), DataType::Struct(_)));
        let inner = typed(&all, untyped);
        let is_whole = if is_struct { !inner.is_empty() } else { inner.len() == all.len() };
        (is_whole && !untyped.contains(&field_id(field))).then(|| with_children(Field::clone(field), inner))
    };
    fields.iter().filter_map(with_values).collect()
}

/// A dropped field goes last, or into one of its name that was added since, and would be null otherwise.
fn united(now: &Fields, then: &Fields, parent: &str) -> Result<Fields> {
    let mut all = now.to_vec();
    for old in then {
        let by_id = now.iter().position(|new| field_id(new) == field_id(old));
        let Some(at) = by_id.or_else(|| now.iter().position(|new| new.name().eq_ignore_ascii_case(old.name()))) else {
            all.push(Arc::new(Field::clone(old).with_nullable(true)));
            continue;
        };
        let (new, path) = (&now[at], format!("{parent}{}", now[at].name()));
        let has_own_values = then.iter().any(|other| field_id(other) == field_id(new));
        let taken = || {
            Error::invalid(format!(
                "column `{path}` has been dropped, and another has the name now; rename that one first"
            ))
        };
        if by_id.is_none() && (has_own_values || !takes(new.data_type(), old.data_type())) {
            return Err(taken());
        }
        let inner = united(&children(new.data_type()), &children(old.data_type()), &format!("{path}."));
        let inner = inner.map_err(|error| if by_id.is_none() { taken() } else { error })?;
        all[at] = Arc::new(with_children(Field::clone(new), inner).with_metadata(old.metadata().clone()));
    }
    Ok(all.into())
}

/// Whether a value would stay what it is. The fields within are compared apart.
fn takes(new: &DataType, old: &DataType) -> bool {
    match new.is_nested() {
        true => std::mem::discriminant(new) == std::mem::discriminant(old),
        false => new == old || (new.is_numeric() && holds_every(new, old)),
    }
}
