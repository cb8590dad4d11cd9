//! Reading the files of one group of the metadata table, and merging what they say about each key.

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::inner::{Group, Inner, Reader};
use super::record::{Codec, Record};
use crate::context::Context;
use crate::env::at_once;
use crate::format::hfile::{Cell, HFile, Keys, TRAILER_LENGTH, Trailer};
use crate::format::log::{Block, BlockKind, Header, MAGIC};
use crate::timeline::InstantTime;
use crate::view::{DataFile, Snapshot};
use crate::{Error, Result};

/// A file up to this size is fetched whole, and kept.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// Enough for a log block's header, or for the trailer and root index of most HFiles.
const GUESS_BYTES: u64 = 64 << 10;
/// Inflating this much is worth a trip to another thread.
const OFFLOAD_BYTES: usize = 64 << 10;

/// One version of a key, still encoded.
pub(crate) struct Version {
    pub key: Bytes,
    /// Absent for a delete.
    pub value: Option<(Arc<Codec>, Bytes)>,
}

/// A base file or a block of a log, in order of key.
pub(crate) struct Run {
    /// Absent for deletes, whose cells have no value.
    pub codec: Option<Arc<Codec>>,
    pub cells: Box<dyn Iterator<Item = Result<Cell>> + Send>,
    pub count: usize,
    /// As stored.
    pub bytes: usize,
}

/// The record that the versions of one key add up to.
pub(crate) fn merge(versions: &[Version]) -> Result<Option<Record>> {
    let mut merged = Record::Deleted;
    for version in versions {
        let decoded = version.value.as_ref().map_or(Ok(Record::Deleted), |(codec, datum)| codec.decode(datum));
        merged = merged.merge(decoded.map_err(|error| error.context(format!("key {}", version.key.escape_ascii())))?);
    }
    Ok(merged.settled())
}

/// A base file, or a block of a log.
struct Part {
    header: Header,
    content: Content,
}

enum Content {
    Cells { file: HFile, start: u64, codec: Arc<Codec> },
    Deletes(Vec<Bytes>),
    Command,
}

/// A file whose indexes have been read.
pub(super) struct Opened {
    source: Source,
    parts: Vec<Part>,
}

struct Source {
    path: String,
    whole: Option<Bytes>,
}

impl Reader {
    /// Every version of `keys` in `group`, by key and then in the order of the files.
    pub(super) async fn versions(&self, group: &Group, keys: &Keys<'_>) -> Result<Vec<Version>> {
        let (context, opened) = (&self.inner.context, self.inner.open_all(&group.files).await?);
        let mut versions = Vec::new();
        for (source, part) in counting_parts(&opened, &self.snapshot) {
            match &part.content {
                Content::Cells { file, start, codec } => {
                    let cells = source.look_up(context, file, *start, keys).await;
                    for Cell { key, value } in cells.map_err(|error| source.blame(error))? {
                        versions.push(Version { key, value: Some((codec.clone(), value)) });
                    }
                }
                Content::Deletes(deleted) => {
                    let wanted = deleted.iter().filter(|key| keys.contains(key));
                    versions.extend(wanted.map(|key| Version { key: key.clone(), value: None }));
                }
                Content::Command => {}
            }
        }
        versions.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(versions)
    }

    /// All that `group` holds, still compressed, in the order in which it applies.
    pub(crate) async fn runs(&self, group: &Group) -> Result<Vec<Run>> {
        let (context, opened) = (&self.inner.context, self.inner.open_all(&group.files).await?);
        let mut runs = Vec::new();
        for (source, part) in counting_parts(&opened, &self.snapshot) {
            match &part.content {
                Content::Cells { file, start, codec } => {
                    runs.push(source.run(context, file, *start, codec).await.map_err(|error| source.blame(error))?);
                }
                Content::Deletes(deleted) => {
                    let (mut keys, count) = (deleted.clone(), deleted.len());
                    keys.sort_unstable();
                    let cells = Box::new(keys.into_iter().map(|key| Ok(Cell { key, value: Bytes::new() })));
                    runs.push(Run { codec: None, cells, count, bytes: 0 });
                }
                Content::Command => {}
            }
        }
        Ok(runs)
    }
}

