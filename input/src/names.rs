//! Column names: which spellings mean the same column, and what a new column is called.

use std::collections::HashMap;

/// A name that Avro, and so Hudi, allows: `Unit price (€)` becomes `Unit_price`.
pub fn legal(name: &str) -> String {
    let words: Vec<&str> = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
    let joined = words.join("_");
    if joined.starts_with(|c: char| c.is_alphabetic() || c == '_') { joined } else { format!("_{joined}") }
}

/// Equal for names that differ only in letter case, spacing or punctuation.
pub fn folded(name: &str) -> String {
    legal(name).to_lowercase()
}

/// Finds a column by any spelling of its name. An exact spelling wins.
#[derive(Clone, Debug, Default)]
pub struct NameIndex {
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl NameIndex {
    pub fn of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut index = Self::default();
        for (position, name) in names.into_iter().enumerate() {
            index.insert(name.as_ref(), position);
        }
        index
    }

    pub fn insert(&mut self, name: &str, position: usize) {
        self.exact.insert(name.to_owned(), position);
        self.folded.entry(folded(name)).or_insert(position);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.folded.get(&folded(name))).copied()
    }
}

/// Hudi's own columns, which every write makes afresh.
pub fn is_meta(name: &str) -> bool {
    let own = ["commit_time", "commit_seqno", "record_key", "partition_path", "file_name", "operation"];
    name.to_ascii_lowercase().strip_prefix("_hoodie_").is_some_and(|rest| own.contains(&rest))
}

/// A value, cut short, for a message.
pub fn quoted(text: &str) -> String {
    const SHOWN_MAX: usize = 60;
    let shown: String = text.chars().take(SHOWN_MAX).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
