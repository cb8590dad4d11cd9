//! The schema of a table at one snapshot.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::Result;
use crate::env::join;
use crate::format::payload::CommitMetadata;
use crate::format::schema::{arrow_with_meta_columns, avro_to_arrow, strip_meta_columns};
use crate::format::schema_history::{self, LATEST_SCHEMA, Leaf, VersionedSchema};
use crate::timeline::{Instant, InstantTime, Timeline, action_of};

pub(crate) const SCHEMA_FOLDER: &str = ".hoodie/.schema";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableSchema {
    /// Avro JSON as the commit stored it. It has the meta columns only under a schema history.
    pub avro: String,
    /// The schema with field ids, if the table has a schema history.
    pub with_ids: Option<String>,
    pub notes: SchemaNotes,
}

/// What Hudi's schema has no place for. A commit by another engine drops it, and the columns then are as stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SchemaNotes {
    /// The paths of the columns that have no type yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub untyped: Vec<String>,
    /// The paths of the times that came without a zone, and are stored as UTC.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub zoneless: Vec<String>,
    /// An Avro record of the partition columns that files leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<String>,
}

impl TableSchema {
    /// The key of commit metadata that holds the Avro schema.
    pub(crate) const KEY: &str = "schema";
    pub(crate) const NOTES_KEY: &str = "drawstring.schema";

    pub(crate) fn of(metadata: &CommitMetadata) -> Option<Self> {
        let get =
            |key| metadata.extra_metadata.get(key).filter(|text| !text.is_empty() && *text != "\"null\"").cloned();
        let notes = get(Self::NOTES_KEY).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        Some(Self { avro: get(Self::KEY)?, with_ids: get(LATEST_SCHEMA), notes })
    }

    /// Whether it gives a type to a column that had none in `earlier`.
    pub(crate) fn settles_type_of(&self, earlier: &Self) -> bool {
        earlier.notes.untyped.iter().any(|path| !self.notes.untyped.contains(path))
    }

    /// Whether both describe the same columns, however their text differs.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let columns = |schema: &Self| avro_to_arrow(&schema.avro).ok();
        self.notes == other.notes
            && (self.avro == other.avro || columns(self).is_some_and(|ours| Some(ours) == columns(other)))
    }

    /// With its field ids, or with those that the start of a schema history gives it.
    pub(crate) fn versioned(&self) -> Result<VersionedSchema> {
        match &self.with_ids {
            Some(text) => VersionedSchema::parse(text),
            None => VersionedSchema::first(&arrow_with_meta_columns(&avro_to_arrow(&strip_meta_columns(&self.avro)?)?)),
        }
    }

    /// Whether a column of `earlier` has lost its name or its type, or has gone.
    pub(crate) fn moves_columns_of(&self, earlier: &Self) -> bool {
        let is_kept = || Ok::<_, crate::Error>(earlier.versioned()?.leaves().is_subset(&self.versioned()?.leaves()));
        self.with_ids.is_some() && self.with_ids != earlier.with_ids && !is_kept().unwrap_or(false)
    }

    /// Whether it has every column of `other`, and more or wider ones. Under a schema history a column may have been
    /// dropped, so there it must also be the later version.
    fn extends(&self, other: &Self) -> bool {
        if self.avro == other.avro {
            return false;
        }
        let (Ok(own), Ok(theirs)) = (self.versioned(), other.versioned()) else { return false };
        let is_later = own.version_id > theirs.version_id || (self.with_ids.is_none() && other.with_ids.is_none());
        let (own, theirs) = (own.leaves(), theirs.leaves());
        let pairs: Option<Vec<_>> =
            theirs.iter().map(|old| Some((old, own.iter().find(|new| new.path == old.path)?))).collect();
        let is_wider = |pairs: Vec<(&Leaf, &Leaf)>| {
            own.len() > theirs.len()
                || (pairs.iter().any(|(old, new)| new.is_wider_than(old))
                    && !pairs.iter().any(|(old, new)| old.is_wider_than(new)))
        };
        is_later && pairs.is_some_and(is_wider)
    }

    /// Records the schema in a commit.
    pub(crate) fn store_in(&self, metadata: &mut CommitMetadata) {
        metadata.extra_metadata.insert(Self::KEY.to_owned(), self.avro.clone());
        metadata.extra_metadata.extend(self.with_ids.clone().map(|text| (LATEST_SCHEMA.to_owned(), text)));
        metadata.extra_metadata.remove(Self::NOTES_KEY);
        if self.notes != SchemaNotes::default() {
            metadata.extra_metadata.insert(Self::NOTES_KEY.to_owned(), serde_json::json!(self.notes).to_string());
        }
    }
}

