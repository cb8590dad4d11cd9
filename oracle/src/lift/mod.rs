//! Lifts the bytes of a table into the model's terms.

mod data;
mod fetch;
mod instants;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use drawstring::env::Store;
use drawstring::format::file_name::{FileKind, FileName, split_path};
use drawstring_model::meaning::{Control, MergeMode};
use drawstring_model::stored::{Content, DataFile, Group, Kind, Name, Table};
use drawstring_model::{Time, Value};

pub use self::data::ordering_values;
pub(crate) use self::data::{DataDecoder, find as column_at, marked_as_deleted, values};
pub(crate) use self::fetch::{Fetched, fetch};
use self::instants::TimelineDecoder;
pub(crate) use self::settings::{PROPERTIES, Settings};

/// How the file ids of non-blocking control go on after their bucket. A table does not otherwise record that mode.
const NON_BLOCKING_FILE_ID: &str = "-0000-0000-0000-000000000000";

/// The model's time for an instant time. Fourteen digits mean the end of that second.
pub fn time_of(text: &str) -> Option<Time> {
    let time: Time = text.get(..17).unwrap_or(text).parse().ok()?;
    Some(if text.len() == 14 { time * 1000 + 999 } else { time })
}

/// What the name of a data file says, given its path in the table.
pub(crate) fn name_of(path: &str) -> Option<Name> {
    let (partition, name) = split_path(path);
    let name = FileName::parse(name)?;
    let kind = match name.kind {
        FileKind::Base(_) => Kind::Base,
        FileKind::Log { version } => Kind::Log { version },
        FileKind::Cdc { .. } => Kind::Changes,
    };
    let group = Group { partition: partition.into(), id: name.file_id.into() };
    Some(Name {
        group,
        time: time_of(&name.time)?,
        kind,
        path: path.into(),
        slice: name.slice.as_deref().and_then(time_of),
    })
}

/// A fault in a file under `.hoodie`, which the model has no words for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Damage {
    pub kind: DamageKind,
    pub paths: Vec<String>,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DamageKind {
    Properties,
    Instant,
    Plan,
    CompletedTwice,
    History,
    /// A file of the history is missing, which is safe in Hudi.
    Pruned,
    /// A commit that a restore removed has its completed file again.
    Returned,
}

impl DamageKind {
    fn at(self, path: &str, why: impl ToString) -> Damage {
        Damage { kind: self, paths: vec![path.to_owned()], why: why.to_string() }
    }
}

/// Whether two buffers hold the same bytes. Mostly they are the same buffer.
fn is_same(a: &Bytes, b: &Bytes) -> bool {
    (a.as_ptr(), a.len()) == (b.as_ptr(), b.len()) || a == b
}

/// Lifts one table again and again, decoding only the files that have changed.
#[derive(Default)]
pub struct Lifter {
    payload_column: Option<String>,
    fillable_columns: Vec<String>,
    are_gaps_omissions: bool,
    ordering_column: Option<String>,
    /// The properties that `settings` and `decoder` come from.
    properties: Bytes,
    settings: Settings,
    decoder: Option<DataDecoder>,
    timeline: TimelineDecoder,
    data: HashMap<String, (Bytes, Name, DataFile)>,
}

impl Lifter {
    /// Rows get the value of `payload_column` as their payload, or null.
    pub fn new(payload_column: Option<&str>) -> Self {
        Self { payload_column: payload_column.map(str::to_owned), ..Self::default() }
    }

    /// Rows also get the values of these columns, as those that another version may fill. Where the gaps are only the
    /// columns that partial updates omit, a record that loses fills none.
    #[must_use]
    pub fn with_fillable(self, fillable_columns: Vec<String>, are_gaps_omissions: bool) -> Self {
        Self { fillable_columns, are_gaps_omissions, ..self }
    }

    /// Rows get their ordering values from this column if the table has no ordering field.
    #[must_use]
    pub fn with_ordering(self, column: &str) -> Self {
        Self { ordering_column: Some(column.to_owned()), ..self }
    }

