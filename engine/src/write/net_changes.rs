//! The statistics and the change log of a file group that several writes of one transaction have changed.

use std::collections::HashSet;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use futures::TryStreamExt;

use super::cdc::{CdcWriter, Changes};
use crate::config::CdcMode;
use crate::files::TaskOutput;
use crate::files::layout::KEY_COLUMN;
use crate::format::payload::{NO_PREVIOUS_COMMIT, WriteStat};
use crate::index::KeyTable;
use crate::read::Batches;
use crate::timeline::{GroupId, InstantTime};
use crate::{Error, Result};

/// The commit time and the sequence number come before the key.
fn texts(rows: &RecordBatch, column: usize) -> impl Iterator<Item = &str> {
    rows.column(column).as_string::<i32>().iter().map(Option::unwrap_or_default)
}

fn identities(rows: &RecordBatch) -> impl Iterator<Item = String> {
    texts(rows, KEY_COLUMN - 1).zip(texts(rows, KEY_COLUMN)).map(|(number, key)| format!("{number} {key}"))
}

/// Logs how the rows `after` the transaction differ from those `before` it, and names the log in `base`.
pub(super) async fn log(
    output: &TaskOutput,
    mode: CdcMode,
    [mut before, mut after]: [Batches; 2],
    base: &mut WriteStat,
) -> Result<()> {
    let (mut kept, mut written) = (HashSet::new(), Vec::new());
    while let Some(rows) = after.try_next().await? {
        let is_ours: BooleanArray = texts(&rows, 0).map(|time| Some(time == &*output.time())).collect();
        kept.extend(identities(&rows).zip(is_ours.values()).filter(|(_, is_ours)| !is_ours).map(|(row, _)| row));
        written.push(filter_record_batch(&rows, &is_ours).map_err(Error::invalid)?);
    }
    let written = concat_batches(&output.layout.rows, &written).map_err(Error::invalid)?;
    let keys = KeyTable::new(written.column(KEY_COLUMN).as_string().clone(), |_, _| false);
    let mut is_update = vec![false; written.num_rows()];
    let mut log = CdcWriter::create(output, mode, &base.partition_path, &base.file_id).await?;
    while let Some(rows) = before.try_next().await? {
        let gone =
            (0..).zip(identities(&rows).zip(texts(&rows, KEY_COLUMN))).filter(|(_, (row, _))| !kept.contains(row));
        let mut successor = |key| keys.find(key).filter(|new| !std::mem::replace(&mut is_update[*new as usize], true));
        let pairs = gone.map(|(row, (_, key))| (Some(row), successor(key))).collect();
        log.write(Changes { before: rows.clone(), after: written.clone(), pairs }).await?;
    }
    let pairs = (0..).zip(is_update).filter(|(_, is_update)| !is_update).map(|(row, _)| (None, Some(row))).collect();
    log.write(Changes { before: written.clone(), after: written, pairs }).await?;
    log.finish(base).await
}

pub(super) fn group_of(stat: &WriteStat) -> GroupId {
    (stat.partition_path.clone(), stat.file_id.clone())
}

/// A base file that takes over from the transaction's `superseded` files of its group follows what they followed.
pub(super) fn in_place_of(mut base: WriteStat, superseded: &[WriteStat], time: InstantTime) -> WriteStat {
    let group = group_of(&base);
    let earlier: Vec<_> = superseded.iter().filter(|stat| group_of(stat) == group).collect();
    let Some(first) = earlier.first().filter(|_| base.log_version == 0) else { return base };
    // A log mostly names its own commit, and then the base file knows better.
    if first.prev_commit != *time {
        base.prev_commit.clone_from(&first.prev_commit);
        base.prev_base_file = if first.log_version == 0 { &first.prev_base_file } else { &first.base_file }.clone();
    } else if base.prev_commit == *time {
        (base.prev_commit, base.prev_base_file) = (NO_PREVIOUS_COMMIT.to_owned(), None);
    }
    if base.prev_commit == NO_PREVIOUS_COMMIT {
        return WriteStat { num_inserts: base.num_writes, num_update_writes: 0, num_deletes: 0, ..base };
    }
    for stat in earlier {
        base.num_inserts += stat.num_inserts;
        base.num_update_writes += stat.num_update_writes;
        base.num_deletes += stat.num_deletes;
    }
    base
}
