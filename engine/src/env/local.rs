//! A table on local disk.
//!
//! `object_store`'s own file system stages every file beside its final name. A crash would leave those copies in
//! partition and marker folders, where no marker names them and Hudi misreads them, so this store writes directly.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;

use super::{FileInfo, Listing, Object, PutMode, Store, StoreError, StoreResult, Upload};
use crate::{Error, Result};

/// Where a file is written before it takes its name. Hudi ignores unknown files here.
pub const STAGING_FOLDER: &str = ".hoodie/.aux/.staging";

const FOLDER_TRIES: u32 = 5;
/// From the page cache, this much is read in less time than a trip to another thread takes.
const QUICK_READ_BYTES: u64 = 256 << 10;
/// Each quick read may take the first of these on average, and all together the second more, as a disk's do.
const QUICK_READ_MICROS: [u64; 2] = [500, 50_000];

pub struct LocalStore {
    pub(super) root: PathBuf,
    location: String,
    /// By how many microseconds quick reads have overrun their time, as they do on a network file system.
    overrun: AtomicU64,
}

impl LocalStore {
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let given = root.as_ref();
        let root = std::path::absolute(given).map_err(|error| Error::invalid(format!("{given:?}: {error}")))?;
        // Catalogs, locks and indexes know a table by its location, so `..` must not give it another.
        let upward = root.ancestors().find(|folder| folder.ends_with(".."));
        let resolved = upward.and_then(|up| Some(up.canonicalize().ok()?.join(root.strip_prefix(up).ok()?)));
        let root = resolved.unwrap_or(root);
        let location = root.to_string_lossy().trim_end_matches('/').to_owned();
        Ok(Self { root, location, overrun: AtomicU64::new(0) })
    }

    fn absolute(&self, path: &str) -> StoreResult<PathBuf> {
        // Paths also come from plans and commit metadata, which we did not necessarily write.
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(StoreError::failed(path, "the path leaves the table"));
        }
        Ok(self.root.join(path))
    }

    async fn run<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let absolute = self.absolute(path)?;
        blocking(path, move || work(&absolute)).await
    }

    /// For a request that changes the file at `path`.
    async fn change<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let root = self.root.clone();
        self.run(path, move |file| refuse_link_to_other_table(&root, file).and_then(|()| work(file))).await
    }

    /// Runs a small read on this thread, unless those have proved slow.
    async fn quickly<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let [each, in_all] = QUICK_READ_MICROS;
        if self.overrun.load(Relaxed) > in_all {
            // Time makes up for it, in case that was a passing stall.
            self.overrun.fetch_sub(1, Relaxed);
            return self.run(path, work).await;
        }
        tokio::task::coop::consume_budget().await;
        let (started, result) = (Instant::now(), work(&self.absolute(path)?));
        let overrun = (self.overrun.load(Relaxed) + started.elapsed().as_micros() as u64).saturating_sub(each);
        self.overrun.store(overrun.min(in_all + 1000), Relaxed);
        result.map_err(|error| store_error(path, error))
    }
}

/// Whether the caller of a request still waits for it. One that is cancelled gives up the table's lock next, so it
/// first waits for the request to end, or keeps it from starting.
struct Caller(Arc<Mutex<bool>>);

impl Drop for Caller {
    fn drop(&mut self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = false;
    }
}

async fn blocking<T: Send + 'static>(
    path: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> StoreResult<T> {
    let caller = Caller(Arc::new(Mutex::new(true)));
    let is_waiting = caller.0.clone();
    let work = move || match is_waiting.lock() {
        Ok(is_waiting) if *is_waiting => work(),
        _ => Err(ErrorKind::Interrupted.into()),
    };
    let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(io::Error::other(error)));
    result.map_err(|error| store_error(path, error))
}

fn store_error(path: &str, error: io::Error) -> StoreError {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => StoreError::NotFound(path.to_owned()),
        ErrorKind::AlreadyExists => StoreError::Precondition(path.to_owned()),
        _ => StoreError::failed(path, &error).with_source(error),
    }
}

#[async_trait]
impl Store for LocalStore {
    fn location(&self) -> &str {
        &self.location
    }

    fn is_local(&self) -> bool {
        true
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        Ok(Object { bytes: self.get_range(path, 0..u64::MAX).await?, version: String::new() })
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        let asked = range.clone();
        match self.quickly(path, move |file| read(file, asked, QUICK_READ_BYTES)).await? {
            Some(bytes) => Ok(bytes),
            None => Ok(self.run(path, move |file| read(file, range, u64::MAX)).await?.unwrap_or_default()),
        }
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        self.quickly(path, |file| file_info(name, &fs::metadata(file)?)).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        let staging = self.root.join(STAGING_FOLDER);
        self.change(path, move |file| put(file, &bytes, &mode, &staging)).await?;
        Ok(String::new())
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        let (file, absolute) =
            self.change(path, |path| Ok((in_folder(path, || File::create(path))?, path.to_owned()))).await?;
        Ok(Box::new(LocalUpload { path: path.to_owned(), absolute, file: file.into() }))
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.change(path, |file| {
            remove_checksum(file)?;
            ignore_absent(fs::remove_file(file))
        })
        .await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        let root = self.root.clone();
        let list =
            move |folder: &Path| Ok(Listing { is_linked: last_link(&root, folder).is_some(), ..list(folder, true)? });
        Ok(super::store::absent_as_none(self.quickly(folder, list).await)?.unwrap_or_default())
    }

