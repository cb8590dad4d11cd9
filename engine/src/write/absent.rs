//! Columns that an input does not mention, as JSON need not. They are null in new rows, and must erase no stored value.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Schema;
use futures::TryStreamExt;

use super::Operation;
use super::sizing::{Task, TaskKind};
use super::stage::Staged;
use crate::files::layout::FileLayout;
use crate::format::schema::RECORD_KEY;
use crate::read::SliceReader;
use crate::rows::precedence::DeleteMarks;
use crate::rows::stored_keys;
use crate::view::Snapshot;
use crate::{Error, Result};

/// The key of metadata that marks an input's field as one that was filled with nulls.
#[doc(hidden)]
pub const ABSENT_COLUMN: &str = "drawstring.absent";

pub(super) async fn check(snapshot: &Snapshot, staged: &Staged, layout: &FileLayout, tasks: &[Task]) -> Result<()> {
    if staged.absent.is_empty() || staged.operation != Operation::Upsert {
        return Ok(());
    }
    let (config, marks) = (&snapshot.context.config, DeleteMarks::of(&snapshot.context.config));
    let is_needed = |name: &String| {
        let is_key = name == RECORD_KEY || config.key_fields.iter().any(|key| key.split('.').next() == Some(name));
        is_key || staged.absent.contains(name)
    };
    let needed: Vec<_> = layout.rows.fields().iter().filter(|field| is_needed(field.name())).cloned().collect();
    let reader = SliceReader::new(snapshot, Arc::new(Schema::new(needed))).await?;
    for Task { kind, load, .. } in tasks {
        let (TaskKind::Rewrite(slice) | TaskKind::Append { slice: Some(slice), .. }) = kind else { continue };
        // An upsert deletes a key where its row moves away, and under the bucket index its inserts may be updates.
        let mut replaced = HashSet::new();
        for chunk in load.updates.iter().chain(&load.deletes).chain(&load.inserts) {
            let rows = chunk.load()?;
            let deleted = marks.deleted_rows(&rows)?;
            let keys = rows.column(0).as_string::<i32>().iter().enumerate();
            let puts = keys.filter(|(row, _)| deleted.as_ref().is_none_or(|deleted| !deleted.value(*row)));
            replaced.extend(puts.filter_map(|(_, key)| key.map(str::to_owned)));
        }
        let mut stored = reader.read(slice);
        while let Some(rows) = stored.try_next().await? {
            let keys = stored_keys(config, &rows)?;
            for row in (0..keys.len()).filter(|&row| replaced.contains(keys.value(row))) {
                let has_value = |name: &&String| rows.column_by_name(name).is_some_and(|column| column.is_valid(row));
                if let Some(name) = staged.absent.iter().find(has_value) {
                    return Err(Error::invalid(format!(
                        "the input lacks column {name}, and the upsert would erase its value for key {:?}; `write --partial` \
                         keeps it, and --null-missing-columns writes null there",
                        keys.value(row)
                    )));
                }
            }
        }
    }
    Ok(())
}
