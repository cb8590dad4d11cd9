//! M8: for a stored time, an ordered delete keeps older records of its key out of later upserts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, take_arrays};
use md5::{Digest, Md5};

use super::Operation;
use super::stage::Staged;
use super::tombstones::marked_rows;
use crate::context::Context;
use crate::delete_files::{self, DeleteFile, ORDERING_FROM};
use crate::rows::precedence::{Contenders, Precedence};
use crate::rows::ranges::Loaded;
use crate::spool::{Chunk, total_rows};
use crate::timeline::InstantTime;
use crate::txn::Concurrent;
use crate::view::Snapshot;
use crate::{Error, Result};

type Scopes = BTreeMap<String, Vec<Chunk>>;

/// How the staged rows rank, if remembered deletes bear on them.
fn precedence(context: &Context, staged: &Staged) -> Option<Precedence> {
    let applies = context.settings.deletes_hours > 0 && staged.operation == Operation::Upsert;
    applies.then(|| staged.precedence(context)).filter(|precedence| !precedence.fields.is_empty())
}

/// The key itself is not kept, since it may have to be erased.
fn identities<'a>(scope: &'a str, rows: &'a RecordBatch) -> impl Iterator<Item = [u8; 16]> {
    let keys = rows.column(0).as_string::<i32>().iter().map(Option::unwrap_or_default);
    keys.map(move |key| Md5::new().chain_update(scope).chain_update([0]).chain_update(key).finalize().into())
}

fn contenders(precedence: &Precedence, rows: &RecordBatch) -> Result<Contenders> {
    precedence.contenders(&Loaded::of_batches(vec![rows.clone()]))
}

/// The staged rows that are deletes to remember, by scope.
pub(super) fn deletes(context: &Context, staged: &Staged) -> Result<Scopes> {
    let Some(Precedence { marks, .. }) = precedence(context, staged) else { return Ok(Scopes::new()) };
    let marked =
        |(scope, chunks): (&String, &Vec<Chunk>)| Ok((scope.clone(), marked_rows(&staged.spool, chunks, &marks)?));
    let mut scopes = staged.scopes.iter().map(marked).collect::<Result<Scopes>>()?;
    scopes.retain(|_, chunks| !chunks.is_empty());
    Ok(scopes)
}

/// Stores `deletes` for the write at `time`.
pub(super) async fn remember(
    context: &Context,
    time: InstantTime,
    staged: &Staged,
    deletes: &Scopes,
) -> Result<DeleteFile> {
    let (precedence, mut batches) = (staged.precedence(context), Vec::new());
    for (scope, chunk) in deletes.iter().flat_map(|(scope, chunks)| chunks.iter().map(move |chunk| (scope, chunk))) {
        let rows = chunk.load()?;
        let identities = FixedSizeBinaryArray::try_from_iter(identities(scope, &rows)).map_err(Error::invalid)?;
        let times = Int64Array::from_value(time.wall_ms().unwrap_or_default(), rows.num_rows());
        let known = [("identity".to_owned(), Arc::new(identities) as ArrayRef), ("time".to_owned(), Arc::new(times))];
        let ordering = (0..).map(|at| format!("ordering_{at}")).zip(precedence.columns(&rows)?);
        let columns = known.into_iter().chain(ordering).map(|(name, column)| (name, column, true));
        batches.push(RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::invalid)?);
    }
    let all = concat_batches(batches[0].schema_ref(), &batches).map_err(Error::invalid)?;
    DeleteFile::write(context, time, 0, &all).await
}

/// Takes out of `staged` the records that a delete which `snapshot` remembers holds off.
#[crate::boxed]
pub(super) async fn hold_off<'a>(snapshot: &'a Snapshot, staged: &'a mut Staged) -> Result<()> {
    let context = &snapshot.context;
    if precedence(context, staged).is_none() {
        return Ok(());
    }
    // A file that has gone was merged into one that the next listing shows.
    while !sift(context, staged, &delete_files::in_force(snapshot).await?).await? {}
    Ok(())
}