impl Inner {
    pub(super) async fn open_all(&self, files: &[DataFile]) -> Result<Vec<Arc<Opened>>> {
        let opening: Vec<_> = files.iter().map(|file| self.open(file)).collect();
        stream::iter(opening).buffered(self.context.env.io_parallelism()).try_collect().await
    }

    async fn open(&self, file: &DataFile) -> Result<Arc<Opened>> {
        // A log of table version 6 grows.
        let id = format!("{} {}", file.path, file.size);
        if let Some(opened) = self.context.cache.recent(&id) {
            return Ok(opened);
        }
        let mut source = Source { path: file.path.clone(), whole: None };
        let parts = self.read_parts(&mut source, file).await.map_err(|error| source.blame(error))?;
        let opened = Arc::new(Opened { source, parts });
        self.context.cache.add_recent(id, opened.clone(), file.size.min(SMALL_FILE_BYTES) as usize);
        Ok(opened)
    }

    async fn read_parts(&self, source: &mut Source, file: &DataFile) -> Result<Vec<Part>> {
        let context = &self.context;
        if let Some(written) = file.written.filter(|written| file.size < written.size) {
            let message = format!("it has {} of the {} bytes that were written", file.size, written.size);
            return Err(Error::damaged(message));
        }
        if file.size <= context.env.size(SMALL_FILE_BYTES as usize, 4000) as u64 {
            source.whole = Some(match context.kept_range(&file.path, &(0..file.size)) {
                Some(written) => written,
                None => source.fetch(context, 0..file.size).await?,
            });
        }
        if file.name.is_base() {
            let content = self.open_cells(source, 0..file.size, None).await?;
            return Ok(vec![Part { header: Header::default(), content }]);
        }
        let (mut parts, mut offset) = (Vec::new(), 0);
        while file.size - offset >= MAGIC.len() as u64 {
            let start = source.fetch(context, offset..file.size.min(offset + GUESS_BYTES)).await?;
            let at = |error: Error| error.context(format!("block at offset {offset}"));
            let length = Block::declared_length(&start).map_err(at)? as u64;
            let (kind, header, within) = Block::parse_start(&start).map_err(at)?;
            if length > file.size - offset || within.end as u64 > length {
                return Err(at(Error::damaged("it runs past the end of the file")));
            }
            let range = offset + within.start as u64..offset + within.end as u64;
            let content = match kind {
                BlockKind::HFile => self.open_cells(source, range, header.schema.as_deref()).await.map_err(at)?,
                BlockKind::Delete => {
                    let block = Block { kind, header: Header::default(), content: source.fetch(context, range).await? };
                    let keys = block.deletes().map_err(at)?.keys;
                    let all = Bytes::copy_from_slice(keys.value_data());
                    let ends = keys.value_offsets().windows(2);
                    Content::Deletes(ends.map(|ends| all.slice(ends[0] as usize..ends[1] as usize)).collect())
                }
                BlockKind::Command => Content::Command,
                other => return Err(at(Error::unsupported(format!("a {other:?} block in the metadata table")))),
            };
            parts.push(Part { header: Header { schema: None, ..header }, content });
            offset += length;
        }
        Ok(parts)
    }

    async fn open_cells(&self, source: &Source, range: Range<u64>, schema: Option<&str>) -> Result<Content> {
        let size = range.end - range.start;
        let tail_start = size.saturating_sub(GUESS_BYTES);
        let tail = source.fetch(&self.context, range.start + tail_start..range.end).await?;
        let trailer = Trailer::decode(&tail, size)?;
        let place = trailer.index_range();
        let index = match place.start.checked_sub(tail_start) {
            Some(within) => tail.slice(within as usize..tail.len() - TRAILER_LENGTH),
            None => source.fetch(&self.context, range.start + place.start..range.start + place.end).await?,
        };
        let file = HFile::new(trailer, index)?;
        let codec = self.codec(schema.map_or_else(|| file.schema(), Ok)?)?;
        Ok(Content::Cells { file, start: range.start, codec })
    }

