//! The columns of a table at one snapshot, and how older files name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::adapt::nullable;
use super::blend::Blend;
use super::renames::{Renames, last_before_text};
use super::shape::Shape;
use super::{defaults, partition};
use crate::config::TableConfig;
use crate::format::schema::{arrow_with_meta_columns, avro_to_arrow, is_meta_column, untyped, zoneless};
use crate::format::schema_history::VersionedSchema;
use crate::timeline::InstantTime;
use crate::view::{SchemaNotes, Snapshot, TableSchema};
use crate::{Error, Result};

/// The columns that a query of `snapshot` returns by default, if the table has a schema.
pub(crate) async fn data_schema(snapshot: &Snapshot) -> Result<Option<SchemaRef>> {
    let schema = ReadSchema::load(snapshot).await?.for_queries();
    Ok(schema.is_known.then(|| Arc::new(Schema::new(schema.data_fields()))))
}

/// The same with the null type for columns that have none yet.
pub(crate) async fn input_schema(snapshot: &Snapshot) -> Result<Option<SchemaRef>> {
    let schema = ReadSchema::load(snapshot).await?.for_queries();
    Ok(schema.is_known.then(|| Arc::new(untyped::as_null(&Schema::new(schema.data_fields()), &schema.notes.untyped))))
}

pub(crate) struct ReadSchema {
    /// The meta columns, then the data columns. All may be null.
    pub(crate) columns: SchemaRef,
    /// False for a table that has no schema yet, and so no rows.
    pub(crate) is_known: bool,
    /// The partition columns that files leave out.
    from_path: Vec<String>,
    /// By the version of the schema history from which each applies.
    renames: BTreeMap<i64, Arc<Renames>>,
    /// For a table without a schema history: in logs, and in base files.
    defaults: [Arc<Renames>; 2],
    notes: SchemaNotes,
    pub(super) blend: Option<Blend>,
}

/// Where rows are stored.
#[derive(Clone, Copy)]
pub(super) enum Medium {
    Log,
    Base,
}

impl ReadSchema {
    pub(crate) async fn load(snapshot: &Snapshot) -> Result<Self> {
        Self::of(snapshot, snapshot.schema().await?).await
    }

    /// `stored` is the schema of `snapshot`, or one that follows it.
    #[crate::boxed]
    pub(super) async fn of(snapshot: &Snapshot, stored: Option<TableSchema>) -> Result<Self> {
        let config = &snapshot.context.config;
        let data = stored.as_ref().map(|schema| snapshot.context.columns_of(&schema.avro)).transpose();
        let data =
            data.map_err(|error| error.context("the table's schema"))?.unwrap_or_else(|| Arc::new(Schema::empty()));
        let mut columns: Vec<Field> = arrow_with_meta_columns(&data).fields().iter().map(|f| nullable(f)).collect();

        let drops_columns = config.drop_partition_columns && stored.is_some();
        let from_path = if drops_columns { config.partition_fields.clone() } else { Vec::new() };
        for name in from_path.iter().filter(|name| data.field_with_name(name).is_err()) {
            let noted = stored.as_ref().and_then(|schema| schema.notes.dropped.as_deref());
            let created = config.get("hoodie.table.create.schema").or(noted).map(avro_to_arrow).transpose()?;
            let declared = created.as_ref().and_then(|created| created.field_with_name(name).ok());
            columns.push(declared.map_or_else(|| Field::new(name, DataType::Utf8, true), nullable));
        }

        let mut renames = BTreeMap::new();
        if let Some(with_ids) = stored.as_ref().and_then(|schema| schema.with_ids.as_deref()) {
            let current = VersionedSchema::parse(with_ids)?;
            let history = snapshot.schema_history().await?;
            if history.is_empty() && current.version_id > 0 {
                return Err(Error::damaged(
                    ".hoodie/.schema has no schema history, though the last commit has field ids",
                ));
            }
            // A later version may belong to a write that failed, and no file of this snapshot is written in one.
            let versions = history.iter().rev().filter(|it| it.version_id < current.version_id).chain([&current]);
            let printed = last_before_text(versions.clone().map(|version| version.schema.fields()));
            for version in versions {
                let between = Renames::between(version.schema.fields(), current.schema.fields(), &printed);
                renames.insert(version.version_id, Arc::new(between));
            }
        }
        let columns = Arc::new(Schema::new(columns));
        let defaults = match stored.as_ref().filter(|schema| schema.with_ids.is_none()) {
            Some(schema) => {
                let parse = || {
                    let record = serde_json::from_str(&schema.avro).map_err(Error::damaged)?;
                    Ok([false, true]
                        .map(|in_base_file| Arc::new(defaults::of(&record, columns.fields(), in_base_file))))
                };
                snapshot.context.cache.derived_from(schema.avro.as_bytes(), parse)?.as_ref().clone()
            }
            None => <_>::default(),
        };
        let notes = stored.as_ref().map(|schema| schema.notes.clone()).unwrap_or_default();
        let blend = stored.as_ref().map_or(Ok(None), |schema| Blend::of(&snapshot.context, &schema.avro))?;
        Ok(Self { columns, is_known: stored.is_some(), from_path, renames, defaults, notes, blend })
    }

