//! Findings about what an active commit says of its files, and how it says it.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::Schema;
use drawstring::format::file_name::{FileName, split_path};
use drawstring::format::instant::{self, InstantName, State};
use drawstring::format::payload::{CommitMetadata, Payload, WriteStat};
use drawstring::format::schema::avro_to_arrow;
use drawstring_model::Time;
use drawstring_model::stored::{Action, Name};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_avro_fast::object_container_file_encoding::Reader;

use super::{Audit, Cause, Finding};
use crate::lift::{Fetched, Settings, name_of, time_of};

/// Hudi fails on any other `operationType`.
const OPERATIONS: &str = "INSERT INSERT_PREPPED UPSERT UPSERT_PREPPED BULK_INSERT BULK_INSERT_PREPPED DELETE \
    DELETE_PREPPED BOOTSTRAP INSERT_OVERWRITE BUCKET_RESCALE CLUSTER DELETE_PARTITION INSERT_OVERWRITE_TABLE COMPACT \
    INDEX ALTER_SCHEMA LOG_COMPACT UNKNOWN";

/// A completed file of the active timeline that decodes.
pub(crate) struct Commit {
    pub path: String,
    pub name: InstantName,
    pub metadata: CommitMetadata,
    /// `None` also if it does not parse.
    pub schema: Option<Schema>,
    /// Whether it was made in version 8 or later, where a log has one writer and is named after it.
    pub has_own_logs: bool,
    /// The position of each path's last write stat among those of its partition.
    stats: BTreeMap<String, (String, usize)>,
}

impl Commit {
    pub fn all_active(settings: &Settings, fetched: &Fetched) -> BTreeMap<Time, Self> {
        let decode = |(path, bytes): (&String, &bytes::Bytes)| {
            let (folder, file) = split_path(path);
            let name = InstantName::parse(file).filter(|_| folder == settings.timeline_folder)?;
            let is_commit = name.state == State::Completed && name.action.writes_files();
            let metadata = is_commit.then(|| CommitMetadata::decode(bytes))?.ok()?;
            let schema = schema_text(&metadata).and_then(|text| avro_to_arrow(text).ok());
            let stats = metadata.partition_to_write_stats.iter().flat_map(|(partition, stats)| {
                stats.iter().enumerate().map(|(at, stat)| (stat.path.clone(), (partition.clone(), at)))
            });
            let (time, stats) = (time_of(&name.time)?, stats.collect());
            let is_own = |stat: &WriteStat| FileName::in_path(&stat.path).is_none_or(|it| it.slice_time() == name.time);
            let has_own_logs = name.completion.is_some() && metadata.write_stats().all(is_own);
            Some((time, Self { path: path.clone(), name, metadata, schema, has_own_logs, stats }))
        };
        fetched.contents.iter().filter_map(decode).collect()
    }

    pub fn stat_of(&self, name: &Name) -> Option<&WriteStat> {
        let (partition, at) = self.stats.get(&name.to_string())?;
        self.metadata.partition_to_write_stats.get(partition)?.get(*at)
    }
}

fn schema_text(metadata: &CommitMetadata) -> Option<&str> {
    metadata.extra_metadata.get("schema").map(String::as_str).filter(|text| !["", "\"null\""].contains(text))
}

/// The maps that Hudi does not test for null.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Maps {
    partition_to_write_stats: Option<IgnoredAny>,
    extra_metadata: Option<IgnoredAny>,
}

