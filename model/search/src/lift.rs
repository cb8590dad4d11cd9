//! Storage in the model's terms. The kernel only parses names here: what is gone for good, the judge knows by itself.

use std::collections::BTreeMap;

use drawstring_kernel::returns::WITHDRAWN;
use drawstring_kernel::terms::{self, InstantName};
use drawstring_model::meaning::Config;
use drawstring_model::stored::{Action, Instant, State, Table};

use crate::storage::{Content, Storage, TIMELINE, model_time};

pub(crate) fn action(action: terms::Action) -> Action {
    match action {
        terms::Action::Compaction => Action::Compaction,
        terms::Action::LogCompaction => Action::LogCompaction,
        terms::Action::Clustering => Action::Clustering,
        terms::Action::Clean => Action::Clean,
        terms::Action::Rollback => Action::Rollback,
        terms::Action::Restore => Action::Restore,
        terms::Action::Savepoint => Action::Savepoint,
        _ => Action::Write,
    }
}

fn instant(name: InstantName, content: &Content, is_archived: bool) -> Instant {
    let state = match name.completion {
        Some(completion) => State::Completed(model_time(completion)),
        None if name.state == terms::State::Requested => State::Requested,
        None => State::Inflight,
    };
    Instant {
        requested: model_time(name.time),
        action: action(name.action),
        state,
        is_archived,
        detail: content.detail.clone(),
    }
}

impl Storage {
    pub fn lift(&self, config: Config) -> Table {
        let withdrawn = self.names(WITHDRAWN);
        let mut files: Vec<_> = (self.in_folder(TIMELINE))
            .filter(|(name, _)| !withdrawn.contains(*name) && !self.spent.contains(&*format!("{TIMELINE}/{name}")))
            .filter_map(|(name, content)| Some((InstantName::parse(name)?, content)))
            .collect();
        files.sort_by_key(|(name, _)| name.state);
        let mut instants: BTreeMap<_, Instant> = BTreeMap::new();
        for (name, content) in files {
            let (id, next) = ((name.time, name.action.completes_as()), instant(name, content, false));
            match (instants.get_mut(&id), name.state) {
                (Some(known), terms::State::Inflight) => known.state = next.state,
                (Some(known), _) => *known = Instant { action: known.action, ..next },
                // Without its first file it is what a removal has left.
                (None, terms::State::Inflight) => {}
                (None, _) => _ = instants.insert(id, next),
            }
        }
        for (old, content) in self.history() {
            let name = InstantName { time: old.time, completion: old.completion, action: old.action, state: old.state };
            instants.insert(old.id(), instant(name, content, true));
        }
        Table {
            config,
            timeline: instants.into_values().collect(),
            files: BTreeMap::clone(&self.data),
            ..Table::default()
        }
    }
}
