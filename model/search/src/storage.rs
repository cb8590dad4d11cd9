//! The store that the actors share: the files under `.hoodie` by path, and data files as the model names them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drawstring_kernel::changes::Effect;
use drawstring_kernel::terms::{Instant, InstantName, InstantTime, State};
use drawstring_model::Time;
use drawstring_model::meaning::Event;
use drawstring_model::stored::{DataFile, Detail, Name};

use crate::shared::Shared;

pub(crate) const TIMELINE: &str = ".hoodie/timeline";
pub(crate) const HISTORY: &str = ".hoodie/history";

/// The clock stands at 1970, so the kernel's times are the model's 1, 2, 3.
pub(crate) const CLOCK_MS: i64 = 1;

pub(crate) fn instant_time(time: Time) -> InstantTime {
    InstantTime::at(time as i64)
}

pub(crate) fn model_time(time: InstantTime) -> Time {
    time.wall_ms().unwrap_or_default() as Time
}

/// What a file under `.hoodie` says. Each kind of file uses a field or two.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Payload {
    pub detail: Arc<Detail>,
    /// What the file's first appearance means.
    pub event: Option<Event>,
    /// What a rollback deletes, or an instant of the metadata table adds and removes.
    pub entries: BTreeMap<Name, bool>,
    /// What a restore undoes.
    pub undone: Vec<InstantTime>,
    /// All of the history.
    pub archived: Vec<(Instant, Content)>,
    /// Whether the properties list the metadata table, or its instant holds all entries.
    pub is_whole: bool,
    pub last_build: InstantTime,
    pub generation: u8,
}

pub(crate) type Content = Shared<Payload>;

impl Payload {
    pub fn of(detail: Detail, event: Option<Event>) -> Content {
        Shared::new(Self { detail: Arc::new(detail), event, ..Self::default() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Storage {
    pub files: Shared<BTreeMap<Arc<str>, Content>>,
    pub data: Shared<BTreeMap<Name, DataFile>>,
    /// Timeline files that were deleted for good. Only the judge knows, and to it one that comes back is not there.
    pub spent: Shared<BTreeSet<Arc<str>>>,
}

impl Storage {
    pub fn in_folder<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a Content)> {
        let inside = move |path: &'a Arc<str>| path.strip_prefix(folder)?.strip_prefix('/');
        self.files.iter().filter_map(move |(path, content)| Some((inside(path)?, content)))
    }

    pub fn names(&self, folder: &str) -> BTreeSet<String> {
        self.in_folder(folder).map(|(name, _)| name.to_owned()).collect()
    }

    pub fn content(&self, folder: &str, instant: &Instant, state: State) -> Option<&Content> {
        self.files.get(format!("{folder}/{}", instant.file(state)?).as_str())
    }

    /// What the highest manifest holds.
    pub fn history(&self) -> &[(Instant, Content)] {
        self.in_folder(HISTORY).last().map_or(&[], |(_, manifest)| &manifest.archived)
    }

    pub fn version_of(&self, path: &str) -> Option<String> {
        self.files.get(path).map(|file| file.generation.to_string())
    }

    /// Says whether the effect changed anything. `can_return` is false where no request is ever late.
    pub fn apply(&mut self, effect: &Effect<Content>, can_return: bool) -> bool {
        let path = effect.path();
        let content = match effect {
            Effect::Create { content, .. } if !self.files.contains_key(path) => content,
            Effect::Replace { version, content, .. } if *version == self.version_of(path) => content,
            Effect::Delete { .. } if self.files.contains_key(path) => {
                self.files.edit(|files| _ = files.remove(path));
                let name = path.strip_prefix(TIMELINE).and_then(|name| InstantName::parse(&name[1..]));
                // A plan runs again, and a savepoint is made again, under the same inflight name.
                if can_return && name.is_some_and(|name| name.state != State::Inflight) {
                    self.spent.edit(|spent| _ = spent.insert(path.into()));
                }
                return true;
            }
            _ => return false,
        };
        self.files.edit(|files| _ = files.insert(path.into(), content.clone()));
        true
    }
}
