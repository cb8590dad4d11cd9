//! Where each column of a file comes from: the name that it had under a schema history, or else its default.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Fields};

use crate::format::arrays::item_fields;
use crate::format::schema::is_meta_column;
use crate::format::schema_history::field_id;

/// What became of the fields of one struct. A field that is not listed goes by its name.
#[derive(Debug, Default)]
pub(super) struct Renames {
    /// By current name: the old name and the renames below it, or `None` for a field added since.
    fields: BTreeMap<String, Option<(String, Renames)>>,
    /// One value for each field that is not null where a file lacks it.
    defaults: BTreeMap<String, ArrayRef>,
    /// For a field that has become text, the type in which it was printed.
    pub(super) printed_as: Option<DataType>,
}

static NONE: Renames = Renames { fields: BTreeMap::new(), defaults: BTreeMap::new(), printed_as: None };

impl Renames {
    /// Both lists carry field ids. `printed` is what [`last_before_text`] gives.
    pub(super) fn between(written: &Fields, current: &Fields, printed: &Printed) -> Self {
        let origin = |field: &FieldRef| {
            let old = written.iter().find(|old| field_id(old) == field_id(field))?;
            let below = match (struct_within(old.data_type()), struct_within(field.data_type())) {
                (Some(written), Some(current)) => Self::between(written, current, printed),
                _ => Self { printed_as: printed.get(&field_id(innermost(field))).cloned(), ..Self::default() },
            };
            Some((old.name().clone(), below))
        };
        // A write that adds a column asks for it before `current` has it, perhaps by a name that another one has left.
        let left = written.iter().filter(|old| !is_meta_column(old.name())).map(|old| (old.name().clone(), None));
        let fields = left.chain(current.iter().map(|field| (field.name().clone(), origin(field))));
        let mut renames = Self::default();
        renames.fields.extend(fields);
        renames
    }

    /// Lists a field that has kept its name, if there is anything to say of it.
    pub(super) fn add(&mut self, name: &str, default: Option<ArrayRef>, below: Self) {
        if default.is_some() || !below.is_empty() {
            self.defaults.extend(default.map(|value| (name.to_owned(), value)));
            self.fields.insert(name.to_owned(), Some((name.to_owned(), below)));
        }
    }

    pub(super) fn default_of(&self, name: &str) -> Option<&ArrayRef> {
        self.defaults.get(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.fields.keys()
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

/// By field id.
pub(super) type Printed = BTreeMap<Option<i32>, DataType>;

/// The last type of each field that was neither text nor bytes. `versions` has the oldest first.
pub(super) fn last_before_text<'a>(versions: impl Iterator<Item = &'a Fields>) -> Printed {
    let mut printed = Printed::new();
    for version in versions {
        let mut left = Vec::from_iter(version.iter().map(innermost));
        while let Some(field) = left.pop() {
            match field.data_type() {
                DataType::Struct(fields) => left.extend(fields.iter().map(innermost)),
                DataType::Utf8 | DataType::Binary => {}
                other => _ = printed.insert(field_id(field), other.clone()),
            }
        }
    }
    printed
}

/// The elements or values inside any lists and maps.
fn innermost(field: &FieldRef) -> &FieldRef {
    item_fields(field.data_type()).last().map_or(field, innermost)
}

/// The fields of a struct, looking through any lists and maps around it.
pub(crate) fn struct_within(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::List(element) => struct_within(element.data_type()),
        DataType::Map(entry, _) => struct_within(struct_within(entry.data_type())?.get(1)?.data_type()),
        _ => None,
    }
}
