//! Finds the log blocks of a slice that apply, and the order in which they do.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use drawstring_kernel::merging;
use futures::{StreamExt, TryStreamExt, stream};

use super::{fetch, fetch_and_keep};
use crate::env::Env;
use crate::format::log::{self, Block, BlockKind};
use crate::format::schema::OPERATION;
use crate::timeline::InstantTime;
use crate::view::Snapshot;
use crate::{Error, Result};

/// How much of a log that is too large to keep is held at a time, unless one block is larger.
const WINDOW_BYTES: usize = 8 << 20;
const ROLLBACK_COMMAND: &str = "0";

pub(super) struct LogFile {
    pub(super) path: String,
    pub(super) size: u64,
    /// The bytes that commits are known to have written. Damage elsewhere is the debris of a failed write.
    pub(super) committed: Vec<Range<u64>>,
}

impl LogFile {
    fn is_committed(&self, span: &Range<u64>) -> bool {
        self.committed.iter().any(|committed| committed.start.max(span.start) < committed.end.min(span.end))
    }
}

/// A block and where it lies.
pub(super) struct StoredBlock {
    path: Arc<str>,
    span: Range<u64>,
    pub(super) block: Block,
    /// False if the content was dropped to save memory.
    is_loaded: bool,
}

impl StoredBlock {
    pub(super) fn instant(&self) -> InstantTime {
        InstantTime::of(self.block.header.instant_time.as_deref().unwrap_or_default())
    }

    pub(super) fn size(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Whether it is a block of Flink's changelog.
    pub(super) fn has_operations(&self) -> bool {
        self.block.header.schema.as_ref().is_some_and(|schema| schema.contains(OPERATION))
    }

    /// Names this block in `error`.
    pub(super) fn blame(&self, error: Error) -> Error {
        at_offset(error, &self.path, self.span.start)
    }

    pub(super) async fn load(mut self, snapshot: &Snapshot) -> Result<Self> {
        if !self.is_loaded {
            let bytes = fetch(snapshot, &self.path, self.span.clone()).await?;
            self.block = Block::parse(&bytes).map_err(|error| self.blame(error))?;
            self.is_loaded = true;
        }
        Ok(self)
    }
}

/// Every intact block of `logs`, in order. Contents are kept only if the logs fit in `memory` bytes.
pub(super) async fn list(snapshot: &Snapshot, logs: &[LogFile], memory: usize) -> Result<Vec<StoredBlock>> {
    let fits = logs.iter().map(|log| log.size).sum::<u64>() <= memory as u64;
    let files: Vec<_> = logs.iter().map(|log| list_file(snapshot, log, fits)).collect();
    stream::iter(files).buffered(if fits { snapshot.context.env.io_parallelism() } else { 1 }).try_concat().await
}

async fn list_file(snapshot: &Snapshot, file: &LogFile, keep_contents: bool) -> Result<Vec<StoredBlock>> {
    if let Some(written) = file.committed.iter().map(|span| span.end).max().filter(|end| *end > file.size) {
        let LogFile { path, size, .. } = file;
        return Err(Error::damaged(match size {
            0 => format!("{path}: it is empty"),
            _ => format!("{path}: it ends at offset {size}, but its commit wrote {written} bytes"),
        }));
    }
    let path: Arc<str> = file.path.as_str().into();
    let mut window_size = if keep_contents { file.size } else { snapshot.context.env.size(WINDOW_BYTES, 600) as u64 };
    let (mut blocks, mut next) = (Vec::new(), 0);
    while next < file.size {
        let window = next..file.size.min(next.saturating_add(window_size));
        let is_last = window.end == file.size;
        let bytes = fetch_and_keep(snapshot, &path, window.clone()).await?;
        for entry in log::scan(bytes.clone()) {
            let span = next..next + entry.length as u64;
            // The window's edge makes a whole block look torn.
            if !is_last && entry.block.is_err() {
                break;
            }
            next = span.end;
            match entry.block {
                Ok(mut block) => {
                    if !keep_contents {
                        block.content = Bytes::new();
                    }
                    blocks.push(StoredBlock { path: path.clone(), span, block, is_loaded: keep_contents });
                }
                Err(error) if file.is_committed(&span) => return Err(at_offset(error, &path, span.start)),
                Err(_) => {}
            }
        }
        if is_last {
            break;
        }
        if next == window.start {
            let first_block = Block::declared_length(&bytes).ok().map(|length| length as u64);
            window_size = first_block.filter(|length| *length > window_size).unwrap_or(window_size.saturating_mul(2));
        }
    }
    if file.is_committed(&(next..file.size)) {
        return Err(at_offset(Error::damaged("the file ends inside a block"), &path, next));
    }
    Ok(blocks)
}

/// The data and delete blocks that count, in the order in which they apply.
pub(super) fn applicable(
    env: &Env,
    mut blocks: Vec<StoredBlock>,
    is_visible: &dyn Fn(InstantTime) -> bool,
) -> Result<Vec<StoredBlock>> {
    blocks.retain(|stored| stored.block.kind != BlockKind::Cdc);
    let mut described = Vec::with_capacity(blocks.len());
    for stored in &blocks {
        let header = &stored.block.header;
        described.push(match (stored.block.kind, header.command_type.as_deref(), &header.target_instant_time) {
            (BlockKind::Command, Some(ROLLBACK_COMMAND), Some(target)) => {
                merging::Block::Rollback { target: InstantTime::of(target) }
            }
            (BlockKind::Command, ..) => return Err(stored.blame(Error::damaged("the command is not a rollback"))),
            _ if header.instant_time.is_none() => return Err(stored.blame(Error::damaged("it has no instant time"))),
            _ => merging::Block::Changes {
                time: stored.instant(),
                supersedes: header.compacted_block_times.iter().map(|time| InstantTime::of(time)).collect(),
            },
        });
    }
    let order = merging::block_order(env.protocol(), &described, is_visible);
    let mut blocks: Vec<_> = blocks.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|position| blocks[position].take()).collect())
}

fn at_offset(error: Error, path: &str, offset: u64) -> Error {
    error.context(format_args!("{path}: block at offset {offset}"))
}
