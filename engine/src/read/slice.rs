//! Reads one file slice: its base file, merged with its logs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};

use super::base::{self, Transform};
use super::blocks::{self, LogFile, StoredBlock};
use super::carry::{Carried, Carry, only_adds};
use super::columns::MergeColumns;
use super::log_buffer::{Buffered, LogBuffer, Note, read_back};
use super::merge::{Merger, Tombstones, keys_of};
use super::output::Output;
use super::schema::{Medium, ReadSchema};
use super::shape::Shape;
use super::spill::{Part, Spill};
use super::stream::{computed, deferred};
use super::{BATCH_ROWS, Batches};
use crate::config::TableConfig;
use crate::env::Env;
use crate::expr::{Column, ColumnStats};
use crate::format::log::BlockKind;
use crate::format::schema::RECORD_KEY;
use crate::timeline::InstantTime;
use crate::view::{DataFile, FileSlice, Snapshot};
use crate::{Error, Result};

/// Requested times.
pub(super) type Instants = Arc<BTreeSet<InstantTime>>;

/// Reads slices of one snapshot into one schema. Cheap to clone.
#[derive(Clone)]
pub(crate) struct SliceReader {
    snapshot: Snapshot,
    schema: Arc<ReadSchema>,
    output: Arc<Output>,
    columns: Arc<MergeColumns>,
    /// What one slice may hold of its logs.
    pub(super) memory: usize,
    pub(super) carry: Option<Carry>,
    /// For a repair: slices whose merged rows stand for the lost base files of their groups.
    pub(crate) beneath: Arc<[FileSlice]>,
    /// Where each active commit appended to the logs of version 6, which several commits can share.
    appended: Arc<BTreeMap<String, Vec<Range<u64>>>>,
}

impl SliceReader {
    /// `output` is any choice of the table's columns and meta columns. It may add columns and widen types.
    pub(crate) async fn new(snapshot: &Snapshot, output: SchemaRef) -> Result<Self> {
        let schema = Arc::new(ReadSchema::load(snapshot).await?);
        Self::with_output(snapshot, schema, Output::unfiltered(output)).await
    }

    pub(super) async fn with_output(snapshot: &Snapshot, schema: Arc<ReadSchema>, output: Output) -> Result<Self> {
        let context = &snapshot.context;
        let mut appended: BTreeMap<String, Vec<Range<u64>>> = BTreeMap::new();
        if context.config.may_share_logs() {
            let commits: Vec<_> = snapshot.timeline.commits().collect();
            for stat in context.commit_metadata_of(&commits).await?.iter().flat_map(|commit| commit.write_stats()) {
                let [start, end] = [stat.log_offset, stat.file_size_in_bytes].map(|at| at.max(0).unsigned_abs());
                appended.entry(stat.path.clone()).or_default().push(start..end);
            }
        }
        let output = output.also_taking(schema.blend.iter().flat_map(|blend| blend.needs(&schema.columns)).collect());
        Ok(Self {
            snapshot: snapshot.clone(),
            columns: Arc::new(MergeColumns::new(context, &schema, &output.input)?),
            schema,
            output: Arc::new(output),
            memory: context.settings.memory_budget / context.env.parallelism(),
            carry: None,
            beneath: Arc::default(),
            appended: Arc::new(appended),
        })
    }

    /// The merged rows, with meta columns as they are stored. Base rows keep their order unless the logs spill, and
    /// the records that only logs hold follow. A batch may be empty.
    pub(crate) fn read(&self, slice: &FileSlice) -> Batches {
        self.read_written_by(slice, None)
    }

    /// With `instants`, merges only what those wrote, as Hudi's incremental queries do.
    pub(super) fn read_written_by(&self, slice: &FileSlice, instants: Option<Instants>) -> Batches {
        let output = Arc::new(self.output.in_partition(&self.snapshot.context.config, &slice.partition));
        let (reader, slice) = (Self { output, ..self.clone() }, slice.clone());
        deferred(async move {
            if let Some(instants) = instants {
                let narrowed = written_by(&slice, &instants, &reader.snapshot.context.config);
                let mut blocks = reader.blocks(&narrowed).await?;
                blocks.retain(|block| instants.contains(&block.instant()));
                // A partial update means nothing without the versions beneath it.
                if !blocks.iter().any(|stored| stored.block.header.is_partial) {
                    return reader.merge(&narrowed, None, blocks).await;
                }
            }
            if let Some(earlier) = reader.carry.as_ref().and_then(|carry| carry.find(&slice)) {
                let later = slice.with_files(None, slice.logs[earlier.slice.logs.len()..].to_vec());
                let blocks = reader.blocks(&later).await?;
                let is_matched_alike = !earlier.by_position || have_positions(&slice, &blocks);
                if is_matched_alike && blocks.iter().all(|stored| only_adds(&stored.block.header)) {
                    reader.env().mark("merged-on-from-earlier-logs");
                    return reader.merge(&slice, Some(&earlier), blocks).await;
                }
            }
            let blocks = reader.blocks(&slice).await?;
            reader.merge(&slice, None, blocks).await
        })
    }

