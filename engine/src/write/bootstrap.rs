//! Makes a table of a folder of Parquet files, which stay where they are. Each gets a skeleton with its meta columns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, stream};

use super::keying::Keying;
use super::source_files::{FolderColumns, check_readable_in_place, parquet_paths};
use super::stage::Staged;
use super::table_schema::{FoundSchema, NO_COLUMNS};
use super::{Commit, Operation};
use crate::env::{Env, all_to_the_end, at_once, is_same_service};
use crate::files::layout::Stamp;
use crate::files::{BaseWriter, FileLayout, TaskOutput, new_file_id_prefix};
use crate::format::bootstrap::{self, SKELETON_TIME, SourceFile};
use crate::format::file_name::split_path;
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::keys::{KeyGenerator, check_partition_path};
use crate::locked::{Locked, Purpose};
use crate::read::{Batches, OpenSource};
use crate::timeline::InstantTime;
use crate::txn::{Markers, Output};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Options, Result, Table, TableSpec};

impl Table {
    /// Creates a table whose first rows are those of the Parquet files in the folder `source`, without copying them.
    ///
    /// Folders named `column=value` are partitions, beside any that `spec` names. The files must stay as they are.
    /// If the call is interrupted, the table takes no write until it has been made again.
    pub async fn bootstrap(location: &str, source: &str, spec: &TableSpec, options: Options) -> Result<(Self, Commit)> {
        let (env, source) = (Env::connect(location, &options)?, Env::connect(source, &options)?.store);
        let [here, there] =
            [env.store.location(), source.location()].map(|it| format!("{}/", it.trim_end_matches('/')));
        if !is_same_service(&here, &there) || here.starts_with(&there) || there.starts_with(&here) {
            return Err(Error::invalid(
                "the table and its source must be on one kind of storage, and neither in the other",
            ));
        }
        let paths = parquet_paths(source.as_ref()).await?;
        let folders = FolderColumns::of(&paths)?;
        let (spec, options) =
            (spec.bootstrapped(source.location(), folders.names()), folders.with_their_style(options));
        let table = match Self::create_on_first_write(location, &spec, options.clone()).await {
            Err(exists) if exists.kind() == ErrorKind::TableExists => {
                let table = Self::open(location, options).await?;
                if table.properties() != &spec.config(&table.context.given)?.properties {
                    return Err(exists);
                }
                table
            }
            created => created?,
        };
        if folders.has_times() && table.context.config.has_old_timeline() {
            return Err(Error::unsupported(
                "Hudi 0.15 would read the times in these folders' names as null; use version 8, or copy them with `write`",
            ));
        }
        let snapshot = Snapshot::latest(&table.context).await?;
        let commit = Box::pin(Bootstrap::survey(&snapshot, paths, folders)).await?.run().await?;
        let warnings = crate::sync::after(&table.context, crate::sync::Change::Rows).await;
        Ok((table, Commit { warnings, ..commit }))
    }
}

struct Bootstrap {
    snapshot: Snapshot,
    staged: Staged,
    folders: FolderColumns,
    /// Those that have rows.
    files: Vec<SourceFile>,
}