impl Audit<'_> {
    /// The active commit that names the file.
    pub(super) fn commit_of(&self, name: &Name) -> Option<&Commit> {
        self.commits.get(&name.time).filter(|commit| commit.stat_of(name).is_some())
    }

    pub(super) fn check_commits(&mut self) {
        let mut findings = Vec::new();
        for commit in self.commits.values() {
            let finding = |cause, why| Finding::new(cause, format!("{} {why}", commit.path)).in_files([&commit.path]);
            findings.extend(self.wrong_encoding(commit).map(|why| finding(Cause::WrongEncoding, why)));
            let mut groups = BTreeSet::new();
            let stats = commit.metadata.partition_to_write_stats.iter();
            let mut stats = stats.flat_map(|(partition, stats)| stats.iter().map(move |stat| (partition, stat)));
            let wrong = stats.find_map(|(partition, stat)| {
                let is_base = FileName::in_path(&stat.path).is_some_and(|name| name.is_base());
                let is_second = is_base && !groups.insert((partition, &stat.file_id));
                let why =
                    self.wrong_stat(commit, partition, stat).or(is_second.then(|| "is its second base file".into()));
                Some(format!("names {:?}, which {}", stat.path, why?))
            });
            findings.extend(wrong.map(|why| finding(Cause::WrongWriteStat, why)));
        }
        self.report.findings.extend(findings);
    }

    /// We read each of these, and Hudi does not.
    fn wrong_encoding(&self, commit: &Commit) -> Option<String> {
        let (bytes, version) = (self.fetched.contents.get(&commit.path)?, self.settings.version);
        let is_avro = bytes.starts_with(b"Obj");
        if is_avro != (version >= 8) {
            return Some(format!("is {}, in a table of version {version}", if is_avro { "Avro" } else { "JSON" }));
        }
        if version < 8 && commit.name.completion.is_some() {
            return Some(format!("has a completion time in its name, in a table of version {version}"));
        }
        let maps = || Reader::from_slice(bytes).ok()?.deserialize_next::<Maps>().ok()?;
        if is_avro && maps().is_some_and(|it| it.partition_to_write_stats.and(it.extra_metadata).is_none()) {
            return Some("has null in place of a map".into());
        }
        let operation = commit.metadata.operation_type.as_deref();
        if let Some(name) = operation.filter(|name| !OPERATIONS.split(' ').any(|known| known == *name)) {
            return Some(format!("has the operation {name:?}, which Hudi does not know"));
        }
        let is_record = |text| serde_json::from_str::<serde_json::Value>(text).is_ok_and(|it| it["fields"].is_array());
        if commit.schema.is_none() && schema_text(&commit.metadata).is_some_and(|text| !is_record(text)) {
            return Some("has a schema that is no Avro record".into());
        }
        let replaces = commit.metadata.partition_to_replace_file_ids.values().any(|ids| !ids.is_empty());
        (replaces && commit.name.action != instant::Action::ReplaceCommit)
            .then(|| "replaces file groups, and is no replacecommit".into())
    }

    fn wrong_stat(&self, commit: &Commit, partition: &str, stat: &WriteStat) -> Option<String> {
        // Hudi keeps the stat of a task that came to write nothing.
        if stat.path.is_empty() && stat.num_writes == 0 {
            return None;
        }
        let (Some(name), Some(file)) = (name_of(&stat.path), FileName::in_path(&stat.path)) else {
            return Some("is not the name of a data file".into());
        };
        let folder = split_path(&stat.path).0;
        if folder != partition || folder != stat.partition_path || file.file_id != stat.file_id {
            let (path, id) = (&stat.partition_path, &stat.file_id);
            return Some(format!("is not what its key {partition:?}, partition {path:?} and file id {id:?} say"));
        }
        let numbers = file.write_token.split('-').filter(|number| !number.is_empty()).count();
        if name.is_log() && !file.write_token.is_empty() && numbers != 3 {
            return Some("Hudi does not take for a log, since its write token is not three numbers".into());
        }
        if file.is_base() && file.time != commit.name.time {
            return Some("has the time of another instant".into());
        }
        let is_whole = file.is_base() || commit.has_own_logs;
        let size = self.table.files.get(&name).map(|file| file.size as i64).filter(|_| is_whole);
        if let Some(size) = size.filter(|size| *size > stat.file_size_in_bytes) {
            return Some(format!("has {size} bytes, and not {}", stat.file_size_in_bytes));
        }
        if size.is_some() && name.is_log() && (stat.log_offset, stat.total_write_bytes) != (0, stat.file_size_in_bytes)
        {
            let (length, offset) = (stat.total_write_bytes, stat.log_offset);
            return Some(format!("it has written whole, and not {length} bytes from offset {offset}"));
        }
        let mut others = stat.log_files.iter().chain(&stat.base_file).filter(|other| !other.is_empty());
        let is_of_group = |other: &&String| FileName::parse(other).is_some_and(|it| it.file_id == file.file_id);
        let other = others.find(|other| !is_of_group(other))?;
        Some(format!("goes with {other:?}, and that is not the bare name of a file of its group"))
    }

    fn stat_of_write(&self, name: &Name) -> Option<&WriteStat> {
        self.table.timeline.get(name.time).filter(|instant| instant.action == Action::Write)?;
        self.commits.get(&name.time)?.stat_of(name)
    }

    /// Change queries tell inserts from updates and deletes by these. `changed` rows have the file's own commit time.
    pub(super) fn wrong_base_counts(&self, name: &Name, rows: usize, changed: usize) -> Option<String> {
        let written = self.commits.get(&name.time)?.stat_of(name)?.num_writes;
        if written != rows as i64 {
            return Some(format!("has {rows} rows, and its commit counts {written}"));
        }
        let stat = self.stat_of_write(name)?;
        let (inserts, updates) = (stat.num_inserts, stat.num_update_writes);
        if inserts.saturating_add(updates) < changed as i64 || inserts > written {
            return Some(format!(
                "has {rows} rows, of which {changed} are new or changed, and its commit counts {inserts} inserts and \
                 {updates} updates"
            ));
        }
        let previous = time_of(&stat.prev_commit);
        if previous.map_or(stat.prev_commit != "null", |time| time >= name.time) {
            return Some(format!("follows the base file of {:?}, as its commit says", stat.prev_commit));
        }
        if previous.is_none() && updates > 0 {
            return Some(format!("starts its group, and its commit counts {updates} updates"));
        }
        // A slice with logs may have had other rows than its base file.
        let is_copy_on_write = self.commits.get(&name.time)?.name.action == instant::Action::Commit;
        let earlier = self
            .commits
            .get(&previous?)
            .filter(|_| is_copy_on_write)?
            .metadata
            .partition_to_write_stats
            .get(&stat.partition_path)?;
        let before = earlier.iter().find(|other| other.file_id == stat.file_id)?.num_writes;
        let (most, deletes) = (before.saturating_add(inserts), stat.num_deletes);
        (!(most.saturating_sub(deletes)..=most).contains(&written)).then(|| {
            format!("went from {before} to {rows} rows, and its commit counts {inserts} inserts and {deletes} deletes")
        })
    }

    pub(super) fn wrong_log_counts(&self, name: &Name, entries: usize) -> Option<String> {
        let stat = self.stat_of_write(name)?;
        let counted = [stat.num_inserts, stat.num_update_writes, stat.num_deletes].map(i128::from).iter().sum::<i128>();
        (entries > 0 && counted == 0).then(|| format!("has {entries} records and deletes, and its commit counts none"))
    }
}
