//! Runs several batch streams at once and yields their batches as one stream.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt};

use super::Batches;
use crate::Result;

/// How far a stream reads ahead of its turn. Beyond this it is served out of turn rather than stalled, so small results
/// have a fixed order and large ones keep every core busy.
const READ_AHEAD_BYTES: usize = 4 << 20;

/// Keeps up to `width` of `streams` running. It ends after the first error.
pub(super) fn gather(streams: impl Iterator<Item = Batches> + Send + 'static, width: usize) -> Batches {
    Gather { waiting: Box::new(streams.fuse()), running: VecDeque::new(), width: width.max(1) }.boxed()
}

struct Gather {
    waiting: Box<dyn Iterator<Item = Batches> + Send>,
    running: VecDeque<Lane>,
    width: usize,
}

struct Lane {
    /// `None` once it has ended.
    stream: Option<Batches>,
    ready: VecDeque<(RecordBatch, usize)>,
    ready_bytes: usize,
}

impl Lane {
    fn is_full(&self) -> bool {
        self.ready_bytes >= READ_AHEAD_BYTES
    }

    /// Polls until the stream has work under way, or is far enough ahead.
    fn advance(&mut self, cx: &mut Context<'_>) -> Result<()> {
        while !self.is_full()
            && let Some(stream) = &mut self.stream
            && let Poll::Ready(item) = stream.poll_next_unpin(cx)
        {
            match item.transpose()? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    let bytes = batch.get_array_memory_size() + size_of::<RecordBatch>();
                    self.ready_bytes += bytes;
                    self.ready.push_back((batch, bytes));
                }
                None => self.stream = None,
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Option<RecordBatch> {
        let (batch, bytes) = self.ready.pop_front()?;
        self.ready_bytes -= bytes;
        Some(batch)
    }
}

impl Stream for Gather {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { waiting, running, width } = self.get_mut();
        loop {
            let room = *width - running.len();
            let started = waiting.by_ref().take(room);
            running.extend(started.map(|stream| Lane { stream: Some(stream), ready: VecDeque::new(), ready_bytes: 0 }));
            if let Err(error) = running.iter_mut().try_for_each(|lane| lane.advance(cx)) {
                running.clear();
                *waiting = Box::new(std::iter::empty());
                return Poll::Ready(Some(Err(error)));
            }
            let turn = running.iter().position(Lane::is_full).unwrap_or(0);
            let Some(lane) = running.get_mut(turn) else { return Poll::Ready(None) };
            match lane.take() {
                Some(batch) => return Poll::Ready(Some(Ok(batch))),
                None if lane.stream.is_some() => return Poll::Pending,
                None => running.pop_front(),
            };
        }
    }
}
