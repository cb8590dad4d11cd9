//! The columns of a restore past archival: those that the table has, and those that it has dropped since.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};

use crate::format::arrays::holds_every;
use crate::format::schema::{arrow_to_avro, arrow_with_meta_columns, avro_to_arrow, strip_meta_columns};
use crate::format::schema_history::{VersionedSchema, children, field_id, with_children};
use crate::timeline::InstantTime;
use crate::view::{Snapshot, TableSchema};
use crate::{Error, Result};

/// The schema in which to read the rows as of `time`. The write that stores them then adds what the table lacks.
pub(super) async fn to_return_in(latest: &Snapshot, time: InstantTime) -> Result<Option<TableSchema>> {
    let now = latest.schema().await?;
    let Some(mut now) = now.clone().filter(|now| now.with_ids.is_some()) else { return Ok(now) };
    let Some(then) = latest.as_of(time).await?.schema().await? else { return Ok(Some(now)) };
    let (current, history) = (now.versioned()?, latest.schema_history().await?);
    // Before the history began, a column was known by its name.
    let earlier = if then.with_ids.is_some() { then.versioned()? } else { history.last().unwrap_or(&current).clone() };
    let numbered = |schema: &TableSchema, version: &VersionedSchema| {
        version.numbering(&arrow_with_meta_columns(&avro_to_arrow(&strip_meta_columns(&schema.avro)?)?))
    };
    let present = numbered(&now, &current)?;
    let all = united(&present, &numbered(&then, &earlier)?, "")
        .map_err(|error| error.context(format!("cannot restore to {time}")))?;
    if all == present {
        return Ok(Some(now));
    }
    let version = VersionedSchema { version_id: current.version_id + 1, schema: Schema::new(all), ..current };
    let old = earlier.leaves();
    let was_zoneless = |id| old.iter().any(|leaf| leaf.id == id && then.notes.zoneless.contains(&leaf.path));
    now.notes.zoneless.extend(version.leaves().into_iter().filter(|leaf| was_zoneless(leaf.id)).map(|leaf| leaf.path));
    let avro = arrow_to_avro(&version.schema, &latest.context.config.name)?;
    Ok(Some(TableSchema { avro, with_ids: Some(version.to_text()?), ..now }))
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
        if by_id.is_none() && (has_own_values || !takes(new.data_type(), old.data_type())) {
            return Err(Error::invalid(format!(
                "its column `{path}` has been dropped, and another has the name now; rename that one first"
            )));
        }
        let inner = united(&children(new.data_type()), &children(old.data_type()), &format!("{path}."))?;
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