impl Bootstrap {
    /// Reads every footer, and settles the schema.
    async fn survey(snapshot: &Snapshot, paths: Vec<String>, folders: FolderColumns) -> Result<Self> {
        let context = &snapshot.context;
        refuse_if_begun(snapshot.timeline.all().len())?;
        if !context.config.populate_meta_fields || context.config.drop_partition_columns {
            return Err(Error::unsupported("a bootstrapped table keeps its meta columns and its partition columns"));
        }
        if context.options.extension::<Arc<dyn KeyGenerator>>().is_some() {
            return Err(Error::unsupported("a bootstrap needs a built-in key generator"));
        }
        let look = async |path: String| {
            let source = OpenSource::open(snapshot, &path, None).await?;
            if let Some(index) = source.range_index() {
                let name = index.name;
                return Err(Error::invalid(format!(
                    "{path} has `{name}` as an index of pandas and not as a column; `drawstring write` makes it one"
                )));
            }
            Ok((SourceFile { path, size: source.size() }, source.columns(), source.rows()))
        };
        let mut found = at_once(context.env.io_parallelism(), paths.into_iter().map(look).collect()).await?;
        found.retain(|(_, _, rows)| *rows > 0);
        let mut unlike: Vec<_> = found.iter().collect();
        unlike.dedup_by_key(|(_, columns, _)| columns.clone());
        let no_rows: Vec<_> = unlike.iter().map(|it| Ok(RecordBatch::new_empty(folders.added_to(&it.1)))).collect();
        let (table, keying) = (FoundSchema::load(snapshot).await?, Keying::new(snapshot, None, false).await?);
        let staged = Staged::read(context, keying, &table, Operation::BulkInsert, stream::iter(no_rows).boxed()).await;
        let staged = staged.map_err(|error| match unlike[..] {
            [one, other, ..] => error.context(format!("the columns of {} and {} differ", one.0.path, other.0.path)),
            _ => error.context("the source cannot stay in place, and needs `drawstring write`"),
        })?;
        let columns = staged.schema.as_ref().ok_or_else(|| Error::invalid("the source has no rows"))?;
        for (file, own, _) in &found {
            check_readable_in_place(own, columns).map_err(|error| error.context(&file.path))?;
        }
        Ok(Self {
            snapshot: snapshot.clone(),
            staged,
            folders,
            files: found.into_iter().map(|(file, ..)| file).collect(),
        })
    }