    fn codec(&self, text: &str) -> Result<Arc<Codec>> {
        let ours = Codec::of_table(self.context.config.version);
        let mut foreign = self.foreign_codecs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = [&ours].into_iter().chain(foreign.iter()).find(|codec| codec.text == text) {
            return Ok(known.clone());
        }
        let codec = Codec::foreign(text)?;
        foreign.push(codec.clone());
        Ok(codec)
    }
}

/// The parts that no rollback, later part or unfinished instant makes void.
fn counting_parts<'a>(opened: &'a [Arc<Opened>], snapshot: &Snapshot) -> Vec<(&'a Source, &'a Part)> {
    let mut parts: Vec<(&Source, &Part)> = Vec::new();
    for (source, part) in opened.iter().flat_map(|file| file.parts.iter().map(|part| (&file.source, part))) {
        if let Content::Command = part.content {
            parts.retain(|(_, earlier)| earlier.header.instant_time != part.header.target_instant_time);
        } else if part.header.instant_time.as_deref().is_none_or(|time| snapshot.is_visible(InstantTime::of(time))) {
            // A log compaction's block holds all that those it names do.
            let superseded = |time: &String| part.header.compacted_block_times.contains(time);
            parts.retain(|(_, earlier)| !earlier.header.instant_time.as_ref().is_some_and(superseded));
            parts.push((source, part));
        }
    }
    parts
}

impl Source {
    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("{}/{}", super::FOLDER, self.path))
    }

    async fn fetch(&self, context: &Context, range: Range<u64>) -> Result<Bytes> {
        let bytes = match &self.whole {
            _ if range.is_empty() => Bytes::new(),
            Some(whole) => whole.slice((range.start as usize).min(whole.len())..(range.end as usize).min(whole.len())),
            None => context.env.store.get_range(&self.path, range.clone()).await?,
        };
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::damaged(format!("it ends before offset {}", range.end)));
        }
        Ok(bytes)
    }

    /// The blocks at `ranges` of the HFile that begins at `start`.
    async fn blocks(&self, context: &Context, start: u64, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let fetch = async |near: &[Range<u64>]| {
            let (first, end) = (near[0].start, near[near.len() - 1].end);
            let bytes = self.fetch(context, start + first..start + end).await?;
            let cut = |block: &Range<u64>| bytes.slice((block.start - first) as usize..(block.end - first) as usize);
            Ok(Vec::from_iter(near.iter().map(cut)))
        };
        let fetches = ranges.chunk_by(|block, next| next.start - block.end <= GUESS_BYTES).map(fetch).collect();
        Ok(at_once(context.env.io_parallelism(), fetches).await?.concat())
    }

    async fn run(&self, context: &Context, file: &HFile, start: u64, codec: &Arc<Codec>) -> Result<Run> {
        let all = Keys::all();
        let mut lookup = file.lookup(&all)?;
        while !lookup.has_reached_cells()
            && lookup.advance(self.blocks(context, start, lookup.ranges()).await?)?.is_none()
        {}
        let (blocks, named) =
            (self.blocks(context, start, lookup.ranges()).await?, Self { path: self.path.clone(), whole: None });
        let (count, bytes) = (file.trailer().cells() as usize, blocks.iter().map(Bytes::len).sum());
        let cells = Box::new(lookup.every_cell(blocks).map(move |cell| cell.map_err(|error| named.blame(error))));
        Ok(Run { codec: Some(codec.clone()), cells, count, bytes })
    }

    async fn look_up(&self, context: &Context, file: &HFile, start: u64, keys: &Keys<'_>) -> Result<Vec<Cell>> {
        let mut lookup = file.lookup(keys)?;
        loop {
            let blocks = self.blocks(context, start, lookup.ranges()).await?;
            let (unpack, size) = (lookup.unpacker(), blocks.iter().map(Bytes::len).sum::<usize>());
            let payloads =
                if size < OFFLOAD_BYTES { unpack(blocks)? } else { context.env.compute(|| unpack(blocks)).await? };
            if let Some(cells) = lookup.advance_unpacked(payloads)? {
                return Ok(cells);
            }
        }
    }
}