    /// Decodes only keys and ordering values, and nothing at all from logs that hold no delete.
    pub(crate) async fn tombstones(&self, slice: &FileSlice) -> Result<Vec<Tombstones>> {
        self.find_tombstones(slice, false).await
    }

    /// Also with the records that are marked as deletes.
    pub(crate) async fn whole_tombstones(&self, slice: &FileSlice) -> Result<Vec<Tombstones>> {
        self.find_tombstones(slice, true).await
    }

    async fn find_tombstones(&self, slice: &FileSlice, is_whole: bool) -> Result<Vec<Tombstones>> {
        let blocks = self.blocks(slice).await?;
        let may_delete = |stored: &StoredBlock| stored.block.kind == BlockKind::Delete || stored.has_operations();
        if !self.columns.has_delete_markers() && !blocks.iter().any(may_delete) {
            return Ok(Vec::new());
        }
        let is_whole =
            is_whole && (self.columns.has_delete_markers() || blocks.iter().any(StoredBlock::has_operations));
        let wanted =
            if is_whole { self.output.input.clone() } else { Arc::new(Schema::new(self.columns.ordering_roots())) };
        let columns = Arc::new(MergeColumns::new(&self.snapshot.context, &self.schema, &wanted)?);
        let logs = Self { columns: columns.clone(), ..self.clone() }.buffer(slice, None, blocks, false).await?;
        let find = move || {
            let mut found = Vec::new();
            for logs in logs.into_parts() {
                found.extend(Merger::new(&columns, logs?)?.tombstones(is_whole)?);
            }
            Ok(found)
        };
        self.env().compute(find).await
    }

    /// For each block in the logs of the slice, whether it is a partial update.
    pub(crate) async fn partial_blocks(&self, slice: &FileSlice) -> Result<Vec<bool>> {
        Ok(self.blocks(slice).await?.iter().map(|stored| stored.block.header.is_partial).collect())
    }

    /// Whether more than a key's last record counts in the logs of the slice: partial updates merge only onto a base row,
    /// and a changelog is followed record by record.
    pub(crate) async fn needs_every_record(&self, slice: &FileSlice) -> Result<bool> {
        let is_needed = |stored: &StoredBlock| stored.block.header.is_partial || stored.has_operations();
        Ok(self.snapshot.context.config.rule.blends() || self.blocks(slice).await?.iter().any(is_needed))
    }

    /// The instants that wrote the logs of the slice.
    pub(crate) async fn writers(&self, slice: &FileSlice) -> Result<BTreeSet<InstantTime>> {
        let mut times: BTreeSet<_> = slice.logs.iter().map(DataFile::time).collect();
        if self.snapshot.context.config.may_share_logs() {
            times.extend(self.blocks(slice).await?.iter().map(StoredBlock::instant));
        }
        Ok(times)
    }

    async fn blocks(&self, slice: &FileSlice) -> Result<Vec<StoredBlock>> {
        let context = &self.snapshot.context;
        // A log that one commit wrote has no debris, so it must be whole even if a pruned history no longer has its size.
        let is_one_commits = context.settings.is_strict() && !context.config.may_share_logs();
        let log_file = |log: &DataFile| {
            let size = log.written.map(|written| written.size).or(is_one_commits.then_some(log.size.max(1)));
            let whole = || size.iter().map(|size| 0..*size).collect();
            let committed = self.appended.get(&log.path).cloned().unwrap_or_else(whole);
            LogFile { path: log.path.clone(), size: log.size, committed }
        };
        let logs: Vec<_> = slice.logs.iter().map(log_file).collect();
        // Beyond this the logs are read twice, which costs little from the operating system's cache.
        let kept_bytes = self.memory / if context.env.store.is_local() { 8 } else { 2 };
        let blocks = blocks::list(&self.snapshot, &logs, kept_bytes).await?;
        blocks::applicable(self.env(), blocks, &|time| self.snapshot.is_visible(time))
    }

