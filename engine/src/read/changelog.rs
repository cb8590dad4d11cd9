//! Finds out whether a table is one of Flink's changelogs, which no property says.

use super::base::OpenBase;
use super::blocks::{self, LogFile};
use crate::config::TableType;
use crate::format::file_name::FileName;
use crate::format::log::BlockKind;
use crate::format::payload::WriteStat;
use crate::format::schema::OPERATION;
use crate::view::Snapshot;
use crate::{ErrorKind, Result};

/// Hudi goes by one file of the newest commit. If that lacks the column, it takes every logged delete for a row.
#[crate::boxed]
pub(crate) async fn is_changelog(snapshot: &Snapshot) -> Result<bool> {
    let context = &snapshot.context;
    if context.config.table_type == TableType::CopyOnWrite {
        return Ok(false);
    }
    if context.settings.is_changelog {
        return Ok(true);
    }
    for commit in snapshot.timeline.commits().rev() {
        let metadata = context.commit_metadata(commit).await?;
        let smallest = metadata.write_stats().min_by_key(|stat| (stat.num_writes == 0, stat.file_size_in_bytes));
        match smallest {
            Some(stat) if stat.is_plain() => return Ok(false),
            Some(stat) => match has_operations(snapshot, stat).await {
                Ok(Some(found)) => return Ok(found),
                Err(error) if error.kind() != ErrorKind::Cleaned => return Err(error),
                _ => {}
            },
            None => {}
        }
    }
    Ok(false)
}

/// `None` for a log that has only deletes.
async fn has_operations(snapshot: &Snapshot, stat: &WriteStat) -> Result<Option<bool>> {
    let size = stat.file_size_in_bytes.max(0).unsigned_abs();
    if FileName::in_path(&stat.path).is_some_and(|name| name.is_base()) {
        let base = OpenBase::at(snapshot, &stat.path, size).await?;
        return Ok(Some(base.parquet().schema().index_of(OPERATION).is_ok()));
    }
    let committed = std::iter::once(stat.log_offset.max(0).unsigned_abs()..size).collect();
    let blocks = blocks::list(snapshot, &[LogFile { path: stat.path.clone(), size, committed }], 0).await?;
    let last = blocks.iter().rfind(|stored| stored.block.kind != BlockKind::Delete);
    Ok(last.map(|stored| stored.has_operations()))
}
