//! The contents of the simulated store.

use std::collections::BTreeMap;
use std::collections::btree_map::Range;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Bound;

use bytes::Bytes;
use drawstring::env::{FileInfo, HBaseRows, Listing, Object, PutMode, STAGING_FOLDER, StoreError};

use super::request::{Reply, Request, Response};

#[derive(Clone, Debug, Hash)]
struct File {
    bytes: Bytes,
    modified_ms: i64,
    version: u64,
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Files {
    by_path: BTreeMap<String, File>,
    /// Beside the files, so that the same gates and faults reach it.
    pub hbase: BTreeMap<String, HBaseRows>,
    page_size: Option<usize>,
    changes: u64,
}

impl Files {
    pub fn new(page_size: Option<usize>) -> Self {
        Self { page_size, ..Self::default() }
    }

    /// Rises with every put and delete that has an effect.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn contains(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub fn get(&self, path: &str) -> Option<&Bytes> {
        self.by_path.get(path).map(|file| &file.bytes)
    }

    /// With the time of its put.
    #[cfg(all(feature = "gate", unix))]
    pub fn dated(&self, path: &str) -> Option<(&Bytes, i64)> {
        self.by_path.get(path).map(|file| (&file.bytes, file.modified_ms))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.by_path.iter().map(|(path, file)| (path.as_str(), &file.bytes))
    }

    pub fn last_in(&self, folder: &str) -> Option<&str> {
        self.after(folder).map(|(path, _)| path.as_str()).take_while(|path| path.starts_with(folder)).last()
    }

    /// Serves a storage request faithfully.
    pub fn serve(&mut self, request: &Request, now_ms: i64) -> Reply {
        if let Some(path) = request.path().filter(|_| request.is_for_hbase()) {
            return super::hbase::serve(self.hbase.entry(path.to_owned()).or_default(), request);
        }
        match request {
            Request::Get { path, range } => {
                let file = self.file(path)?;
                let clamp = |offset: u64| file.bytes.len().min(offset as usize);
                let range = range.as_ref().map_or(0..file.bytes.len(), |range| clamp(range.start)..clamp(range.end));
                Ok(Response::Object(Object { bytes: file.bytes.slice(range), version: file.version.to_string() }))
            }
            Request::Head { path } => {
                Ok(Response::Info(self.file(path)?.info(path.rsplit('/').next().unwrap_or(path))))
            }
            Request::List { path, after, is_flat } => Ok(self.page(path, after.as_deref(), *is_flat)),
            Request::Put { path, bytes, mode } => self.put(path, bytes, mode, now_ms),
            Request::Delete { path } => {
                self.changes += u64::from(self.by_path.remove(path).is_some());
                Ok(Response::Done)
            }
            Request::Lock { .. } | Request::Unlock | Request::Sleep { .. } => Ok(Response::Done),
        }
    }

    fn file(&self, path: &str) -> Result<&File, StoreError> {
        self.by_path.get(path).ok_or_else(|| StoreError::NotFound(path.to_owned()))
    }

    fn put(&mut self, path: &str, bytes: &Bytes, mode: &PutMode, modified_ms: i64) -> Reply {
        let current = self.by_path.get(path);
        let is_allowed = match mode {
            // On HDFS this is a rename.
            PutMode::Replace(staged) if staged.starts_with(STAGING_FOLDER) => self.by_path.remove(staged).is_some(),
            PutMode::Overwrite => true,
            PutMode::Create => current.is_none(),
            PutMode::Replace(version) => current.is_some_and(|file| file.version.to_string() == *version),
        };
        if !is_allowed {
            return Err(StoreError::Precondition(path.to_owned()));
        }
        // As with S3's ETag, a file that is put again unchanged keeps its version.
        let version = BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes);
        self.changes += 1;
        self.by_path.insert(path.to_owned(), File { bytes: bytes.clone(), modified_ms, version });
        Ok(Response::Version(version.to_string()))
    }

    fn page(&self, folder: &str, after: Option<&str>, is_flat: bool) -> Response {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut listing = Listing { atomic: after.is_none(), ..Listing::default() };
        let mut cursor = after.map_or_else(|| prefix.clone(), str::to_owned);
        let mut entries = self.after(&cursor);
        while let Some((path, file)) = entries.next().filter(|(path, _)| path.starts_with(&prefix)) {
            if Some(listing.files.len() + listing.folders.len()) == self.page_size {
                return Response::Page(Listing { atomic: false, ..listing }, Some(cursor));
            }
            let name = &path[prefix.len()..];
            if let Some((subfolder, _)) = name.split_once('/').filter(|_| !is_flat) {
                listing.folders.push(subfolder.to_owned());
                cursor = format!("{prefix}{subfolder}/{}", char::MAX);
                entries = self.after(&cursor);
            } else {
                listing.files.push(file.info(name));
                cursor.clone_from(path);
            }
        }
        Response::Page(listing, None)
    }

    fn after(&self, path: &str) -> Range<'_, String, File> {
        self.by_path.range::<str, _>((Bound::Excluded(path), Bound::Unbounded))
    }
}

impl File {
    fn info(&self, name: &str) -> FileInfo {
        FileInfo { name: name.to_owned(), size: self.bytes.len() as u64, modified_ms: self.modified_ms }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(files: &mut Files, path: &str, mode: PutMode) -> Reply {
        files.serve(&Request::Put { path: path.to_owned(), bytes: Bytes::new(), mode }, 0)
    }

    fn page(files: &mut Files, after: Option<String>) -> (Vec<String>, bool, Option<String>) {
        let Ok(Response::Page(listing, next)) =
            files.serve(&Request::List { path: "t".into(), after, is_flat: false }, 0)
        else {
            panic!("a listing gives a page");
        };
        let names = listing.files.into_iter().map(|file| file.name).chain(listing.folders);
        (names.collect(), listing.atomic, next)
    }

    #[test]
    fn a_listing_misses_what_appears_behind_its_cursor() {
        let mut files = Files::new(Some(2));
        for path in ["t/b", "t/c/1", "t/c/2", "t/d", "u"] {
            put(&mut files, path, PutMode::Create).unwrap();
        }
        let (first, atomic, next) = page(&mut files, None);
        assert_eq!((first, atomic), (vec!["b".to_owned(), "c".to_owned()], false));
        put(&mut files, "t/a", PutMode::Create).unwrap();
        put(&mut files, "t/e", PutMode::Create).unwrap();
        assert_eq!(page(&mut files, next), (vec!["d".to_owned(), "e".to_owned()], false, None));
    }

    #[test]
    fn conditional_puts_need_their_condition() {
        let mut files = Files::default();
        let Ok(Response::Version(version)) = put(&mut files, "f", PutMode::Create) else { panic!("no version") };
        assert!(put(&mut files, "f", PutMode::Create).is_err());
        assert!(put(&mut files, "f", PutMode::Replace(version.clone())).is_ok(), "the same bytes keep their version");
        let change = Request::Put { path: "f".into(), bytes: "new".into(), mode: PutMode::Replace(version.clone()) };
        assert!(files.serve(&change, 0).is_ok());
        assert!(put(&mut files, "f", PutMode::Replace(version)).is_err());
    }
}
