//! The columns of a table at one snapshot, and how older files name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::adapt::nullable;
use super::partition;
use super::renames::Renames;
use super::shape::Shape;
use crate::config::TableConfig;
use crate::format::schema::{arrow_with_meta_columns, avro_to_arrow};
use crate::format::schema_history::VersionedSchema;
use crate::view::Snapshot;
use crate::{Error, Result};

pub(super) struct ReadSchema {
    /// The meta columns, then the data columns. All may be null.
    pub(super) columns: SchemaRef,
    /// False for a table that has no schema yet, and so no rows.
    pub(super) is_known: bool,
    /// The partition columns that files leave out.
    from_path: Vec<String>,
    /// By the version of the schema history from which each applies.
    renames: BTreeMap<i64, Arc<Renames>>,
}

impl ReadSchema {
    pub(super) async fn load(snapshot: &Snapshot) -> Result<Self> {
        let config = &snapshot.context.config;
        let stored = snapshot.schema().await?;
        let data = stored.as_ref().map(|schema| avro_to_arrow(&schema.avro)).transpose();
        let data = data.map_err(|error| error.context("the table's schema"))?.unwrap_or_else(Schema::empty);
        let mut columns: Vec<Field> = arrow_with_meta_columns(&data).fields().iter().map(|f| nullable(f)).collect();

        let drops_columns = config.drop_partition_columns && stored.is_some();
        let from_path = if drops_columns { config.partition_fields.clone() } else { Vec::new() };
        for name in from_path.iter().filter(|name| data.field_with_name(name).is_err()) {
            let created = config.get("hoodie.table.create.schema").map(avro_to_arrow).transpose()?;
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
            for version in history.iter().filter(|version| version.version_id < current.version_id).chain([&current]) {
                let between = Renames::between(version.schema.fields(), current.schema.fields());
                renames.insert(version.version_id, Arc::new(between));
            }
        }
        Ok(Self { columns: Arc::new(Schema::new(columns)), is_known: stored.is_some(), from_path, renames })
    }

    /// How to get `target` from a file or block that the instant `written_at` put in `partition`.
    pub(super) fn shape(
        &self,
        config: &TableConfig,
        target: &SchemaRef,
        partition: &str,
        written_at: &str,
    ) -> Result<Shape> {
        let wanted = self.from_path.iter().filter_map(|name| target.field_with_name(name).ok());
        let constants = wanted.map(|field| Ok((field.name().clone(), partition::value(config, partition, field)?)));
        let version = written_at.parse().ok().and_then(|time: i64| self.renames.range(..=time).next_back());
        let renames = version.map(|(_, renames)| renames.clone()).unwrap_or_default();
        Ok(Shape { target: target.clone(), renames, constants: constants.collect::<Result<_>>()? })
    }
}