    /// With the columns as users gave them.
    pub(super) fn for_queries(self) -> Self {
        Self { columns: Arc::new(zoneless::as_given(&self.columns, &self.notes.zoneless)), ..self }
    }

    /// The schema of `past`, which is `latest` or an earlier snapshot.
    pub(super) async fn load_as_of(past: &Snapshot, latest: &Snapshot) -> Result<Self> {
        // Before its first commit a table has no schema of that time, but a result still needs columns.
        if past.timeline.checkpoint().is_none() || Arc::ptr_eq(&past.timeline, &latest.timeline) {
            return Self::load(latest).await;
        }
        let schema = Self::load(past).await?;
        let config = &past.context.config;
        let is_time_source =
            |name: &String| config.partition_fields.contains(name) && !partition::is_printed(config, name);
        if !config.partition_fields.iter().any(is_time_source) {
            return Ok(schema);
        }
        // Spark reads the source of a time-based path as text, and its first SQL update makes the table's schema say
        // so. That changes no value, and Spark shows the column as text at every time.
        let newest = Self::load(latest).await?.columns;
        let as_shown = |field: &FieldRef| match newest.fields().find(field.name()) {
            Some((_, now)) if is_time_source(now.name()) && now.data_type() == &DataType::Utf8 => now.clone(),
            _ => field.clone(),
        };
        let columns: Fields = schema.columns.fields().iter().map(as_shown).collect();
        Ok(Self { columns: Arc::new(Schema::new(columns)), ..schema })
    }

    /// The columns in which rows may have a value that no statistic has seen.
    pub(crate) fn with_defaults(&self) -> Vec<String> {
        self.defaults[Medium::Log as usize].names().cloned().collect()
    }

    pub(super) fn data_fields(&self) -> Fields {
        self.columns.fields().iter().filter(|field| !is_meta_column(field.name())).cloned().collect()
    }

    /// How to get `target` from a file or block that the instant `written_at` put in `partition`.
    pub(super) fn shape(
        &self,
        config: &TableConfig,
        target: &SchemaRef,
        partition: &str,
        written_at: InstantTime,
        medium: Medium,
    ) -> Result<Shape> {
        let wanted = self.from_path.iter().filter_map(|name| target.field_with_name(name).ok());
        let constants = wanted.map(|field| Ok((field.name().clone(), partition::value(config, partition, field)?)));
        let renames = self.renames_since(written_at, medium).clone();
        Ok(Shape { target: target.clone(), renames, constants: constants.collect::<Result<_>>()? })
    }

    /// What a base file of the time `written_at` calls the column `name`, if it can have it.
    pub(crate) fn stored_name<'a>(&'a self, name: &'a str, written_at: InstantTime) -> Option<&'a str> {
        Some(self.renames_since(written_at, Medium::Base).origin(name)?.0)
    }

    fn renames_since(&self, written_at: InstantTime, medium: Medium) -> &Arc<Renames> {
        let version = written_at.parse().ok().and_then(|time: i64| self.renames.range(..=time).next_back());
        version.map_or(&self.defaults[medium as usize], |(_, renames)| renames)
    }
}