    /// `blocks` are those of the logs that `earlier` does not stand for.
    async fn merge(&self, slice: &FileSlice, earlier: Option<&Carried>, blocks: Vec<StoredBlock>) -> Result<Batches> {
        if blocks.is_empty() && earlier.is_none() && self.slice_beneath(slice).is_none() {
            let Some(base) = &slice.base else { return Ok(stream::empty().boxed()) };
            let (shape, output) =
                (self.shape(&self.output.input, &slice.partition, base.time(), Medium::Base)?, self.output.clone());
            let transform = Arc::new(move |rows, _| output.apply(rows));
            return base::scan(&self.snapshot, base, shape, &|stats| self.may_match(stats), transform).await;
        }
        let by_position = earlier.is_none_or(|earlier| earlier.by_position)
            && self.slice_beneath(slice).is_none()
            && have_positions(slice, &blocks);
        let output = self.output.clone();
        match self.buffer(slice, earlier, blocks, by_position).await? {
            Buffered::InMemory(logs) => {
                let (columns, carry) = (self.columns.clone(), self.carry.clone().map(|carry| (carry, slice.clone())));
                let index = move || {
                    let merger = Merger::new(&columns, logs)?;
                    carry.map_or(Ok(()), |(carry, slice)| carry.keep(slice, by_position, &merger)).map(|()| merger)
                };
                let merger = Arc::new(self.env().compute(index).await?);
                let unmet = computed(self.env(), unmet_rows(merger.clone(), output.clone()));
                let merged = self.base_input(slice, by_position, move |rows| output.apply(merger.merge_base(&rows)?));
                Ok(merged.await?.chain(unmet).boxed())
            }
            Buffered::Spilled(logs) => {
                let mut spilled = Spill::new(self.env(), logs.parts.len());
                let mut base = self.base_input(slice, by_position, Ok).await?;
                while let Some(rows) = base.try_next().await? {
                    let columns = output.input.clone();
                    let push = move || spilled.push(&rows, keys_of(&columns, &rows), |_| ()).map(|()| spilled);
                    spilled = self.env().compute(push).await?;
                }
                let reader = self.clone();
                let parts = logs.parts.into_iter().zip(spilled.parts);
                Ok(stream::iter(parts).flat_map(move |(logs, base)| reader.merge_part(logs, base)).boxed())
            }
        }
    }

    fn merge_part(&self, logs: Part<Note>, base: Part<()>) -> Batches {
        let (env, columns, output) = (self.env().clone(), self.columns.clone(), self.output.clone());
        deferred(async move {
            let merger = Arc::new(env.compute(move || Merger::new(&columns, read_back(logs)?)).await?);
            let unmet = unmet_rows(merger.clone(), output.clone());
            let base = full_batches(base.into_iter().map(|(chunk, ())| chunk.load()));
            Ok(computed(&env, base.map(move |rows| output.apply(merger.merge_base(&rows?)?)).chain(unmet)))
        })
    }

    async fn buffer(
        &self,
        slice: &FileSlice,
        earlier: Option<&Carried>,
        blocks: Vec<StoredBlock>,
        by_position: bool,
    ) -> Result<Buffered> {
        self.snapshot.context.check_mergeable()?;
        let total_bytes = blocks.iter().map(StoredBlock::size).sum();
        let mut buffer = LogBuffer::new(self.env(), self.columns.clone(), by_position, self.memory, total_bytes);
        if let Some(rows) = earlier.map(|earlier| earlier.rows.clone()) {
            buffer = self.env().compute(move || buffer.add(rows).map(|()| buffer)).await?;
        }
        let completions: BTreeMap<_, _> = slice.logs.iter().map(|log| (log.time(), log.completion)).collect();
        for stored in blocks {
            let completion = completions.get(&stored.instant()).copied().flatten();
            let stored = stored.load(&self.snapshot).await?;
            let shape = self.shape(&self.columns.stored, &slice.partition, stored.instant(), Medium::Log)?;
            let add = move || match buffer.add_block(&stored.block, &shape, completion) {
                Ok(()) => Ok(buffer),
                Err(error) => Err(stored.blame(error)),
            };
            buffer = self.env().compute(add).await?;
        }
        Ok(buffer.rows)
    }

