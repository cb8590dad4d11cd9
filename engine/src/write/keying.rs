//! How a writer makes keys and finds them, checked against what the table already holds.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use futures::TryStreamExt;

use super::intake::{Intake, Paths};
use crate::Options;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::schema::{RECORD_KEY, arrow_with_meta_columns};
use crate::index::{Buckets, TableIndex};
use crate::keys::{BuiltinKeys, KeyGenerator, column_at};
use crate::read::SliceReader;
use crate::view::{Partitions, Snapshot};

const BUCKET_COUNT: &str = "hoodie.bucket.index.num.buckets";

impl Options {
    /// Makes record keys and partition paths with a generator of one's own.
    #[must_use]
    pub fn key_generator(self, generator: Arc<dyn KeyGenerator>) -> Self {
        self.with_extension(generator)
    }
}

#[derive(Clone)]
pub(super) struct Keying {
    pub generator: Arc<dyn KeyGenerator>,
    pub index: TableIndex,
    /// The dotted paths of the key columns, then of the partition columns.
    pub columns: Vec<String>,
    key_columns: usize,
    /// Absent if the generator is the user's.
    builtin: Option<BuiltinKeys>,
    /// Whether a delete ignores partitions, as Hudi's global-delete generator has it.
    pub deletes_everywhere: bool,
}

/// One stored row, with its meta columns.
struct Sample {
    row: RecordBatch,
    partition: String,
    file_id: String,
}

impl Sample {
    fn key(&self) -> &str {
        self.row.column_by_name(RECORD_KEY).map_or("", |keys| keys.as_string::<i32>().value(0))
    }

    fn check_bucket(&self, buckets: &Buckets) -> Result<()> {
        let (key, bucket) = (self.key(), buckets.of_key(self.key()));
        if buckets.of_file(&self.file_id) == Some(bucket) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "key {key:?} is stored in file group {}, but hashes to bucket {bucket} of {}; set {BUCKET_COUNT}, \
             hoodie.bucket.index.hash.field and hoodie.index.bucket.engine as the table's other writers do",
            self.file_id,
            buckets.count()
        )))
    }
}

impl Keying {
    /// `schema` is the table's, as its files have it.
    #[crate::boxed]
    pub async fn new(snapshot: &Snapshot, schema: Option<&Schema>) -> Result<Self> {
        let mut keying = Self::configured(&snapshot.context)?;
        if let Some(schema) = schema.filter(|schema| keying.is_in_doubt(&snapshot.context, schema))
            && let Some(sample) = sample(snapshot, &Arc::new(arrow_with_meta_columns(schema))).await?
        {
            if let Some(rule) = keying.index.buckets() {
                sample.check_bucket(&rule.in_partition(snapshot, &sample.partition).await?)?;
            }
            keying.follow(&snapshot.context, &sample)?;
        }
        Ok(keying)
    }

    fn configured(context: &Context) -> Result<Self> {
        let (config, options) = (&context.config, &context.options);
        let (generator, builtin) = match options.extension::<Arc<dyn KeyGenerator>>() {
            Some(own) => (own.clone(), None),
            None => {
                let keys = BuiltinKeys::new(&|key| config.get(key).or(options.get(key)).map(str::to_owned))?;
                let keys = keys.refusing_ambiguous_keys();
                (Arc::new(keys.clone()) as Arc<dyn KeyGenerator>, Some(keys))
            }
        };
        if !config.populate_meta_fields && (builtin.is_none() || config.key_fields.is_empty()) {
            return Err(Error::invalid(
                "hoodie.populate.meta.fields=false needs key fields and a built-in key generator",
            ));
        }
        let partition_fields = builtin.iter().flat_map(BuiltinKeys::partition_fields).map(str::to_owned);
        let index = TableIndex::new(context)?;
        Ok(Self {
            generator,
            deletes_everywhere: options.deletes_globally() && index.buckets().is_none(),
            index,
            columns: config.key_fields.iter().cloned().chain(partition_fields).collect(),
            key_columns: config.key_fields.len(),
            builtin,
        })
    }

