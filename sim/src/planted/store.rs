//! The hazards that lie in how storage is used.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use drawstring::env::{FileInfo, Listing, Object, PutMode, Store, StoreResult, Upload};
use drawstring::format::log::{self, Block, BlockKind, Header};

use super::Rule;

pub(super) struct Misleading {
    pub store: Arc<dyn Store>,
    pub without: Vec<Rule>,
}

/// A log as it looks to a reader that skips a torn block by its declared length: what that covers is of no interest.
fn swallowed(log: Bytes) -> Bytes {
    let mut seen = Vec::new();
    while let Some(entry) = log::scan(log.slice(seen.len()..)).next() {
        let rest = &log[seen.len()..];
        match entry.block {
            Ok(_) => seen.extend_from_slice(&rest[..entry.length]),
            Err(_) => seen.extend(filler(Block::declared_length(rest).unwrap_or(usize::MAX).clamp(1, rest.len()))),
        }
    }
    seen.resize(log.len(), 0);
    seen.into()
}

/// A block of change records, which no merge looks at, of exactly this length if one can be so short.
fn filler(length: usize) -> Vec<u8> {
    let encoded = |padding: usize| {
        let (block, mut bytes) =
            (Block { kind: BlockKind::Cdc, header: Header::default(), content: vec![0; padding].into() }, Vec::new());
        block.encode(&mut bytes).map_or(Vec::new(), |()| bytes)
    };
    length.checked_sub(encoded(0).len()).map_or_else(|| vec![0; length], encoded)
}

#[async_trait]
impl Store for Misleading {
    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        if !(self.without.contains(&Rule::TornBlockSwallowsGoodBlock) && path.contains(".log.")) {
            return self.store.get_range(path, range).await;
        }
        let log = swallowed(self.store.get(path).await?.bytes);
        let [start, end] = [range.start, range.end].map(|offset| log.len().min(offset as usize));
        Ok(log.slice(start..end))
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        // Otherwise the second of two writers with one time would be refused its requested file.
        let is_blind = self.without.contains(&Rule::InstantTimeCollision) && path.starts_with(".hoodie/timeline/");
        self.store.put(path, bytes, if is_blind { PutMode::Overwrite } else { mode }).await
    }

    fn location(&self) -> &str {
        self.store.location()
    }

    fn is_local(&self) -> bool {
        self.store.is_local()
    }

    fn is_file_system(&self) -> bool {
        self.store.is_file_system()
    }

    async fn prepare_replacement(&self, path: &str, bytes: Bytes) -> StoreResult<Option<String>> {
        self.store.prepare_replacement(path, bytes).await
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        self.store.get(path).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        self.store.head(path).await
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.store.upload(path).await
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.store.delete(path).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        self.store.list(folder).await
    }

    async fn list_flat(&self, folder: &str) -> StoreResult<Option<Listing>> {
        self.store.list_flat(folder).await
    }

    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        self.store.create_folder(folder).await
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        self.store.prune_folder(folder).await
    }
}
