//! Streams of batches: the one that a query returns, and helpers that build them.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::{BATCH_ROWS, Batches};
use crate::Result;
use crate::env::Env;
use crate::timeline::InstantTime;

/// The rows of a query, as Arrow batches in no particular order. It ends after the first error.
pub struct BatchStream {
    pub(super) schema: SchemaRef,
    pub(super) checkpoint: Option<InstantTime>,
    pub(super) batches: Batches,
}

impl BatchStream {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The completion time up to which the rows reflect every commit.
    ///
    /// Once the stream has ended without an error, [`Read::since`](crate::Read::since) with this time gives exactly
    /// what has changed afterwards. It is `None` before the first commit, and for time travel.
    pub fn checkpoint(&self) -> Option<&str> {
        self.checkpoint.as_deref()
    }

    pub(super) fn limited(self, rows: usize) -> Self {
        let first = stream::try_unfold((self.batches, rows), async |(mut batches, left)| {
            let next = if left > 0 { batches.try_next().await? } else { None };
            let taken = next.map(|batch| batch.slice(0, batch.num_rows().min(left)));
            Ok(taken.map(|batch| (batch.clone(), (batches, left - batch.num_rows()))))
        });
        Self { schema: self.schema, checkpoint: None, batches: first.boxed() }
    }
}

impl Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = std::task::ready!(self.batches.poll_next_unpin(cx));
        if !matches!(next, Some(Ok(_))) {
            self.batches = stream::empty().boxed();
        }
        Poll::Ready(next)
    }
}

impl fmt::Debug for BatchStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schema, checkpoint, .. } = self;
        f.debug_struct("BatchStream").field("schema", schema).field("checkpoint", checkpoint).finish_non_exhaustive()
    }
}

/// The stream that `open` gives. Nothing happens until it is polled.
pub(super) fn deferred(open: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    open.try_flatten_stream().boxed()
}

/// Drives an iterator that computes or blocks, a few batches at a time.
pub(super) fn computed(env: &Env, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let env = env.clone();
    let steps = stream::try_unfold(Some(batches), move |batches| {
        let env = env.clone();
        async move {
            let Some(mut batches) = batches else { return Ok(None) };
            let step_rows = env.size(2 * BATCH_ROWS, 1);
            let step = env.compute(move || {
                let (mut step, mut rows) = (Vec::new(), 0);
                while rows < step_rows {
                    let Some(batch) = batches.next().transpose()? else { return Ok((step, None)) };
                    rows += batch.num_rows();
                    step.push(batch);
                }
                Ok((step, Some(batches)))
            });
            step.await.map(Some)
        }
    });
    steps.map_ok(|step| stream::iter(step).map(Ok)).try_flatten().boxed()
}