    async fn list_names(&self, folder: &str) -> StoreResult<Listing> {
        Ok(super::store::absent_as_none(self.quickly(folder, |folder| list(folder, false)).await)?.unwrap_or_default())
    }

    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        self.run(folder, create_folder).await
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        self.run(folder, |folder| ignore_absent(prune(folder))).await
    }
}

/// The deepest link on the way from `root` to `folder`.
fn last_link<'a>(root: &Path, folder: &'a Path) -> Option<&'a Path> {
    folder.ancestors().take_while(|folder| *folder != root).find(|folder| folder.is_symlink())
}

/// A link may lead to another disk, but not into another table.
fn refuse_link_to_other_table(root: &Path, file: &Path) -> io::Result<()> {
    let Some(link) = last_link(root, parent(file)) else { return Ok(()) };
    let (target, root) = (link.canonicalize()?, root.canonicalize()?);
    match target.ancestors().find(|folder| folder.join(crate::format::properties::PROPERTIES_PATH).exists()) {
        Some(table) if table != root => {
            Err(io::Error::other(format!("{} is a link into the table at {}", link.display(), table.display())))
        }
        _ => Ok(()),
    }
}

/// `None` if the range has more than `limit` bytes.
fn read(file: &Path, range: Range<u64>, limit: u64) -> io::Result<Option<Bytes>> {
    let mut file = File::open(file)?;
    let length = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
    if length > limit {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(length as usize);
    if length > 0 {
        file.seek(SeekFrom::Start(range.start))?;
        file.take(length).read_to_end(&mut bytes)?;
    }
    Ok(Some(bytes.into()))
}

fn put(file: &Path, bytes: &[u8], mode: &PutMode, staging: &Path) -> io::Result<()> {
    let exclusive = match mode {
        PutMode::Create => true,
        PutMode::Overwrite => false,
        PutMode::Replace(_) => return Err(io::Error::other("local disk has no conditional replace")),
    };
    if bytes.is_empty() && exclusive {
        in_folder(file, || File::create_new(file))?;
    } else if bytes.is_empty() {
        in_folder(file, || File::create(file))?.set_modified(SystemTime::now())?;
    } else {
        let open = |path: &Path| File::create_new(path);
        let mut staged = in_folder(&staging.join("file"), || tempfile::Builder::new().make_in(staging, open))?;
        staged.write_all(bytes)?;
        staged.as_file().sync_all()?;
        if exclusive {
            create_folder(parent(file))?;
            staged.persist_noclobber(file).map_err(|failure| failure.error)?;
        } else {
            remove_checksum(file)?;
            in_folder(file, || fs::rename(staged.path(), file))?;
            staged.disable_cleanup(true);
        }
    }
    sync_folder(parent(file))
}

fn list(folder: &Path, with_sizes: bool) -> io::Result<Listing> {
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let kind = entry.file_type()?;
        if name.starts_with('.') && name.ends_with(".crc") && !kind.is_dir() {
            continue;
        }
        if kind.is_file() && !with_sizes {
            listing.files.push(FileInfo { name, size: 0, modified_ms: 0 });
            continue;
        }
        match if kind.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() } {
            Ok(metadata) if metadata.is_dir() => {
                listing.links.extend(kind.is_symlink().then(|| name.clone()));
                listing.folders.push(name);
            }
            Ok(metadata) => listing.files.push(file_info(name, &metadata)?),
            Err(error) => ignore_absent(Err(error))?,
        }
    }
    listing.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    listing.folders.sort_unstable();
    Ok(listing)
}

fn prune(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            ignore_absent(prune(&entry.path()))?;
        }
    }
    match fs::remove_dir(folder) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        result => result,
    }
}

fn file_info(name: String, metadata: &fs::Metadata) -> io::Result<FileInfo> {
    let modified_ms = metadata.modified()?.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as i64);
    Ok(FileInfo { name, size: metadata.len(), modified_ms })
}

/// Runs `create`, making the folder of `file` if that is what it lacks. Another process may prune it in between.
fn in_folder<T>(file: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..FOLDER_TRIES {
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => create_folder(parent(file))?,
            result => return result,
        }
    }
    Err(io::Error::other(format!("cannot create anything in {}", parent(file).display())))
}

pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    match in_folder(folder, || fs::create_dir(folder)) {
        Ok(()) => sync_folder(parent(folder)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes the names in a folder durable, unless it has been pruned since. Only Unix can open a folder for that.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { ignore_absent(File::open(folder).and_then(|folder| folder.sync_all())) } else { Ok(()) }
}

/// Hadoop keeps `.NAME.crc` beside each local file, and rejects a file that does not match it.
fn remove_checksum(file: &Path) -> io::Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    match fs::remove_file(file.with_file_name(format!(".{name}.crc"))) {
        Err(error) if error.kind() == ErrorKind::InvalidFilename => Ok(()),
        result => ignore_absent(result),
    }
}

pub(super) fn ignore_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}

struct LocalUpload {
    path: String,
    absolute: PathBuf,
    file: Arc<File>,
}

#[async_trait]
impl Upload for LocalUpload {
    async fn write(&mut self, bytes: Bytes) -> StoreResult<()> {
        let file = self.file.clone();
        blocking(&self.path, move || file.as_ref().write_all(&bytes)).await
    }

    async fn finish(self: Box<Self>) -> StoreResult<()> {
        let Self { path, absolute, file } = *self;
        blocking(&path, move || file.sync_all().and_then(|()| sync_folder(parent(&absolute)))).await
    }
}