    /// Passes the base rows to `then`, laid out as the merge takes them.
    async fn base_input(
        &self,
        slice: &FileSlice,
        by_position: bool,
        then: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Result<Batches> {
        let columns = self.columns.clone();
        if let Some(beneath) = self.slice_beneath(slice) {
            let output = Output::unfiltered(columns.stored.clone());
            let rows = Self::with_output(&self.snapshot, self.schema.clone(), output).await?.read(beneath);
            return Ok(rows.map(move |stored| then(columns.input_rows(&stored?, None)?)).boxed());
        }
        let Some(base) = &slice.base else { return Ok(stream::empty().boxed()) };
        let transform: Transform = Arc::new(move |stored, first| {
            let positions = by_position.then(|| UInt64Array::from_iter_values(first..first + stored.num_rows() as u64));
            then(columns.input_rows(&stored, positions)?)
        });
        // A base row that fails the filter can still defeat a log record that passes it. Only the key is safe to
        // prune by, since every version of a record has the same one.
        let key_fields = &self.snapshot.context.config.key_fields;
        let is_key = |column: &Column| column.path == [RECORD_KEY] || *key_fields == [column.to_string()];
        let by_key = |stats: &dyn Fn(&Column) -> ColumnStats| {
            self.may_match(&|column| if is_key(column) { stats(column) } else { ColumnStats::default() })
        };
        let shape = self.shape(&self.columns.stored, &slice.partition, base.time(), Medium::Base)?;
        base::scan(&self.snapshot, base, shape, &by_key, transform).await
    }

    fn slice_beneath(&self, slice: &FileSlice) -> Option<&FileSlice> {
        self.beneath.iter().find(|it| it.file_id == slice.file_id && it.partition == slice.partition)
    }

    fn may_match(&self, stats: &dyn Fn(&Column) -> ColumnStats) -> bool {
        !self.snapshot.context.settings.data_skipping || self.output.may_match(stats)
    }

    fn shape(&self, target: &SchemaRef, partition: &str, written_at: InstantTime, medium: Medium) -> Result<Shape> {
        self.schema.shape(&self.snapshot.context.config, target, partition, written_at, medium)
    }

    fn env(&self) -> &Env {
        &self.snapshot.context.env
    }
}

/// Positions tell apart base rows that share a key. One block without them puts the whole slice on keys.
fn have_positions(slice: &FileSlice, blocks: &[StoredBlock]) -> bool {
    blocks.iter().map(|stored| &stored.block.header).all(|header| {
        let is_for_base = |base: &DataFile| header.positions_base_instant_time.as_deref() == Some(&base.time());
        header.record_positions.is_some() && slice.base.as_ref().is_some_and(is_for_base)
    })
}

/// The files of `slice` that `instants` may have written. In version 6 a log can have more writers than it names.
pub(super) fn written_by(slice: &FileSlice, instants: &BTreeSet<InstantTime>, config: &TableConfig) -> FileSlice {
    let mut narrowed = slice.clone();
    narrowed.base.take_if(|base| !instants.contains(&base.time()));
    let may_be_shared = |log: &DataFile| config.may_share_logs() && (log.present || log.name.slice.is_none());
    narrowed.logs.retain(|log| instants.contains(&log.time()) || may_be_shared(log));
    narrowed
}

fn unmet_rows(merger: Arc<Merger>, output: Arc<Output>) -> impl Iterator<Item = Result<RecordBatch>> {
    full_batches((0..merger.source_count()).map(move |source| output.apply(merger.unmet_rows(source)?)))
}

/// Joins small batches into ones of the usual size.
fn full_batches(mut pieces: impl Iterator<Item = Result<RecordBatch>>) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut next_batch = move || {
        let (mut taken, mut rows) = (Vec::new(), 0);
        while rows < BATCH_ROWS
            && let Some(piece) = pieces.next().transpose()?
        {
            rows += piece.num_rows();
            taken.extend(Some(piece).filter(|piece| piece.num_rows() > 0));
        }
        taken.first().map(|first| concat_batches(first.schema_ref(), &taken).map_err(Error::damaged)).transpose()
    };
    std::iter::from_fn(move || next_batch().transpose())
}
