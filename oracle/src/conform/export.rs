//! Reader traces as plain tables, for an implementation that wants no adapter.

use std::io::{Error, Result};
use std::path::Path;

use serde_json::json;

use super::store::{query_flags, store};
use super::trace::{Action, Allowed, Row, Trace};

/// Writes the table of a reader trace to `folder/ID`, and its queries with their allowed answers to `folder/ID.json`.
///
/// # Errors
/// If that folder exists already, or a file cannot be written.
pub fn export(trace: &Trace, folder: &Path) -> Result<()> {
    let root = std::path::absolute(folder.join(&trace.id))?;
    std::fs::create_dir_all(folder)?;
    std::fs::create_dir(&root).map_err(|error| Error::other(format!("{}: {error}", root.display())))?;
    let row = |Row(part, key, ord, val): &Row| json!({"part": part, "key": key, "ord": ord, "val": val});
    let answer = |allowed: &Allowed| match &allowed.rows {
        Some(rows) => json!({"rows": rows.iter().map(row).collect::<Vec<_>>(), "limit": allowed.limit}),
        None => json!({"error": true}),
    };
    let (mut queries, mut allowed) = (Vec::new(), Vec::new());
    for step in &trace.steps {
        if !step.allowed.is_empty() {
            allowed = step.allowed.iter().map(answer).collect();
        }
        match &step.action {
            Action::Store(stored) => store(&root, trace.table, stored).map_err(Error::other)?,
            Action::Read { query } => {
                queries.push(json!({"query": query_flags(*query), "allowed": allowed}));
            }
            _ => {}
        }
    }
    let expected = json!({"about": trace.about(), "needs": trace.needs, "rules": trace.rules, "queries": queries});
    std::fs::write(root.with_extension("json"), format!("{expected:#}\n"))
}