    /// The table that consists of `files`, by path within its folder. What does not decode is marked unreadable.
    pub fn lift<'a, P: AsRef<str> + ?Sized + 'a>(
        &mut self,
        files: impl IntoIterator<Item = (&'a P, &'a Bytes)>,
    ) -> Table {
        let files = files.into_iter().map(|(path, bytes)| (path.as_ref(), bytes));
        let (metadata, data): (Vec<_>, Vec<_>) = files.partition(|(path, _)| path.starts_with(".hoodie/"));
        let (mut table, _) = self.lift_metadata(&metadata.into_iter().collect());
        table.files = data.into_iter().filter_map(|(path, bytes)| self.lift_data_file(path, bytes)).collect();
        if self.data.len() > 2 * table.files.len() + 64 {
            self.data.retain(|_, (_, name, _)| table.files.contains_key(name));
        }
        table
    }

    /// The requested time up to which the history has had instants. Their files may still be on the timeline.
    pub fn newest_in_history(&self) -> Time {
        self.timeline.newest_in_history()
    }

    /// The table without its data files.
    pub(crate) fn lift_metadata(&mut self, files: &BTreeMap<&str, &Bytes>) -> (Table, Vec<Damage>) {
        let mut damage = Vec::new();
        if files.get(PROPERTIES).is_none_or(|bytes| bytes.is_empty() || !is_same(bytes, &self.properties)) {
            match Settings::find(files) {
                Ok(mut settings) => {
                    if settings.ordering_fields.is_empty() {
                        settings.ordering_fields.extend(self.ordering_column.clone());
                    }
                    self.properties = files.get(PROPERTIES).map(|bytes| Bytes::clone(bytes)).unwrap_or_default();
                    (self.settings, self.decoder) = (settings, None);
                }
                Err(why) => damage.push(DamageKind::Properties.at(PROPERTIES, why)),
            }
        }
        let timeline = self.timeline.decode(&self.settings, files, &mut damage);
        let mut config = self.settings.config;
        if self.are_gaps_omissions && config.merge_mode == MergeMode::EventTime {
            config.merge_mode = MergeMode::EventTimeDroppingLate;
        }
        let is_non_blocking = |group: &Group| matches!(&group.id, Value::Text(id) if id.contains(NON_BLOCKING_FILE_ID));
        if timeline.commits().flat_map(|commit| commit.touched()).any(is_non_blocking) {
            config.control = Control::NonBlocking;
        }
        (Table { config, is_version_6: self.settings.version < 8, timeline, ..Table::default() }, damage)
    }

    fn lift_data_file(&mut self, path: &str, bytes: &Bytes) -> Option<(Name, DataFile)> {
        if let Some((_, name, file)) = self.data.get(path).filter(|(known, ..)| is_same(known, bytes)) {
            return Some((name.clone(), file.clone()));
        }
        let name = name_of(path)?;
        let new_decoder =
            || DataDecoder::new(&self.settings, self.payload_column.as_deref(), &self.fillable_columns, false);
        let content: Content = self.decoder.get_or_insert_with(new_decoder).decode(&name, bytes.clone());
        let file = DataFile { size: bytes.len() as u64, content: Arc::new(content) };
        self.data.insert(path.to_owned(), (bytes.clone(), name.clone(), file.clone()));
        Some((name, file))
    }
}

/// Lifts a table that is at rest and fits in memory, with `payload_column` as the payload of its rows.
///
/// # Errors
/// When storage fails. Damage is not an error: it shows in the table.
pub async fn lift(store: &dyn Store, payload_column: Option<&str>) -> drawstring::Result<Table> {
    let Fetched { mut contents, data, .. } = fetch(store, "", true).await?;
    for path in data.into_keys().filter(|path| name_of(path).is_some()) {
        if let Some(bytes) = store.find(&path).await? {
            contents.insert(path, bytes);
        }
    }
    Ok(Lifter::new(payload_column).lift(&contents))
}