impl Snapshot {
    /// The data columns that its files have; `None` until the table has a schema.
    pub(crate) async fn file_columns(&self) -> Result<Option<arrow::datatypes::Schema>> {
        let Some(recorded) = self.schema().await? else { return Ok(None) };
        let all = self.context.columns_of(&recorded.avro).map_err(|error| error.context("the table's schema"))?;
        Ok(Some(self.context.file_columns(&all)))
    }

    /// The schema of the newest write; `None` for a table that was created without one and never written to.
    #[crate::boxed]
    pub(crate) async fn schema(&self) -> Result<Option<TableSchema>> {
        if let Some(schema) = self.newest_schema(&self.timeline, false).await? {
            return Ok(Some(schema));
        }
        if self.timeline.commits().next().is_some() {
            // A service records the schema that it read with, which a concurrent write may have changed.
            let whole = self.with_history().await?;
            for with_services in [false, true] {
                if let Some(schema) = self.newest_schema(&whole, with_services).await? {
                    return Ok(Some(schema));
                }
            }
        }
        let created = self.context.config.get("hoodie.table.create.schema");
        Ok(created.map(|avro| TableSchema { avro: avro.to_owned(), with_ids: None, notes: <_>::default() }))
    }

    async fn newest_schema(&self, timeline: &Timeline, with_services: bool) -> Result<Option<TableSchema>> {
        let mut commits: Vec<_> = timeline.commits().collect();
        // The past has rows of writes that began early and ended late, and the last to end has the columns of all.
        if self.horizon.is_some() {
            commits.sort_by_key(|commit| commit.completion);
        }
        for &commit in commits.iter().rev() {
            let Some(mut schema) = self.recorded_by(commit, with_services).await? else { continue };
            // Hudi lets a write that began earlier and ended later add or widen a column. Without it, a rewrite would lose its values.
            let crosses = |it: &&&Instant| (it.time < commit.time) == (it.completion > commit.completion);
            for other in commits.iter().filter(|it| it.time != commit.time).filter(crosses) {
                schema = self.recorded_by(other, false).await?.filter(|it| it.extends(&schema)).unwrap_or(schema);
            }
            return Ok(Some(schema));
        }
        Ok(None)
    }

    async fn recorded_by(&self, commit: &Instant, with_services: bool) -> Result<Option<TableSchema>> {
        if !commit.is_write() && !with_services {
            return Ok(None);
        }
        let metadata = self.context.commit_metadata(commit).await?;
        Ok(TableSchema::of(&metadata).filter(|_| with_services || !action_of(commit.action, &metadata).reorganises()))
    }

    /// Every version of the schema with field ids, newest first; empty without a schema history.
    pub(crate) async fn schema_history(&self) -> Result<Arc<Vec<VersionedSchema>>> {
        let listing = self.context.env.store.list(SCHEMA_FOLDER).await?;
        let time_of = |name: &str| InstantTime::parse(name.strip_suffix(".schemacommit")?.split('_').next()?);
        let mut files: Vec<_> =
            listing.files.iter().filter_map(|file| Some((time_of(&file.name)?, &file.name))).collect();
        // Hudi deletes the earlier files before its commit completes, so after a crash only an uncommitted one is left.
        files.sort_by_key(|&(time, _)| (self.loaded.writer_of(time).is_some_and(Instant::is_completed), time));
        let Some((_, name)) = files.last() else { return Ok(Arc::default()) };
        let path = join(SCHEMA_FOLDER, name);
        let bytes = self.context.env.store.get(&path).await?.bytes;
        Ok(Arc::new(schema_history::parse_history(&bytes).map_err(|error| error.context(&path))?))
    }

    /// The requested time of the last change of schema after which some field had no successor that `is_same`.
    pub(crate) async fn last_loss_of_field(&self, is_same: fn(&Leaf, &Leaf) -> bool) -> Result<Option<InstantTime>> {
        let loses = |pair: &&[VersionedSchema]| {
            let later = pair[0].leaves();
            pair[1].leaves().iter().any(|old| !later.iter().any(|new| is_same(old, new)))
        };
        Ok(self
            .schema_history()
            .await?
            .windows(2)
            .find(loses)
            .and_then(|it| InstantTime::parse(&it[0].version_id.to_string())))
    }
}
