//! Reads from storage what lifting needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use drawstring::Result;
use drawstring::env::{FileInfo, Store, join};
use drawstring::format::instant::{InstantName, noted};
use drawstring_model::stored::{Content, DataFile, Name};
use futures::{StreamExt, TryStreamExt, stream};

use super::name_of;
use super::settings::Settings;

const REQUESTS_IN_FLIGHT: usize = 16;

/// Paths are relative to the table.
#[derive(Default)]
pub(crate) struct Fetched {
    /// The properties, the active timeline and the history.
    pub contents: BTreeMap<String, Bytes>,
    /// The size and age of each of `contents`.
    pub metadata: BTreeMap<String, FileInfo>,
    /// Every file outside `.hoodie`.
    pub data: BTreeMap<String, FileInfo>,
}

impl Fetched {
    pub fn borrowed(&self) -> BTreeMap<&str, &Bytes> {
        self.contents.iter().map(|(path, bytes)| (path.as_str(), bytes)).collect()
    }

    /// The data files, by name and size only.
    pub fn unread_files(&self) -> BTreeMap<Name, DataFile> {
        let unread = Arc::new(Content::Unread);
        let file = |size| DataFile { size, content: unread.clone() };
        self.data.iter().filter_map(|(path, info)| Some((name_of(path)?, file(info.size)))).collect()
    }

    async fn read_folder(
        &mut self,
        store: &dyn Store,
        root: &str,
        folder: &str,
        wanted: fn(&str) -> bool,
    ) -> Result<()> {
        let files = store.list(&join(root, folder)).await?.files.into_iter().filter(|file| wanted(&file.name));
        let read = |file: FileInfo| async move {
            let path = join(folder, &file.name);
            store.find(&join(root, &path)).await.map(|bytes| (path, file, bytes))
        };
        let mut reads = stream::iter(files).map(read).buffered(REQUESTS_IN_FLIGHT);
        while let Some((path, file, bytes)) = reads.try_next().await? {
            if let Some(bytes) = bytes {
                self.metadata.insert(path.clone(), file);
                self.contents.insert(path, bytes);
            }
        }
        Ok(())
    }

    async fn list_data(&mut self, store: &dyn Store, root: &str) -> Result<()> {
        let mut level = vec![String::new()];
        while !level.is_empty() {
            let list =
                |folder: String| async move { store.list(&join(root, &folder)).await.map(|found| (folder, found)) };
            let listings: Vec<_> = stream::iter(level).map(list).buffered(REQUESTS_IN_FLIGHT).try_collect().await?;
            level = Vec::new();
            for (folder, listing) in listings {
                let is_other_table = !folder.is_empty() && listing.folders.iter().any(|name| name == ".hoodie");
                if is_other_table {
                    continue;
                }
                // One link may lead to a partition on another disk. Links beyond it could go round in circles.
                let is_followed =
                    |name: &&String| *name != ".hoodie" && !(listing.is_linked && listing.links.contains(name));
                level.extend(listing.folders.iter().filter(is_followed).map(|name| join(&folder, name)));
                self.data.extend(listing.files.into_iter().map(|file| (join(&folder, &file.name), file)));
            }
        }
        Ok(())
    }
}

/// Reads the table in the folder `root`. The order matters beside a live writer: an instant enters the history before
/// it leaves the timeline, and a file exists before a commit names it.
pub(crate) async fn fetch(store: &dyn Store, root: &str, lists_data: bool) -> Result<Fetched> {
    let mut fetched = Fetched::default();
    fetched.read_folder(store, root, ".hoodie", |name| name.starts_with("hoodie.properties")).await?;
    let Ok(settings) = Settings::find(&fetched.borrowed()) else { return Ok(fetched) };
    let is_of_instant = |name: &str| InstantName::parse(name).or_else(|| noted(name)).is_some();
    fetched.read_folder(store, root, &settings.timeline_folder, is_of_instant).await?;
    fetched.read_folder(store, root, &settings.history_folder, |name| !name.starts_with('.')).await?;
    if lists_data {
        fetched.list_data(store, root).await?;
    }
    Ok(fetched)
}
