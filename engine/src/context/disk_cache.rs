//! Blocks of data files, kept in one scratch file. It has no name, so not even a kill leaves it behind.

use std::io::SeekFrom;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use clru::CLruCache;

use crate::env::{Env, SpillFile, StoreResult};
use crate::{Error, Result};

/// Requests are widened to whole blocks, so that other columns or row groups of the same bytes find them too.
const BLOCK_BYTES: usize = 128 << 10;

pub(crate) struct DiskCache {
    block_bytes: u64,
    /// `None` once the disk has failed.
    shelf: Mutex<Option<Shelf>>,
}

struct Shelf {
    file: Box<dyn SpillFile>,
    /// Where each block lies in it, by its file and its number. A file's last block is shorter than the others.
    places: CLruCache<(Arc<str>, u64), Range<u64>>,
}

impl DiskCache {
    /// `None` where there is nothing to gain, or no room for a block.
    pub(super) fn within(env: &Env, bytes: usize) -> Result<Option<Arc<Self>>> {
        let block_bytes = env.size(BLOCK_BYTES, 700);
        let Some(blocks) = NonZeroUsize::new(bytes / block_bytes).filter(|_| !env.store.is_local()) else {
            return Ok(None);
        };
        let shelf = Shelf { file: env.runtime.spill_file()?, places: CLruCache::with_memory(blocks, 0) };
        Ok(Some(Arc::new(Self { block_bytes: block_bytes as u64, shelf: Mutex::new(Some(shelf)) })))
    }

    /// As the store's own: fewer bytes if the file ends early.
    pub(crate) async fn get_range(self: &Arc<Self>, env: &Env, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        let (name, wanted, size) = (Arc::<str>::from(path), range.clone(), self.block_bytes);
        let key = name.clone();
        if let Some(bytes) = self.with_shelf(env, move |shelf| shelf.read(&key, wanted, size)).await.flatten() {
            return Ok(bytes);
        }
        let start = range.start / size * size;
        let blocks = env.store.get_range(path, start..range.end.next_multiple_of(size)).await?;
        let within = |offset: u64| blocks.len().min((offset - start) as usize);
        let bytes = blocks.slice(within(range.start)..within(range.end));
        self.with_shelf(env, move |shelf| shelf.write(&name, start / size, &blocks, size)).await;
        Ok(bytes)
    }

    /// A full or failing disk costs only the cache.
    async fn with_shelf<T: Send + 'static>(
        self: &Arc<Self>,
        env: &Env,
        work: impl FnOnce(&mut Shelf) -> std::io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let own = self.clone();
        let work = move || {
            let mut slot = own.shelf.lock().unwrap_or_else(PoisonError::into_inner);
            slot.as_mut().map(work).transpose().inspect_err(|_| *slot = None).map_err(Error::storage)
        };
        env.compute(work).await.inspect_err(|error| env.tolerate("the cache on disk is given up", error)).ok()?
    }
}

impl Shelf {
    /// `None` unless it has every byte.
    fn read(&mut self, name: &Arc<str>, range: Range<u64>, block_bytes: u64) -> std::io::Result<Option<Bytes>> {
        let piece = |number: u64| {
            let (place, start) = (self.places.get(&(name.clone(), number))?, number * block_bytes);
            let (from, to) = (range.start.saturating_sub(start), (range.end - start).min(block_bytes));
            (place.start + to <= place.end).then_some(place.start + from..place.start + to)
        };
        let pieces: Option<Vec<_>> = (range.start / block_bytes..range.end.div_ceil(block_bytes)).map(piece).collect();
        let Some(pieces) = pieces else { return Ok(None) };
        let (mut bytes, mut filled) = (vec![0; (range.end - range.start) as usize], 0);
        for piece in pieces {
            let length = (piece.end - piece.start) as usize;
            self.file.seek(SeekFrom::Start(piece.start))?;
            self.file.read_exact(&mut bytes[filled..filled + length])?;
            filled += length;
        }
        Ok(Some(bytes.into()))
    }

    fn write(&mut self, name: &Arc<str>, first: u64, blocks: &[u8], block_bytes: u64) -> std::io::Result<()> {
        let Self { file, places } = self;
        for (number, block) in (first..).zip(blocks.chunks(block_bytes as usize)) {
            let key = (name.clone(), number);
            let freed = places.pop(&key).or_else(|| Some(places.is_full().then(|| places.pop_back())??.1));
            let start = freed.map_or(places.len() as u64 * block_bytes, |place| place.start);
            file.seek(SeekFrom::Start(start))?;
            file.write_all(block)?;
            places.put(key, start..start + block.len() as u64);
        }
        Ok(())
    }
}
