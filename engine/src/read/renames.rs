//! Under a schema history, the name that each column had when a file was written.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, FieldRef, Fields};

use crate::format::schema_history::field_id;

/// What became of the fields of one struct. A field that is not listed goes by its name.
#[derive(Debug, Default)]
pub(super) struct Renames {
    /// By current name: the old name and the renames below it, or `None` for a field added since.
    fields: BTreeMap<String, Option<(String, Renames)>>,
}

static NONE: Renames = Renames { fields: BTreeMap::new() };

impl Renames {
    /// Both lists carry field ids.
    pub(super) fn between(written: &Fields, current: &Fields) -> Self {
        let origin = |field: &FieldRef| {
            let old = written.iter().find(|old| field_id(old) == field_id(field))?;
            let below = match (struct_within(old.data_type()), struct_within(field.data_type())) {
                (Some(written), Some(current)) => Self::between(written, current),
                _ => Self::default(),
            };
            Some((old.name().clone(), below))
        };
        Self { fields: current.iter().map(|field| (field.name().clone(), origin(field))).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The name under which the field now called `name` was stored, and the renames in the struct that it holds.
    pub(super) fn origin<'a>(&'a self, name: &'a str) -> Option<(&'a str, &'a Self)> {
        match self.fields.get(name) {
            Some(origin) => origin.as_ref().map(|(name, below)| (name.as_str(), below)),
            None => Some((name, &NONE)),
        }
    }

    /// The index in `stored` of the field now called `name`, and the renames in the struct that it holds.
    pub(super) fn locate<'a>(&'a self, name: &'a str, stored: &Fields) -> Option<(usize, &'a Self)> {
        let (name, below) = self.origin(name)?;
        Some((stored.find(name)?.0, below))
    }
}

/// The fields of a struct, looking through any lists and maps around it.
fn struct_within(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::List(element) => struct_within(element.data_type()),
        DataType::Map(entry, _) => struct_within(struct_within(entry.data_type())?.get(1)?.data_type()),
        _ => None,
    }
}