    pub fn is_keyless(&self) -> bool {
        self.builtin.is_some() && self.key_columns == 0
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.builtin.is_some() && self.columns.len() == self.key_columns
    }

    /// The top-level columns that keys are made of.
    pub fn key_roots(&self) -> impl Iterator<Item = &str> {
        self.columns[..self.key_columns].iter().map(|path| root(path))
    }

    /// Whether the generator may read a top-level column.
    pub fn uses_column(&self, name: &str) -> bool {
        self.builtin.is_none() || self.columns.iter().any(|path| root(path) == name)
    }

    /// Refuses input without the columns that the generator reads, even if it has no rows.
    pub fn check_columns(&self, intake: &Intake) -> Result<()> {
        let rows = RecordBatch::new_empty(intake.typed.clone());
        if intake.makes_keys {
            intake.generator.record_keys(&rows)?;
        }
        if intake.paths != Paths::Ignored {
            intake.generator.partition_paths(&rows).map_err(|error| error.context("for the partition path"))?;
        }
        Ok(())
    }

    /// Whether keys depend on something that the table's properties do not record.
    fn is_in_doubt(&self, context: &Context, schema: &Schema) -> bool {
        let Some(builtin) = self.builtin.as_ref().filter(|_| context.config.populate_meta_fields) else { return false };
        let rows = RecordBatch::new_empty(Arc::new(schema.clone()));
        let is_timestamp = |path: &String| {
            column_at(&rows, path).is_ok_and(|column| matches!(column.data_type(), DataType::Timestamp(_, Some(_))))
        };
        builtin.may_name_single_field()
            || builtin.assumes_zone()
            || self.columns.iter().any(is_timestamp)
            || (self.index.buckets().is_some() && context.config.get(BUCKET_COUNT).is_none())
    }

    /// Takes on the encoding that gives a stored row its stored key. Any other would duplicate rows without a sign.
    fn follow(&mut self, context: &Context, sample: &Sample) -> Result<()> {
        let Some(builtin) = &self.builtin else { return Ok(()) };
        let key = sample.key();
        let refuse = |what: &str, stored: &str| {
            Error::unsupported(format!(
                "a stored row has the {what} {stored:?}, which its columns do not give in any encoding; \
                 if its writer ran outside UTC, set hoodie.keygen.timebased.timezone or use the KeyGenerator trait"
            ))
        };
        let mut encodings = builtin.encodings();
        encodings
            .retain(|keys| self.is_keyless() || keys.record_keys(&sample.row).is_ok_and(|keys| keys.value(0) == key));
        let gives_path = |keys: &&BuiltinKeys| {
            keys.partition_paths(&sample.row).is_ok_and(|paths| paths.value(0) == sample.partition)
        };
        // A row need not be in the partition that its columns name if an index kept it where it was.
        let path_is_free = self.index.is_global() || context.config.drop_partition_columns;
        let chosen = match (encodings.iter().find(gives_path), encodings.first()) {
            (Some(keys), _) => keys,
            (None, Some(keys)) if path_is_free => keys,
            (None, Some(_)) => return Err(refuse("partition path", &sample.partition)),
            (None, None) => return Err(refuse("record key", key)),
        };
        self.generator = Arc::new(chosen.clone());
        Ok(())
    }
}

fn root(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

async fn sample(snapshot: &Snapshot, columns: &SchemaRef) -> Result<Option<Sample>> {
    let reader = SliceReader::new(snapshot, columns.clone()).await?;
    let mut slices = snapshot.slices(Partitions::All).await?;
    slices.sort_by_key(|slice| slice.size());
    for slice in slices {
        let mut batches = reader.read(&slice);
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                return Ok(Some(Sample { row: batch.slice(0, 1), partition: slice.partition, file_id: slice.file_id }));
            }
        }
    }
    Ok(None)
}
