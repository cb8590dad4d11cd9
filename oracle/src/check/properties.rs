//! Findings about the properties of the table and of its partitions.

use std::collections::BTreeSet;

use drawstring::Result;
use drawstring::env::join;
use drawstring::format::file_name::{PARTITION_METADATA, split_path};
use drawstring::format::properties;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Audit, Cause, Finding};
use crate::lift::{PROPERTIES, time_of};

const REQUESTS_IN_FLIGHT: usize = 16;
/// Properties with the values that Hudi accepts.
const CHOICES: [(&str, &[&str]); 4] = [
    ("table.type", &["COPY_ON_WRITE", "MERGE_ON_READ"]),
    ("table.base.file.format", &["PARQUET", "HFILE", "ORC", "LANCE"]),
    ("table.timeline.timezone", &["LOCAL", "UTC"]),
    ("record.merge.mode", &["EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING", "CUSTOM"]),
];

impl Audit<'_> {
    /// By its name after `hoodie.`. An empty value is none.
    pub(super) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(&format!("hoodie.{key}")).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn is_set(&self, key: &str) -> bool {
        self.property(key).is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    pub(super) fn partition_fields(&self) -> Vec<String> {
        let fields = self.property("table.partition.fields").into_iter().flat_map(|fields| fields.split(','));
        fields.filter_map(|field| field.trim().split(':').next()).map(str::to_owned).collect()
    }

    pub(super) fn check_properties(&mut self) {
        let finding = |why| Finding::new(Cause::WrongProperty, format!("{PROPERTIES} {why}")).in_files([PROPERTIES]);
        let found = self.wrong_property().filter(|_| !self.settings.is_from_backup).map(finding);
        self.report.findings.extend(found);
    }

    fn wrong_property(&self) -> Option<String> {
        for (key, choices) in CHOICES {
            if let Some(value) = self.property(key).filter(|value| !choices.contains(&&*value.to_uppercase())) {
                return Some(format!("has {value:?} for hoodie.{key}, which is none of {}", choices.join(", ")));
            }
        }
        let (version, layout) = (self.settings.version, self.property("timeline.layout.version"));
        if version >= 6 && layout.is_some_and(|layout| (layout == "2") != (version >= 8)) {
            return Some(format!("has the timeline layout {}, in version {version}", layout?));
        }
        let format = self.property("table.base.file.format").unwrap_or("PARQUET").to_lowercase();
        let mut bases = self.table.files.keys().filter(|name| name.kind == drawstring_model::stored::Kind::Base);
        let other = bases.find(|name| !name.to_string().ends_with(&format));
        if let Some(name) = other.filter(|_| !self.is_set("table.multiple.base.file.formats.enable")) {
            return Some(format!("has the base file format {format}, so Hudi does not see {name}"));
        }
        let schema = self.schema_commit()?.schema.as_ref().filter(|schema| !schema.fields().is_empty())?;
        let is_absent = |field: &&String| {
            let root = field.split('.').next().unwrap_or_default();
            !schema.fields().iter().any(|column| column.name().eq_ignore_ascii_case(root))
        };
        let is_made_otherwise =
            self.settings.has_own_key_generator || self.is_set("datasource.write.drop.partition.columns");
        let absent = self.settings.key_fields.iter().filter(|_| !is_made_otherwise).find(is_absent)?;
        Some(format!("has the key field {absent}, which the table's schema lacks"))
    }

    /// Hive finds a table from a partition by its depth, and a listing goes no deeper than a marked folder.
    pub(super) async fn check_partition_metadata(&mut self) -> Result<()> {
        let paths = || self.fetched.data.keys().map(|path| split_path(path));
        let marked: BTreeSet<&str> = paths().filter(|(_, name)| *name == PARTITION_METADATA).map(|it| it.0).collect();
        let store = self.store;
        let read = |folder: String| async move {
            store.find(&join(&folder, PARTITION_METADATA)).await.map(|bytes| (folder, bytes))
        };
        let folders: Vec<String> = marked.iter().map(|folder| (*folder).to_owned()).collect();
        let files: Vec<_> = stream::iter(folders).map(read).buffered(REQUESTS_IN_FLIGHT).try_collect().await?;
        let mut findings = Vec::new();
        for (folder, bytes) in files {
            let Some(entries) = bytes.map(|bytes| properties::parse(&bytes).unwrap_or_default()) else { continue };
            let depth = properties::PartitionMetadata::new("", &folder).depth.to_string();
            let mut parents = folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([""]);
            let why = match parents.find(|parent| *parent != folder && marked.contains(parent)) {
                Some(parent) => format!("lies below {parent:?}, which is marked as a partition too"),
                None if entries.get("partitionDepth") != Some(&depth) => format!("does not give the depth {depth}"),
                None if entries.get("commitTime").and_then(|time| time_of(time)).is_none() => "has no time".into(),
                None => continue,
            };
            let path = join(&folder, PARTITION_METADATA);
            findings.push(Finding::new(Cause::WrongPartitionMetadata, format!("{path} {why}")).in_files([path]));
        }
        self.report.findings.extend(findings);
        Ok(())
    }
}
