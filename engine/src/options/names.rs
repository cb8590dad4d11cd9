//! From the names that users give options to the one name that the engine knows each by.

use std::collections::BTreeMap;

use super::{
    CLEAN_POLICY, DECLARED, LOCK_FOLDER, Options, RETENTIONS, STORAGE_PREFIX, TIME_BASED, is_table_option, spark,
    table_option_names,
};
use crate::{Error, Result};

/// A name further than this from every known one is no typo of it.
const TYPO_EDITS_MAX: usize = 4;

pub(crate) fn canonical_name(key: &str) -> String {
    if let Some(rest) = key.strip_prefix("hoodie.deltastreamer.keygen.timebased.") {
        return format!("{TIME_BASED}{rest}");
    }
    DECLARED.iter().find(|declared| declared.aliases.contains(&key)).map_or(key, |declared| declared.key).to_owned()
}

impl Options {
    /// Under their main names, and without those of Spark's that change nothing here. Refuses unknown ones.
    pub(crate) fn canonical(&self) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (given, value) in self.iter() {
            let key = canonical_name(given);
            let is_implemented = DECLARED.iter().any(|declared| declared.key == key)
                || key.starts_with(STORAGE_PREFIX)
                || is_table_option(&key);
            if !is_implemented && !spark::is_harmless(&key, value)? {
                return Err(unknown(given));
            }
            // As in Hudi, the main name wins over an older one.
            if is_implemented && (given == key || self.get(&key).is_none()) {
                values.insert(key, value.to_owned());
            }
        }
        // It may be stored, and then be read in another working folder.
        if let Some(folder) = values.get_mut(LOCK_FOLDER).filter(|folder| !folder.contains(':'))
            && let Ok(absolute) = std::path::absolute(&folder)
        {
            *folder = absolute.to_string_lossy().into_owned();
        }
        infer_clean_policy(&mut values);
        Ok(Self { values, ..self.clone() })
    }
}

/// A number of hours, commits or versions that is given alone chooses its policy.
fn infer_clean_policy(values: &mut BTreeMap<String, String>) {
    let given: Vec<_> = RETENTIONS.iter().filter(|(key, _)| values.contains_key(*key)).collect();
    if let [(_, policy)] = given.as_slice() {
        values.entry(CLEAN_POLICY.to_owned()).or_insert_with(|| (*policy).to_owned());
    }
}

/// The main name of every option but those of storage.
#[doc(hidden)]
pub fn option_names() -> impl Iterator<Item = &'static str> {
    DECLARED.iter().map(|declared| declared.key).chain(super::property::table_properties())
}

fn unknown(key: &str) -> Error {
    let declared = DECLARED.iter().flat_map(|declared| declared.aliases.iter().copied().chain([declared.key]));
    let names = declared.chain(table_option_names()).chain(spark::names());
    let distance = |name: &str| match name.split_once('.') {
        Some((_, rest)) if rest == key => 1,
        _ => strsim::damerau_levenshtein(name, &key.to_ascii_lowercase()),
    };
    let nearest = names.map(|name| (distance(name), name)).min().filter(|(edits, _)| *edits <= TYPO_EDITS_MAX);
    let hint = nearest.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default();
    Error::unsupported(format!("option {key} is not one that Drawstring implements{hint}"))
}