    async fn run(self) -> Result<Commit> {
        let (context, width) = (&self.snapshot.context, self.snapshot.context.env.parallelism());
        let partitions = at_once(width, self.files.iter().map(|file| self.partition_of(file)).collect()).await?;
        let mut homes = BTreeMap::new();
        for (partition, folder) in partitions.iter().zip(self.files.iter().map(|file| split_path(&file.path).0)) {
            if let Some(other) = homes.insert(partition, folder).filter(|other| *other != folder) {
                return Err(Error::invalid(format!(
                    "the folders {other:?} and {folder:?} would be one partition; partition by what tells them apart, \
                     or use `drawstring write`"
                )));
            }
        }
        context.finish_creation().await?;
        let (output, layout) =
            (Output::new(context, InstantTime::of(SKELETON_TIME)), FileLayout::new(context, NO_COLUMNS)?);
        let write = |(task, (file, partition))| {
            self.skeleton(TaskOutput::new(&output, &layout, task, 0), task, file, partition)
        };
        let tasks = self.files.iter().zip(partitions.iter().map(String::as_str)).enumerate().map(write).collect();
        let result = match all_to_the_end(width, tasks).await {
            Ok(stats) => Locked::hold(context, Purpose::Begin, async |locked| self.commit(locked, stats).await).await,
            Err(error) => Err(error),
        };
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::UnknownOutcome) {
            _ = output.discard().await;
        }
        result
    }

    /// The columns of `file` that keys and partition paths are made of.
    async fn key_columns(&self, file: &SourceFile) -> Result<Batches> {
        let all = self.staged.schema.iter().flat_map(Schema::fields);
        let wanted: Vec<_> = all.filter(|field| self.staged.keying.uses_column(field.name())).cloned().collect();
        let source = OpenSource::open(&self.snapshot, &file.path, Some(file.size)).await?;
        source.read(Arc::new(Schema::new(wanted)), |field| self.folders.value(&file.path, field))
    }

    /// Also finds each row that has no key, before anything is stored.
    async fn partition_of(&self, file: &SourceFile) -> Result<String> {
        let (mut batches, mut paths) = (self.key_columns(file).await?, BTreeSet::new());
        while let Some(rows) = batches.try_next().await? {
            self.keys_of(&rows).map_err(|error| error.context(&file.path))?;
            paths.extend(self.staged.keying.generator.partition_paths(&rows)?.iter().flatten().map(str::to_owned));
        }
        match (paths.pop_first(), paths.pop_first()) {
            (Some(path), None) => check_partition_path(&path).map(|()| path),
            _ => Err(Error::invalid(format!(
                "{} has rows of several partitions; `drawstring write` can sort them",
                file.path
            ))),
        }
    }

    fn keys_of(&self, rows: &RecordBatch) -> Result<StringArray> {
        let keying = &self.staged.keying;
        if keying.is_keyless() {
            Ok(StringArray::new_null(rows.num_rows()))
        } else {
            keying.generator.record_keys(rows)
        }
    }

    async fn skeleton(&self, output: TaskOutput, task: usize, file: &SourceFile, partition: &str) -> Result<WriteStat> {
        let file_id = format!("{}-0", new_file_id_prefix(&output.context.env));
        let mut stamp = Stamp::new(output.layout.clone(), output.time(), task, self.staged.keying.is_keyless());
        let (mut skeleton, mut batches) =
            (BaseWriter::create(&output, partition, &file_id).await?, self.key_columns(file).await?);
        while let Some(rows) = batches.try_next().await? {
            let keys = RecordBatch::try_from_iter([("key", Arc::new(self.keys_of(&rows)?) as ArrayRef)]);
            skeleton.write(&stamp.apply(&keys.map_err(Error::invalid)?)?).await?;
        }
        skeleton.finish().await.map(|stat| WriteStat { num_inserts: stat.num_writes, ..stat })
    }

    /// The instant appears whole, since its time is fixed and could not be used again after a rollback.
    async fn commit(&self, locked: &mut Locked, stats: Vec<WriteStat>) -> Result<Commit> {
        let (context, time) = (&self.snapshot.context, InstantTime::of(SKELETON_TIME));
        refuse_if_begun(locked.timeline.all().len())?;
        let (ours, markers) =
            (BTreeSet::from_iter(stats.iter().map(|stat| stat.path.clone())), Markers::read(context, time).await?);
        context
            .delete_all(markers.data_files().filter(|path| !ours.contains(*path)).cloned().collect::<Vec<_>>())
            .await?;
        let stored: BTreeSet<_> = context.stored_among(ours.clone()).await?;
        if stored != ours {
            return Err(Error::conflict("another process has removed files of this bootstrap"));
        }
        let source = context.config.bootstrap_folder().unwrap_or_default();
        let groups: Vec<_> =
            stats.iter().map(|it| (it.partition_path.as_str(), it.file_id.as_str())).zip(&self.files).collect();
        for (path, bytes) in bootstrap::index_files(source, &groups, context.env.runtime.now_ms())? {
            locked.replace(path, bytes.into()).await?;
        }
        let inserted = stats.iter().map(|stat| stat.num_inserts as u64).sum();
        let mut metadata = CommitMetadata { operation_type: Some("BOOTSTRAP".to_owned()), ..CommitMetadata::default() };
        for stat in stats {
            metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
        }
        let table = FoundSchema::load(&self.snapshot).await?;
        let (avro, _) = table.layout_for(&self.snapshot, self.staged.schema.as_ref()).await?;
        let schema = table.to_record(&self.snapshot, avro.as_deref(), self.staged.notes.clone(), time).await?;
        schema.iter().for_each(|schema| schema.store_in(&mut metadata));

        let action = super::pending::action_of(context, Operation::BulkInsert);
        let instant = locked.change.request(&mut locked.timeline, time, action, <_>::default());
        let instant = locked.change.start(&mut locked.timeline, &instant, <_>::default());
        let completion =
            locked.complete(&instant, metadata.encode_for(action, context.config.layout())?).await?.completion;
        crate::mirror::resume(locked).await;
        if let Err(error) = markers.delete(context).await {
            context.env.tolerate("markers are left for the next clean", &error);
        }
        let (instant, completion) = (time.into(), completion.unwrap_or_default().into());
        Ok(Commit { committed: true, instant, completion, inserted, ..Commit::default() })
    }
}

fn refuse_if_begun(instants: usize) -> Result<()> {
    if instants > 0 {
        Err(Error::new(ErrorKind::TableExists, "the table has been bootstrapped already"))
    } else {
        Ok(())
    }
}
