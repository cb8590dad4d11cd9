//! The table's properties and schema are those that the trace asked for.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Fields};
use drawstring::format::properties;
use drawstring::format::schema::{IS_DELETED, avro_to_arrow, is_meta_column, type_name};
use drawstring_model::meaning::MergeMode;
use drawstring_model::stored::Action;

use super::{Ledger, Look, broken};
use crate::conform::trace::word;
use crate::lift::PROPERTIES;

pub(super) const PARTITION_FIELDS: &str = "hoodie.table.partition.fields";
const ORDERING: &str = "hoodie.table.ordering.fields";
const GENERATOR: &str = "hoodie.table.keygenerator.type";
const SLASHED_DATES: &str = "hoodie.datasource.write.slash.separated.date.partitioning";
const BY_EVENT_TIME: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
const BY_COMMIT_TIME: &str = "ce9acb64-bde0-424c-9b91-f6ebba25356d";
const PLAIN: [(&str, &str); 3] =
    [("hoodie.table.recordkey.fields", "key"), (PARTITION_FIELDS, "part"), (ORDERING, "ord")];
/// A flag that a trace does not name must have its default.
const DEFAULTS: [(&str, &str); 5] = [
    ("hoodie.datasource.write.hive_style_partitioning", "false"),
    ("hoodie.datasource.write.partitionpath.urlencode", "false"),
    (SLASHED_DATES, "false"),
    ("hoodie.datasource.write.drop.partition.columns", "false"),
    ("hoodie.populate.meta.fields", "true"),
];
const REQUIRED: [&str; 4] =
    ["hoodie.table.type", "hoodie.table.version", "hoodie.table.checksum", "hoodie.timeline.layout.version"];

/// Whether a stored type or class of key generator is the type `wanted`.
fn is_generator(stored: &str, wanted: &str) -> bool {
    let plain = |name: &str| name.rsplit('.').next().unwrap_or(name).replace('_', "").to_lowercase();
    plain(stored).starts_with(&plain(wanted))
}

