//! Cuts a write's input into pieces that one task can stage.

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::spool::batch_bytes;

/// Runs of batches that have one schema and make up about `limit_bytes`. A much larger batch is cut up.
pub(super) fn windows<'a>(
    input: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
    limit_bytes: usize,
) -> impl Stream<Item = Result<Vec<RecordBatch>>> + Send + 'a {
    stream::try_unfold((input.fuse().boxed(), None::<RecordBatch>), move |(mut input, mut carried)| async move {
        let (mut window, mut bytes) = (Vec::<RecordBatch>::new(), 0);
        while bytes <= limit_bytes {
            let next = match carried.take() {
                Some(batch) => Some(batch),
                None => input.try_next().await?,
            };
            let Some(batch) = next else { break };
            if window.first().is_some_and(|first| first.schema_ref() != batch.schema_ref()) {
                carried = Some(batch);
                break;
            }
            let (size, rows) = (batch_bytes(&batch), batch.num_rows());
            if size > 2 * limit_bytes && rows > 1 {
                let count = (rows * limit_bytes / size).max(1);
                carried = Some(batch.slice(count, rows - count));
                window.push(batch.slice(0, count));
                break;
            }
            bytes += size.max(1);
            window.push(batch);
        }
        Ok((!window.is_empty()).then_some((window, (input, carried))))
    })
}
