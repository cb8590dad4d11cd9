//! What `hoodie.properties` must say for a table to mean the same in another version.

use std::collections::BTreeMap;

use super::spec::GENERATORS;
use super::stored::CHECKSUM;
use super::{TableConfig, merge_properties};
use crate::keys::generator_kind;
use crate::options::property::{
    GENERATOR_CLASS, GENERATOR_TYPE, ORDERING, ORDERING_V9, PARTITION_FIELDS, TYPED_PARTITION_FIELDS, VERSION,
};
use crate::{Error, Result};

const INITIAL_VERSION: &str = "hoodie.table.initial.version";
const LAYOUT: &str = "hoodie.timeline.layout.version";
const TIMELINE_PATHS: [(&str, &str); 2] =
    [("hoodie.timeline.path", "timeline"), ("hoodie.timeline.history.path", "history")];

type All<'a> = BTreeMap<&'a str, String>;

impl TableConfig {
    /// The versions that the table passes through on its way to `target`, which is the last of them.
    pub(crate) fn versions_up_to(&self, target: u32) -> Result<Vec<u32>> {
        Ok(match (self.version, target) {
            (from, _) if from == target => Vec::new(),
            (..5, _) => {
                return Err(Error::unsupported(format!(
                    "a table of version {} must first be upgraded by Hudi",
                    self.version
                )));
            }
            (5 | 6, 9) | (9, 6) => vec![8, target],
            (_, 6 | 8 | 9) => vec![target],
            _ => return Err(Error::invalid(format!("a table can be given version 6, 8 or 9, and not {target}"))),
        })
    }

    /// This table in the next `version`, up or down.
    pub(crate) fn in_version(&self, version: u32) -> Result<Self> {
        let mut all: All<'_> = self.properties.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
        all.extend([(VERSION, version.to_string()), (CHECKSUM, self.checksum())]);
        if self.version.max(version) > 6 {
            self.restate_keys(&mut all, version)?;
            let ordering = all.remove(ORDERING_V9).map(|fields| (ORDERING, fields));
            all.extend(ordering);
            merge_properties::restate(&mut all, self, version)?;
            let ordering = all.extract_if(.., |key, _| *key == ORDERING && version == 9).next();
            all.extend(ordering.map(|(_, fields)| (ORDERING_V9, fields)));
        }
        if self.has_old_timeline() && version == 8 {
            all.extend(TIMELINE_PATHS.map(|(key, value)| (key, value.to_owned())));
            all.extend([(LAYOUT, "2".to_owned()), (INITIAL_VERSION, self.version.to_string())]);
        } else if self.version == 8 && version == 6 {
            if self.ordering_fields.len() > 1 {
                return Err(Error::unsupported("table version 6 has only one ordering field"));
            }
            // There it would rank the rows of one write, and two logged records, though the later is to win.
            if self.rule.ordering_in_write.is_empty() {
                all.remove(ORDERING);
            }
            all.retain(|key, _| *key != INITIAL_VERSION && TIMELINE_PATHS.iter().all(|(path, _)| path != key));
            all.extend([(LAYOUT, "1".to_owned()), ("hoodie.archivelog.folder", "archived".to_owned())]);
        }
        let properties = all.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Ok(Self { saved_at: self.saved_at.clone(), ..Self::from_properties(properties)? })
    }

    /// Version 6 names a key generator by its class, and later ones by its type.
    fn restate_keys(&self, all: &mut All<'_>, version: u32) -> Result<()> {
        let kind = self.get(GENERATOR_CLASS).or(self.get(GENERATOR_TYPE)).map(generator_kind).unwrap_or_default();
        let partition_fields = self.get(PARTITION_FIELDS).unwrap_or_default();
        if kind == "COMPLEX" && self.key_fields.len() == 1 && self.version.max(version) == 9 {
            return Err(Error::unsupported(
                "versions 8 and 9 print a complex key of one field differently, so updates would miss their rows",
            ));
        }
        if kind == "CUSTOM" && self.has_old_timeline() && !partition_fields.contains(':') {
            return Err(Error::unsupported(format!(
                "version {} does not store the types of a custom key generator's partition fields, so Hudi must upgrade the table",
                self.version
            )));
        }
        if let Some(typed) = all.remove(TYPED_PARTITION_FIELDS).filter(|_| self.has_old_timeline()) {
            all.insert(PARTITION_FIELDS, typed);
        }
        let is_named = |(name, class): &&(&str, &str)| generator_kind(name) == kind || generator_kind(class) == kind;
        match GENERATORS.iter().find(is_named) {
            Some((_, class)) if version == 6 => {
                all.remove(GENERATOR_TYPE);
                all.insert(GENERATOR_CLASS, format!("org.apache.hudi.keygen.{class}"));
                all.extend(
                    partition_fields.contains(':').then(|| (TYPED_PARTITION_FIELDS, partition_fields.to_owned())),
                );
                all.insert(PARTITION_FIELDS, self.partition_fields.join(","));
                all.retain(|key, value| *key != PARTITION_FIELDS || !value.is_empty());
            }
            Some((name, _)) => _ = all.entry(GENERATOR_TYPE).or_insert_with(|| (*name).to_owned()),
            None => {}
        }
        Ok(())
    }
}
