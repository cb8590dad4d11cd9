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
/// How many streams may get ahead of the first, for each further core.
const LANES_PER_CORE: usize = 4;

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

impl Gather {
    fn advance(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.running.iter_mut().try_for_each(|lane| lane.advance(cx))?;
        while self.has_room()
            && let Some(stream) = self.waiting.next()
        {
            let mut lane = Lane { stream: Some(stream), ready: VecDeque::new(), ready_bytes: 0 };
            lane.advance(cx)?;
            self.running.push_back(lane);
        }
        Ok(())
    }

    /// A short stream that has ended and waits for its turn leaves its core to the next.
    fn has_room(&self) -> bool {
        self.running.iter().filter(|lane| lane.stream.is_some()).count() < self.width
            && self.running.len() <= (self.width - 1) * LANES_PER_CORE
    }
}

impl Stream for Gather {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Err(error) = self.advance(cx) {
                self.running.clear();
                self.waiting = Box::new(std::iter::empty());
                return Poll::Ready(Some(Err(error)));
            }
            let running = &mut self.running;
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int32Array};
    use futures::channel::oneshot;
    use futures::{FutureExt, TryStreamExt, stream};

    use super::*;

    #[test]
    fn later_streams_run_while_the_first_waits_and_keep_their_order() {
        let rows = |count| {
            let column: ArrayRef = std::sync::Arc::new(Int32Array::new_null(count));
            Ok(RecordBatch::try_from_iter([("n", column)]).unwrap())
        };
        let (sender, receiver) = oneshot::channel();
        let streams = [
            stream::once(receiver.map(move |sent| rows(sent.unwrap()))).boxed(),
            stream::iter([rows(2)]).boxed(),
            stream::once(async move { sender.send(1).map(|()| rows(3)).unwrap() }).boxed(),
        ];
        let mut sizes = gather(streams.into_iter(), 2).map_ok(|rows| rows.num_rows()).try_collect::<Vec<_>>();
        let sizes = (0..2).find_map(|_| (&mut sizes).now_or_never());
        assert_eq!(sizes.unwrap().unwrap(), [1, 2, 3]);
    }
}
