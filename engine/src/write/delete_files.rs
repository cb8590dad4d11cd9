//! The files in which a table remembers its ordered deletes (M8). A file counts once the commit that names it has completed.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::Int64Type;
use xxhash_rust::xxh64::xxh64;

use super::conform::conform;
use crate::context::Context;
use crate::env::join;
use crate::format::parquet_file::guarded;
use crate::format::payload::CommitMetadata;
use crate::timeline::{History, InstantTime};
use crate::view::Snapshot;
use crate::wire::{decode_batches, encode_batches};
use crate::{Error, Result};

const FOLDER: &str = ".hoodie/.drawstring/deletes";
/// The key of commit metadata that names a commit's files, with commas.
pub(super) const NAMED: &str = "drawstring.deletes";
/// The columns are a hash of the record's identity, the time of its delete, and its ordering values.
pub(super) const TIME_COLUMN: usize = 1;
pub(super) const ORDERING_FROM: usize = 2;
/// So many small files of archived commits become one.
const MERGED_AT_ONCE: usize = 16;
const SMALL_BYTES: u64 = 4 << 20;

/// A merged file sorts after those that it replaces, so a listing that misses one of them shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeleteFile {
    /// The newest of the commits that it holds the deletes of.
    time: InstantTime,
    /// How many merges it has been through.
    merges: u32,
    hash: u64,
}

impl fmt::Display for DeleteFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08}-{:016x}.arrows", self.time, self.merges, self.hash)
    }
}

/// Deletes from before this time, on the timeline's clock, are forgotten.
fn kept_from_ms(context: &Context) -> i64 {
    context.wall_clock_ms() - i64::from(context.settings.deletes_hours) * 3_600_000
}

impl DeleteFile {
    fn parse(name: &str) -> Option<Self> {
        let [time, merges, hash] = Vec::from_iter(name.strip_suffix(".arrows")?.split('-'))[..] else { return None };
        Some(Self {
            time: InstantTime::parse(time)?,
            merges: merges.parse().ok()?,
            hash: u64::from_str_radix(hash, 16).ok()?,
        })
    }

    pub fn named_by(commit: &CommitMetadata) -> impl Iterator<Item = Self> {
        commit.extra_metadata.get(NAMED).into_iter().flat_map(|names| names.split(',')).filter_map(Self::parse)
    }

    pub fn path(self) -> String {
        join(FOLDER, &self.to_string())
    }

    fn has_expired(self, context: &Context) -> bool {
        self.time.wall_ms().is_none_or(|time| time < kept_from_ms(context))
    }

    pub async fn write(context: &Context, time: InstantTime, merges: u32, deletes: &RecordBatch) -> Result<Self> {
        let bytes = encode_batches(deletes.schema_ref(), std::slice::from_ref(deletes))?;
        let file = Self { time, merges, hash: xxh64(&bytes, 0) };
        context.put(&file.path(), bytes).await.map(|()| file)
    }

    /// Its deletes that have not expired. `None` if it is gone.
    pub async fn read(self, context: &Context) -> Result<Option<RecordBatch>> {
        let Some(bytes) = context.env.store.find(&self.path()).await? else { return Ok(None) };
        let kept_from = kept_from_ms(context);
        let decode = || {
            let (schema, batches) =
                (xxh64(&bytes, 0) == self.hash).then(|| guarded(|| decode_batches(&bytes)))?.ok()?;
            let deletes = concat_batches(&schema, &batches).ok().filter(|it| it.num_columns() > ORDERING_FROM)?;
            deletes.column(0).as_fixed_size_binary_opt()?;
            let times = deletes.column(TIME_COLUMN).as_primitive_opt::<Int64Type>()?;
            filter_record_batch(&deletes, &BooleanArray::from_unary(times, |time| time >= kept_from)).ok()
        };
        decode().map(Some).ok_or_else(|| {
            Error::damaged(format!("{} is damaged; if you remove it, its deletes hold off no late record", self.path()))
        })
    }
}

/// Whether the table still remembers deletes of `commit`.
pub(crate) fn has_deletes_in_force(context: &Context, commit: &CommitMetadata) -> bool {
    DeleteFile::named_by(commit).any(|file| !file.has_expired(context))
}

struct Listed {
    file: DeleteFile,
    size: u64,
    counts: bool,
    /// No restore can undo it any more.
    is_settled: bool,
}

async fn list(snapshot: &Snapshot) -> Result<Vec<Listed>> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    let stored = context.env.store.list(FOLDER).await?.files;
    let stored: Vec<_> = stored.iter().filter_map(|it| Some((DeleteFile::parse(&it.name)?, it.size))).collect();
    let times: BTreeSet<_> = stored.iter().filter(|(file, _)| file.merges == 0).map(|(file, _)| file.time).collect();
    let active: Vec<_> = timeline.commits().filter(|commit| times.contains(&commit.time)).collect();
    let older: Vec<_> = times.into_iter().filter(|time| snapshot.loaded.writer_of(*time).is_none()).collect();
    let names =
        |commits: Vec<Arc<CommitMetadata>>| BTreeSet::from_iter(commits.iter().flat_map(|it| DeleteFile::named_by(it)));
    let active = names(context.commit_metadata_of(&active).await?);
    let archived = names(History::commits(context, Some(&older)).await?.into_values().map(|it| it.1).collect());
    let describe = |(file, size): (DeleteFile, u64)| {
        let is_settled = file.merges > 0 || archived.contains(&file);
        Listed { file, size, is_settled, counts: is_settled || active.contains(&file) }
    };
    Ok(stored.into_iter().map(describe).collect())
}

/// The files whose deletes hold off late records at `snapshot`.
pub(super) async fn in_force(snapshot: &Snapshot) -> Result<Vec<DeleteFile>> {
    let listed = list(snapshot).await?.into_iter();
    Ok(listed.filter(|it| it.counts && !it.file.has_expired(&snapshot.context)).map(|it| it.file).collect())
}

/// Removes the files that have expired, and merges small ones. It needs no lock, since what is settled stays true.
pub(super) async fn tidy(snapshot: &Snapshot) -> Result<()> {
    let context = &snapshot.context;
    let (mut doomed, mut small): (Vec<_>, Vec<_>) =
        list(snapshot).await?.into_iter().partition(|it| it.file.has_expired(context));
    small.retain(|it| it.is_settled && it.size < SMALL_BYTES);
    small.truncate(MERGED_AT_ONCE);
    if let Some(newest) =
        small.last().filter(|_| small.len() >= context.env.size(MERGED_AT_ONCE, 2).min(MERGED_AT_ONCE))
    {
        let mut all = Vec::new();
        for Listed { file, .. } in small.iter().rev() {
            // Another is merging them.
            let Some(deletes) = file.read(context).await? else { return Ok(()) };
            // An ordering column may have been widened.
            all.push(conform(&deletes, &all.first().unwrap_or(&deletes).schema())?);
        }
        let deletes = concat_batches(all[0].schema_ref(), &all).map_err(Error::damaged)?;
        DeleteFile::write(context, newest.file.time, newest.file.merges.saturating_add(1), &deletes).await?;
        context.env.mark("remembered-deletes-merged");
        doomed.extend(small);
    }
    context.delete_all(Vec::from_iter(doomed.iter().map(|it| it.file.path()))).await
}
