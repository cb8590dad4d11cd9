//! Writes a file group's changes to a new log.

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;

use super::rewrite::stamped;
use super::route::Load;
use super::tasks::Job;
use crate::error::{Error, Result};
use crate::files::layout::KEY_COLUMN;
use crate::files::log_writer::LogWriter;
use crate::format::log::OrderingValue;
use crate::format::payload::WriteStat;
use crate::rows::precedence::Precedence;

/// Ends `log` with `load`. `inserts_are_new` says whether its inserts are known not to be stored yet.
pub(super) async fn append(job: &Job<'_>, mut log: LogWriter, load: &Load, inserts_are_new: bool) -> Result<WriteStat> {
    let (mut inserted, mut updated, mut deleted) = (0, 0, log.deletes());
    let updates = load.updates.iter().chain(&load.tombstones).map(|chunk| (chunk, false));
    let chunks: Vec<_> = updates.chain(load.inserts.iter().map(|chunk| (chunk, inserts_are_new))).collect();
    for (chunk, is_new) in chunks {
        let rows = stamped(&job.stamp, chunk).await?;
        let marked = job.precedence.marks.deleted_rows(&rows)?;
        let deletes = marked.as_ref().map_or(0, BooleanBuffer::count_set_bits);
        *(if is_new { &mut inserted } else { &mut updated }) += rows.num_rows() - deletes;
        deleted += deletes;
        match marked {
            Some(marked) => write_with_deletes(job, &mut log, &rows, &marked).await?,
            None => log.write(&rows).await?,
        }
    }
    for chunk in load.deletes.clone() {
        let keys = job.output.context.env.compute(move || chunk.load()).await?;
        deleted += keys.num_rows();
        log.delete(keys.column(0).as_string().clone(), vec![OrderingValue::Plain; keys.num_rows()]).await?;
    }
    Ok(WriteStat {
        num_writes: (inserted + updated) as i64,
        num_inserts: inserted as i64,
        num_update_writes: updated as i64,
        num_deletes: deleted as i64,
        ..log.finish().await?
    })
}

/// Rows marked as deleted go to a delete block with their ordering values. Such a block would turn a null or the int 0
/// into a delete that always wins, and cannot hold every type, so those rows stay records and keep their mark.
async fn write_with_deletes(
    job: &Job<'_>,
    log: &mut LogWriter,
    rows: &RecordBatch,
    marked: &BooleanBuffer,
) -> Result<()> {
    let config = &job.output.context.config;
    // Before version 8 Hudi lets any delete block remove the base row, and Flink cannot follow a changelog past one.
    if !config.rule.ranks_delete_blocks
        || job.output.layout.is_changelog
        || (config.has_old_timeline() && !job.precedence.fields.is_empty())
    {
        return log.write(rows).await;
    }
    let mut values = delete_values(rows, job.precedence)?;
    let in_block = BooleanBuffer::collect_bool(rows.num_rows(), |row| marked.value(row) && values[row].is_some());
    let ordering = in_block.set_indices().filter_map(|row| values[row].take()).collect();
    let select = |keep: BooleanBuffer| filter_record_batch(rows, &BooleanArray::from(keep)).map_err(Error::invalid);
    log.write(&select(!&in_block)?).await?;
    log.delete(select(in_block)?.column(KEY_COLUMN).as_string().clone(), ordering).await
}

/// Each row's ordering value as a delete block holds it, if it can.
fn delete_values(rows: &RecordBatch, precedence: &Precedence) -> Result<Vec<Option<OrderingValue>>> {
    if precedence.fields.is_empty() || !precedence.deletes_compete {
        return Ok(vec![Some(OrderingValue::Plain); rows.num_rows()]);
    }
    let columns = precedence.columns(rows)?;
    let Ok(mut columns) = columns.iter().map(|column| OrderingValue::of_column(column)).collect::<Result<Vec<_>>>()
    else {
        return Ok(vec![None; rows.num_rows()]);
    };
    let value = |row: usize| {
        let mut parts: Vec<_> = columns.iter_mut().map(|column| std::mem::take(&mut column[row])).collect();
        match parts.as_slice() {
            _ if parts.contains(&OrderingValue::Plain) => None,
            [OrderingValue::Int(0)] => None,
            [_] => parts.pop(),
            _ => Some(OrderingValue::Array(parts)),
        }
    };
    Ok((0..rows.num_rows()).map(value).collect())
}
