//! The options that stand for properties of the table.

pub(crate) const KEY_FIELDS: &str = "hoodie.table.recordkey.fields";
pub(crate) const PARTITION_FIELDS: &str = "hoodie.table.partition.fields";
/// The writer's option for them. Version 6 has the types of a custom key generator's fields only here.
pub(crate) const TYPED_PARTITION_FIELDS: &str = "hoodie.datasource.write.partitionpath.field";
pub(crate) const ORDERING: &str = "hoodie.table.precombine.field";
pub(crate) const ORDERING_V9: &str = "hoodie.table.ordering.fields";
pub(crate) const GENERATOR_TYPE: &str = "hoodie.table.keygenerator.type";
pub(crate) const GENERATOR_CLASS: &str = "hoodie.table.keygenerator.class";
pub(crate) const MERGE_MODE: &str = "hoodie.record.merge.mode";
pub(crate) const VERSION: &str = "hoodie.table.version";

pub(crate) const BOOTSTRAP_FOLDER: &str = "hoodie.bootstrap.base.path";
pub(crate) const TIME_BASED: &str = "hoodie.keygen.timebased.";
pub(crate) const PAYLOAD: &str = "hoodie.compaction.payload.class";
pub(crate) const DELETE_FIELD: &str = "hoodie.record.merge.property.hoodie.payload.delete.field";
pub(crate) const DELETE_MARKER: &str = "hoodie.record.merge.property.hoodie.payload.delete.marker";
pub(crate) const PARTIAL_UPDATE_MODE: &str = "hoodie.table.partial.update.mode";
pub(crate) const UNAVAILABLE_VALUE: &str = "hoodie.record.merge.property.hoodie.write.partial.update.unavailable.value";
pub(crate) const TIMELINE: &str = "hoodie.table.timeline.timezone";
pub(crate) const SLASH_DATES: &str = "hoodie.datasource.write.slash.separated.date.partitioning";

/// Table properties that an option can set: the property, its value when absent, and the writer option that means it.
const TABLE_OPTIONS: &[(&str, &str, &str)] = &[
    ("hoodie.table.name", "", "hoodie.datasource.write.table.name"),
    ("hoodie.database.name", "", ""),
    ("hoodie.table.type", "", "hoodie.datasource.write.table.type"),
    (VERSION, "", "hoodie.write.table.version"),
    (KEY_FIELDS, "", "hoodie.datasource.write.recordkey.field"),
    (PARTITION_FIELDS, "", TYPED_PARTITION_FIELDS),
    (ORDERING, "", "hoodie.datasource.write.precombine.field"),
    (ORDERING_V9, "", ""),
    (GENERATOR_TYPE, "", "hoodie.datasource.write.keygenerator.type"),
    (GENERATOR_CLASS, "", "hoodie.datasource.write.keygenerator.class"),
    (MERGE_MODE, "", "hoodie.write.record.merge.mode"),
    ("hoodie.datasource.write.hive_style_partitioning", "false", ""),
    ("hoodie.datasource.write.partitionpath.urlencode", "false", ""),
    ("hoodie.datasource.write.drop.partition.columns", "false", ""),
    ("hoodie.populate.meta.fields", "true", ""),
    ("hoodie.table.cdc.enabled", "false", ""),
    ("hoodie.table.cdc.supplemental.logging.mode", "DATA_BEFORE_AFTER", ""),
    (TIMELINE, "LOCAL", ""),
    (SLASH_DATES, "false", ""),
    (PAYLOAD, "", "hoodie.datasource.write.payload.class"),
    (DELETE_FIELD, "", "hoodie.payload.delete.field"),
    (DELETE_MARKER, "", "hoodie.payload.delete.marker"),
    (PARTIAL_UPDATE_MODE, "", ""),
    (UNAVAILABLE_VALUE, "", "hoodie.write.partial.update.unavailable.value"),
];

pub(crate) fn is_table_option(key: &str) -> bool {
    table_property(key).is_some()
}

pub(super) fn table_properties() -> impl Iterator<Item = &'static str> {
    TABLE_OPTIONS.iter().map(|(property, ..)| *property)
}

pub(crate) fn table_option_names() -> impl Iterator<Item = &'static str> {
    TABLE_OPTIONS.iter().flat_map(|(property, _, alias)| [*property, *alias]).filter(|name| !name.is_empty())
}

/// The property that an option sets, and what its absence means.
pub(crate) fn table_property(key: &str) -> Option<(&str, &'static str)> {
    if key.starts_with(TIME_BASED) {
        return Some((key, ""));
    }
    let found =
        TABLE_OPTIONS.iter().find(|(property, _, alias)| key == *property || (key == *alias && !key.is_empty()));
    found.map(|(property, absent, _)| (*property, *absent))
}
