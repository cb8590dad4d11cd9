//! The ordered deletes that outlive a write's new base file, which cannot hold them.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{filter, filter_record_batch};
use futures::TryStreamExt;

use super::route::Load;
use super::tasks::Job;
use crate::files::layout::KEY_COLUMN;
use crate::read::Tombstones;
use crate::rows::precedence::DeleteMarks;
use crate::rows::source::Source;
use crate::spool::{Chunk, Spool};
use crate::view::FileSlice;
use crate::{Error, Result};

/// Those in the logs of `slice`, unless `load` replaces them.
pub(super) async fn stored(job: &Job<'_>, source: &Source, slice: &FileSlice, load: &Load) -> Result<Vec<Tombstones>> {
    let context = &job.output.context;
    if !context.keeps_ordered_deletes() || slice.logs.is_empty() {
        return Ok(Vec::new());
    }
    let logged = source.reader.whole_tombstones(slice).await?;
    let replacing = [load.inserts.as_slice(), &load.deletes].concat();
    // One that has lost to its row would win once an edit has lowered that row's ordering value.
    let mut beaten = Vec::new();
    if job.edit.is_some() && !logged.is_empty() {
        let keys: HashSet<&str> = logged.iter().flat_map(|found| found.keys.iter().flatten()).collect();
        let mut live = source.rows(slice);
        while let Some(rows) = live.try_next().await? {
            let found = rows.column(KEY_COLUMN).as_string::<i32>().iter().flatten().filter(|key| keys.contains(key));
            beaten.extend(found.map(str::to_owned));
        }
    }
    let choose = move || {
        let ordered = logged.iter().flat_map(|found| found.keys.iter().zip(&found.is_plain));
        let mut kept: HashSet<&str> = ordered.filter_map(|(key, is_plain)| key.filter(|_| !is_plain)).collect();
        beaten.iter().for_each(|key| _ = kept.remove(key.as_str()));
        for chunk in replacing.iter().take(if kept.is_empty() { 0 } else { usize::MAX }) {
            chunk.load()?.column(0).as_string::<i32>().iter().flatten().for_each(|key| _ = kept.remove(key));
        }
        let chosen = logged.iter().map(|found| with_keys(found, &kept)).collect::<Result<Vec<_>>>()?;
        Ok(chosen.into_iter().filter(|found| !found.is_plain.is_empty()).collect())
    };
    context.env.compute(choose).await
}

fn with_keys(all: &Tombstones, keys: &HashSet<&str>) -> Result<Tombstones> {
    let mask: BooleanArray = all.keys.iter().map(|key| key.map(|key| keys.contains(key))).collect();
    let select = |columns: &[ArrayRef]| -> Result<Vec<_>> {
        columns.iter().map(|column| filter(column, &mask).map_err(Error::damaged)).collect()
    };
    Ok(Tombstones {
        keys: filter(&all.keys, &mask).map_err(Error::damaged)?.as_string().clone(),
        ordering: select(&all.ordering)?,
        is_plain: vec![false; mask.true_count()],
        columns: select(&all.columns)?,
    })
}

/// Those that `load` brings. One that has lost to its row does no harm.
pub(super) async fn new(job: &Job<'_>, load: &Load) -> Result<Vec<Chunk>> {
    let (context, mut chunks) = (&job.output.context, load.tombstones.clone());
    if job.edit.is_some() || !context.keeps_ordered_deletes() || !context.can_mark_deletes(&job.output.layout.rows) {
        return Ok(chunks);
    }
    let (updates, marks, spool) = (load.updates.clone(), job.precedence.marks.clone(), job.spool.clone());
    chunks.extend(context.env.compute(move || marked_rows(&spool, &updates, &marks)).await?);
    Ok(chunks)
}

/// Those of `chunks` that are marked as deleted. It may block.
pub(super) fn marked_rows(spool: &Spool, chunks: &[Chunk], marks: &DeleteMarks) -> Result<Vec<Chunk>> {
    let mut found = Vec::new();
    for rows in chunks.iter().map(Chunk::load) {
        let rows = rows?;
        if let Some(marked) = marks.deleted_rows(&rows)? {
            found.push(spool.keep(filter_record_batch(&rows, &marked.into()).map_err(Error::invalid)?)?);
        }
    }
    Ok(found)
}
