//! Keeps the files of remembered deletes few (M8).

use arrow::compute::concat_batches;

use super::conform::conform;
use crate::delete_files::{self, DeleteFile, Listed};
use crate::view::Snapshot;
use crate::{Error, Result};

/// So many small files of archived commits become one.
const MERGED_AT_ONCE: usize = 16;
const SMALL_BYTES: u64 = 4 << 20;

/// Removes the files that have expired, and merges small ones. It needs no lock, since what is settled stays true.
pub(super) async fn run(snapshot: &Snapshot) -> Result<()> {
    let context = &snapshot.context;
    let files = delete_files::list(snapshot).await?;
    let (mut doomed, mut small): (Vec<_>, Vec<_>) = files.iter().partition(|it| it.file.has_expired(context));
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
