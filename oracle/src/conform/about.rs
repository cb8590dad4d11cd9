//! What a trace is about, in a sentence for whoever fails it.

use serde_json::json;

use super::trace::{Action, FileState, Instant, InstantState, Trace, word};

fn spaced(name: &str) -> String {
    name.replace(['_', '-'], " ")
}

impl Trace {
    pub fn about(&self) -> String {
        let instant = |instant: &Instant| match instant.state {
            InstantState::Completed => word(instant.action),
            state => format!("{} {}", word(state), word(instant.action)),
        };
        let step = |action: &Action| match action {
            Action::Store(stored) => stored.timeline.iter().map(instant).collect(),
            Action::Read { .. } => Vec::new(),
            Action::Write { txn: None, operation, .. } => vec![word(operation)],
            Action::Write { txn: Some(txn), operation, .. } => vec![format!("{txn}: {}", word(operation))],
            other => vec![other.txn().map(|txn| format!("{txn}: ")).unwrap_or_default() + &word(&json!(other)["do"])],
        };
        let steps = Vec::from_iter(self.steps.iter().flat_map(|it| step(&it.action)));
        let name = self.id.split_once('-').map(|(_, name)| name).filter(|name| name.parse::<u64>().is_err());
        let topic = match (&self.form, name) {
            (Some(form), _) => format!("{} ", form.about),
            (None, Some(name)) => format!("The case \"{}\". ", spaced(name)),
            (None, None) => String::new(),
        };
        let [kind, mode] = [word(self.table.table_type), word(self.table.merge_mode)].map(|it| it.replace('_', "-"));
        let is_torn = |action: &Action| matches!(action, Action::Store(stored) if stored.files.iter().any(|file| file.state == FileState::Torn));
        let damage = if self.steps.iter().any(|it| is_torn(&it.action)) { " A data file is cut short." } else { "" };
        format!("{topic}A {kind} table with {mode} ordering, after: {}.{damage}", spaced(&steps.join(", ")))
    }
}
