//! A table on local disk.
//!
//! `object_store`'s own file system stages every file beside its final name. A crash would leave those copies in
//! partition and marker folders, where no marker names them and Hudi misreads them, so this store writes directly.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;

use super::{FileInfo, Listing, Object, PutMode, Store, StoreError, StoreResult, Upload};
use crate::{Error, Result};

/// Where a file is written before it takes its name. Hudi ignores unknown files here.
pub const STAGING_FOLDER: &str = ".hoodie/.aux/.staging";

const FOLDER_TRIES: u32 = 5;

pub struct LocalStore {
    root: PathBuf,
    location: String,
}

impl LocalStore {
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let given = root.as_ref();
        let root = std::path::absolute(given).map_err(|error| Error::invalid(format!("{given:?}: {error}")))?;
        let location = root.to_string_lossy().trim_end_matches('/').to_owned();
        Ok(Self { root, location })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    async fn run<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        // Paths also come from plans and commit metadata, which we did not necessarily write.
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(StoreError::Failed { path: path.to_owned(), cause: "the path leaves the table".into() });
        }
        let absolute = self.root.join(path);
        blocking(path, move || work(&absolute)).await
    }
}

async fn blocking<T: Send + 'static>(
    path: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> StoreResult<T> {
    let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(io::Error::other(error)));
    result.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => StoreError::NotFound(path.to_owned()),
        ErrorKind::AlreadyExists => StoreError::Precondition(path.to_owned()),
        _ => StoreError::Failed { path: path.to_owned(), cause: error.to_string() },
    })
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
        Ok(Object { bytes: self.run(path, |file| fs::read(file)).await?.into(), version: String::new() })
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.run(path, move |path| {
            let mut file = File::open(path)?;
            let length = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            if length > 0 {
                file.seek(SeekFrom::Start(range.start))?;
                file.take(length).read_to_end(&mut bytes)?;
            }
            Ok(bytes.into())
        })
        .await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        self.run(path, |file| file_info(name, &fs::metadata(file)?)).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        let staging = self.root.join(STAGING_FOLDER);
        self.run(path, move |file| put(file, &bytes, &mode, &staging)).await?;
        Ok(String::new())
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        let (file, absolute) =
            self.run(path, |path| Ok((in_folder(path, || File::create(path))?, path.to_owned()))).await?;
        Ok(Box::new(LocalUpload { path: path.to_owned(), absolute, file: file.into() }))
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.run(path, |file| {
            remove_checksum(file)?;
            ignore_absent(fs::remove_file(file))
        })
        .await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        Ok(super::store::absent_as_none(self.run(folder, list).await)?.unwrap_or_default())
    }

    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        self.run(folder, create_folder).await
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        self.run(folder, |folder| ignore_absent(prune(folder))).await
    }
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

fn list(folder: &Path) -> io::Result<Listing> {
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let metadata = if entry.file_type()?.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
        match metadata {
            Ok(metadata) if metadata.is_dir() => listing.folders.push(name),
            Ok(_) if name.starts_with('.') && name.ends_with(".crc") => {}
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

fn ignore_absent(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

struct LocalUpload {
    path: String,
    absolute: PathBuf,
    file: std::sync::Arc<File>,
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