/// Refuses the commit of `staged` if one of the concurrent `writes` has deleted a key for which it brings an older record.
pub(super) async fn check(context: &Context, staged: &Staged, writes: &[Concurrent]) -> Result<()> {
    let files: Vec<_> = writes.iter().flat_map(|(_, metadata)| DeleteFile::named_by(metadata)).collect();
    let (mut sifted, count) =
        (staged.clone(), |it: &Staged| it.scopes.values().map(|it| total_rows(it)).sum::<usize>());
    // The rows of a distributed write are not here to compare.
    let is_distributed = staged.scopes.values().any(Vec::is_empty);
    if files.is_empty()
        || precedence(context, staged).is_none()
        || (!is_distributed && sift(context, &mut sifted, &files).await? && count(&sifted) == count(staged))
    {
        return Ok(());
    }
    context.env.mark("conflict-on-remembered-delete");
    Err(Error::conflict("a concurrent write has deleted a key for which this one may bring an older record"))
}

/// False if one of `files` is gone.
async fn sift(context: &Context, staged: &mut Staged, files: &[DeleteFile]) -> Result<bool> {
    let Some(precedence) = precedence(context, staged).filter(|_| !files.is_empty()) else { return Ok(true) };
    let Some((oldest, row)) = oldest_record(&precedence, staged)? else { return Ok(true) };
    // In a stream nearly every record is newer than every delete, and then no file is needed.
    let may_hold_off = |newest: &[ArrayRef]| {
        Ok::<_, Error>(oldest.comparable(newest)?.is_some_and(|newest| !oldest.replaces(Some(newest.get(0)), row)))
    };
    for file in files {
        if let Some(newest) = context.cache.recent::<Vec<ArrayRef>>(&file.path())
            && !may_hold_off(&newest)?
        {
            continue;
        }
        let Some(deletes) = file.read(context).await? else { return Ok(false) };
        let ordering = &deletes.columns()[ORDERING_FROM..];
        let Some(values) = oldest.comparable(ordering)? else { continue };
        let Some(newest) = (0..deletes.num_rows()).max_by_key(|row| values.get(*row)) else { continue };
        let newest = take_arrays(ordering, &Int64Array::from_value(newest as i64, 1), None).map_err(Error::damaged)?;
        let is_needed = may_hold_off(&newest)?;
        context.cache.add_recent(file.path(), Arc::new(newest), 1000);
        if !is_needed {
            continue;
        }
        let mut latest: HashMap<&[u8], &[u8]> = HashMap::new();
        for (row, identity) in deletes.column(0).as_fixed_size_binary().iter().enumerate() {
            let value = latest.entry(identity.unwrap_or_default()).or_default();
            *value = values.get(row).max(*value);
        }
        for (scope, chunks) in &mut staged.scopes {
            for chunk in chunks.iter_mut() {
                let rows = chunk.load()?;
                let ranks = contenders(&precedence, &rows)?;
                let stays = |(row, identity): (usize, [u8; 16])| {
                    ranks.is_delete(row) || ranks.replaces(latest.get(&identity[..]).copied(), row)
                };
                let kept: BooleanArray = identities(scope, &rows).enumerate().map(stays).map(Some).collect();
                if kept.false_count() > 0 {
                    context.env.mark("late-record-held-off");
                    *chunk = staged.spool.keep(filter_record_batch(&rows, &kept).map_err(Error::invalid)?)?;
                }
            }
            chunks.retain(|chunk| chunk.rows() > 0);
        }
        staged.scopes.retain(|_, chunks| !chunks.is_empty());
    }
    Ok(true)
}

/// The staged record with the least ordering value, among those of its chunk.
fn oldest_record(precedence: &Precedence, staged: &Staged) -> Result<Option<(Contenders, usize)>> {
    let mut oldest: Option<(Contenders, usize)> = None;
    for chunk in staged.scopes.values().flatten() {
        let ranks = contenders(precedence, &chunk.load()?)?;
        if let Some(row) = (0..chunk.rows()).filter(|row| !ranks.is_delete(*row)).min_by_key(|row| ranks.value(*row))
            && oldest.as_ref().is_none_or(|(other, at)| ranks.value(row) < other.value(*at))
        {
            oldest = Some((ranks, row));
        }
    }
    Ok(oldest)
}