impl Ledger<'_> {
    pub(super) fn wanted_properties(&self) -> BTreeMap<&str, &str> {
        let own = self.trace.form.iter().flat_map(|form| &form.properties).map(|(key, value)| (&**key, &**value));
        let plain = PLAIN.into_iter().filter(|_| self.trace.form.is_none());
        DEFAULTS.into_iter().chain(plain).chain(own).collect()
    }

    pub(super) fn audit_properties(&self, look: &Look) -> Result<(), String> {
        let stored = look.fetched.contents.get(PROPERTIES).and_then(|bytes| properties::parse(bytes).ok());
        let (stored, setup) = (stored.unwrap_or_default(), self.trace.table);
        let get = |key: &str| stored.get(key).map(String::as_str).filter(|value| !value.is_empty());
        if let Some(key) = REQUIRED.into_iter().find(|key| get(key).is_none()) {
            return broken("F8", format!("the properties lack {key}"));
        }
        let config = look.settings.config;
        if (config.table_type, config.merge_mode) != (setup.table_type, setup.merge_mode) {
            let [kind, mode] = [word(config.table_type), word(config.merge_mode)];
            return broken("F8", format!("the properties give the type {kind} and the merge mode {mode}"));
        }
        let other_strategy = if setup.merge_mode == MergeMode::EventTime { BY_COMMIT_TIME } else { BY_EVENT_TIME };
        if look.settings.version == 8 && get("hoodie.record.merge.strategy.id") == Some(other_strategy) {
            return broken("F8", "the properties have the strategy of another merge mode");
        }
        if setup.metadata_table && !look.settings.metadata_partitions.iter().any(|name| name == "files") {
            return broken("S6", "the properties name no metadata table");
        }
        let mut wanted = self.wanted_properties();
        if get(GENERATOR).or(get("hoodie.table.keygenerator.class")).is_some() {
            let is_simple = |key| wanted.get(key).is_some_and(|fields: &&str| !fields.contains(','));
            let usual = match wanted.get(PARTITION_FIELDS).filter(|fields| !fields.is_empty()) {
                None => "NON_PARTITION",
                Some(_) if is_simple(PARTITION_FIELDS) && is_simple(PLAIN[0].0) => "SIMPLE",
                Some(_) => "COMPLEX",
            };
            wanted.entry(GENERATOR).or_insert(usual);
        }
        for (key, value) in wanted {
            let default = DEFAULTS.into_iter().find(|(name, _)| *name == key).map_or("", |(_, value)| value);
            let found = match key {
                // Under commit-time ordering a table need not name the field.
                ORDERING if setup.merge_mode == MergeMode::CommitTime => continue,
                ORDERING => get(key).or(get("hoodie.table.precombine.field")),
                GENERATOR => get("hoodie.table.keygenerator.class").or(get(key)),
                SLASHED_DATES if value == "true" && look.settings.has_slashed_dates => continue,
                _ => get(key),
            };
            let found = found.unwrap_or(default);
            let is_right = if key == GENERATOR { is_generator(found, value) } else { found == value };
            if !is_right {
                return broken("F8", format!("the properties have {found:?} for {key}, and not {value:?}"));
            }
        }
        Ok(())
    }

    /// Queries take their columns from the newest write that has a schema.
    pub(super) fn audit_schema(&self, look: &Look) -> Result<(), String> {
        let writes = look.table.timeline.commits().rev().filter(|commit| commit.action == Action::Write);
        let mut writes = writes.filter_map(|write| look.commits.get(&write.requested)).peekable();
        if writes.peek().is_none() {
            return Ok(());
        }
        let Some((commit, stored)) = writes.find_map(|commit| Some((commit, commit.schema.as_ref()?))) else {
            return broken("F8", "no write has a schema");
        };
        let wanted = avro_to_arrow(&self.trace.schema(self.newest_val())).map_err(|error| error.to_string())?;
        let properties = self.wanted_properties();
        let is_dropped = |name: &str| {
            properties["hoodie.datasource.write.drop.partition.columns"] == "true"
                && properties.get(PARTITION_FIELDS).is_some_and(|fields| fields.split(',').any(|it| it == name))
        };
        let data = |fields: &Fields| {
            let is_optional = |name: &str| is_meta_column(name) || name == IS_DELETED || is_dropped(name);
            fields.iter().filter(|field| !is_optional(field.name())).cloned().collect::<Fields>()
        };
        let difference = difference(&data(stored.fields()), &data(wanted.fields()), "");
        difference.map_or(Ok(()), |how| broken("F8", format!("the schema in {} {how}", commit.path)))
    }
}

/// A column may allow nulls that it was not meant to have.
fn difference(stored: &Fields, wanted: &Fields, parent: &str) -> Option<String> {
    if let Some(other) = stored.iter().find(|field| wanted.find(field.name()).is_none()) {
        return Some(format!("has the column {parent}{}, which it was not given", other.name()));
    }
    let members = |field: &Field| match field.data_type() {
        DataType::Struct(fields) => Some(fields.clone()),
        DataType::List(item) | DataType::Map(item, _) => Some(Fields::from(vec![item.clone()])),
        _ => None,
    };
    wanted.iter().find_map(|field| {
        let path = format!("{parent}{}", field.name());
        let Some((_, own)) = stored.find(field.name()) else { return Some(format!("lacks the column {path}")) };
        match members(own).zip(members(field)) {
            _ if field.is_nullable() && !own.is_nullable() => Some(format!("allows no null in {path}")),
            Some((own, members)) => difference(&own, &members, &format!("{path}.")),
            None if own.data_type() == field.data_type() => None,
            None if type_name(own.data_type()) == type_name(field.data_type()) => {
                Some(format!("has {path} as {}, and not as {}", own.data_type(), field.data_type()))
            }
            None => Some(format!(
                "has {path} as {}, and not as {}",
                type_name(own.data_type()),
                type_name(field.data_type())
            )),
        }
    })
}
