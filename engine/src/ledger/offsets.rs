//! A Kafka topic's offsets. Commits hold them as Hudi Streamer does, and the ledger takes them for a position.

use std::collections::BTreeMap;

use super::checkpoint::Loaded;
use super::position::FILE;
use super::{SourceFile, notes};
use crate::Result;
use crate::context::Context;
use crate::format::streamer::{self, IGNORE_KEY};
use crate::view::Snapshot;

const RESET: &str = "reset";
const IGNORE: &str = "ignore";

/// What a commit's Streamer checkpoint says of `source`, as the digests of files. A missing entry is empty.
pub(super) fn as_files(source: &str, metadata: &BTreeMap<String, String>) -> Option<[SourceFile; 4]> {
    let keys = streamer::keys_in(metadata).filter(|_| streamer::source_in(metadata).is_some_and(|it| it == source))?;
    let file = |(name, key)| SourceFile::new(name, 0).with_digest(metadata.get(key).map_or("", String::as_str));
    Some([(FILE, keys.position), (RESET, keys.reset), (IGNORE, IGNORE_KEY), (notes::FILE, notes::KEY)].map(file))
}

impl Loaded {
    fn is_topic_of(&self, position: &str) -> bool {
        streamer::source_of(position).is_some_and(|source| source == self.source())
    }

    /// The entries of commit metadata that move a stream on to `position`.
    pub(crate) fn entries_at(&self, position: &str, context: &Context) -> Result<Vec<(String, String)>> {
        if !self.is_topic_of(position) {
            return Ok(vec![self.checkpoint_at(position, context)?]);
        }
        let keys = streamer::keys_for(context.config.version);
        let carried = |(name, key): (&str, &str)| {
            let value = self.files.loaded_as(&SourceFile::new(name, 0))?.digest.filter(|it| !it.is_empty())?;
            Some((key.to_owned(), value))
        };
        let carried =
            [(RESET, keys.reset), (IGNORE, IGNORE_KEY), (notes::FILE, notes::KEY)].into_iter().filter_map(carried);
        Ok(carried.chain([(keys.position.to_owned(), position.to_owned())]).collect())
    }

    /// Streamer looks only at the active timeline.
    pub(crate) fn is_lost_to_streamer(&self, snapshot: &Snapshot) -> bool {
        self.position().is_some_and(|position| self.is_topic_of(&position)) && !self.is_active_in(snapshot)
    }
}
