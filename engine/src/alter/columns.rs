//! What a change does to a list of columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use crate::format::arrays::{holds_every, item_fields};
use crate::format::schema::{is_avro_name, is_meta_column, type_name};
use crate::{Error, Result};

/// Each names a column, or by a dotted path a field. A path passes through lists and maps.
#[derive(Clone, Debug)]
pub(super) enum ColumnChange {
    Add(String, DataType),
    Rename(String, String),
    Drop(String),
    Retype(String, DataType),
}

impl ColumnChange {
    pub fn path(&self) -> &str {
        let (Self::Add(path, _) | Self::Rename(path, _) | Self::Drop(path) | Self::Retype(path, _)) = self;
        path
    }

    /// The path that the field at `path` had before this change. `None` if this has added it.
    pub fn path_before(&self, path: String) -> Option<String> {
        let within = |outer: &str| {
            let (start, rest) = path.split_at_checked(outer.len())?;
            Some(rest).filter(|rest| start.eq_ignore_ascii_case(outer) && (rest.is_empty() || rest.starts_with('.')))
        };
        match self {
            Self::Add(added, _) if within(added).is_some() => None,
            Self::Rename(old, new) => {
                let parent = &old[..old.rfind('.').map_or(0, |dot| dot + 1)];
                let rest = within(&format!("{parent}{}", new.strip_prefix(parent).unwrap_or(new)));
                Some(rest.map_or_else(|| path.clone(), |rest| format!("{old}{rest}")))
            }
            _ => Some(path),
        }
    }

    /// A field keeps its metadata, and with that its id.
    pub fn applied_to(&self, fields: &Fields) -> Result<Fields> {
        let steps: Vec<_> = self.path().split('.').collect();
        self.among(fields, &steps).map_err(|error| error.context(format!("column `{}`", self.path())))
    }

    fn among(&self, fields: &Fields, steps: &[&str]) -> Result<Fields> {
        let mut fields: Vec<FieldRef> = fields.to_vec();
        let (name, below) = (steps[0], &steps[1..]);
        if let (Self::Add(_, data_type), []) = (self, below) {
            check_is_free(&fields, name)?;
            fields.push(Arc::new(Field::new(name, data_type.clone(), true)));
            return Ok(fields.into());
        }
        let at =
            fields.iter().position(|field| field.name().eq_ignore_ascii_case(name) && !is_meta_column(field.name()));
        let at = at.ok_or_else(|| Error::invalid(format!("the table has no `{name}`")))?;
        let field = Field::clone(&fields.remove(at));
        let changed = match self {
            _ if !below.is_empty() => field.clone().with_data_type(self.within(field.data_type(), below)?),
            Self::Rename(path, new) => {
                // The new name may be given with the path of the old.
                let parent = &path[..path.len() - name.len()];
                let new = new.strip_prefix(parent).unwrap_or(new);
                check_is_free(&fields, new).map(|()| field.with_name(new))?
            }
            Self::Retype(_, to) => field.clone().with_data_type(widened(field.data_type(), to)?),
            _ if fields.iter().all(|other| is_meta_column(other.name())) => {
                return Err(Error::invalid("it is the only one"));
            }
            _ => return Ok(fields.into()),
        };
        fields.insert(at, Arc::new(changed));
        Ok(fields.into())
    }

    fn within(&self, data_type: &DataType, steps: &[&str]) -> Result<DataType> {
        let of_items = |items: &FieldRef| {
            let changed = match (self, steps) {
                (Self::Retype(_, to), ["element" | "value"]) if !items.data_type().is_nested() => {
                    widened(items.data_type(), to)
                }
                _ => self.within(items.data_type(), steps),
            };
            changed.map(|changed| Arc::new(Field::clone(items).with_data_type(changed)))
        };
        Ok(match (data_type, item_fields(data_type)) {
            (DataType::Struct(fields), _) => DataType::Struct(self.among(fields, steps)?),
            (DataType::List(items), _) => DataType::List(of_items(items)?),
            (DataType::Map(entry, sorted), [key, value]) => {
                let pair = DataType::Struct([key.clone(), of_items(value)?].into());
                DataType::Map(Arc::new(Field::clone(entry).with_data_type(pair)), *sorted)
            }
            _ => return Err(Error::invalid(format!("`{}` would lie in a {}", steps[0], type_name(data_type)))),
        })
    }
}

fn check_is_free(fields: &[FieldRef], name: &str) -> Result<()> {
    if name.to_ascii_lowercase().starts_with("_hoodie_") && name != crate::format::schema::IS_DELETED {
        return Err(Error::invalid("Hudi keeps the names that start with _hoodie_ for itself"));
    }
    if !is_avro_name(name) {
        return Err(Error::invalid(format!("{name:?} is no name for a column; Hudi allows letters, digits and _")));
    }
    match fields.iter().find(|field| field.name().eq_ignore_ascii_case(name)) {
        Some(other) => Err(Error::invalid(format!("the table has `{}` already", other.name()))),
        None => Ok(()),
    }
}

fn widened(from: &DataType, to: &DataType) -> Result<DataType> {
    let [old, new] = [from, to].map(type_name);
    let refusal =
        || Error::invalid(format!("{new} does not hold every {old}; add a column, and fill it with `update`"));
    (from.is_null() || holds_every(to, from)).then(|| to.clone()).ok_or_else(refusal)
}
