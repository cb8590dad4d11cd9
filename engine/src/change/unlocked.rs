//! Changes that need no lock: a new table, files that mean nothing until an instant names them, and their removal.

use bytes::Bytes;
use drawstring_kernel::changes::Transition;
use futures::future::join;

use super::{Applied, apply};
use crate::Result;
use crate::config::{SETTINGS_PATH, SettingsFile, table_exists};
use crate::context::Context;
use crate::env::lock::Content;
use crate::env::{PutMode, StoreError, Upload, at_once};
use crate::format::properties::{self, PROPERTIES_PATH};

impl Context {
    /// Creates the table, if that was put off until a write had been found to fit it.
    pub(crate) async fn finish_creation(&self) -> Result<()> {
        let (Some(creation), Some(settings)) = (&self.stored.creation, &self.stored.file.0) else { return Ok(()) };
        // Its first write takes the lock next.
        let create = async || join(self.create_table(settings), self.env.lock.glance()).await.0;
        creation.get_or_try_init(create).await.map(drop)
    }

    async fn create_table(&self, settings: &Bytes) -> Result<()> {
        let store = &self.env.store;
        let empty = [".temp", ".schema", ".aux/.bootstrap/.partitions", ".aux/.bootstrap/.fileids"];
        for folder in empty.map(|name| format!(".hoodie/{name}")).iter().chain([&self.config.hudis_history_folder()]) {
            store.create_folder(folder).await?;
        }
        let bytes =
            Bytes::from([properties::write(&self.config.properties), SettingsFile::as_comments(settings)].concat());
        match store.put(PROPERTIES_PATH, bytes.clone(), PutMode::Create).await {
            Ok(_) => {}
            Err(StoreError::Precondition(_)) => return Err(table_exists(&self.env)),
            Err(_) if store.find(PROPERTIES_PATH).await == Ok(Some(bytes)) => {}
            Err(error) => return Err(error.into()),
        }
        // Another process can come first, and alter them, if this one pauses.
        let stored = self.put_once(SETTINGS_PATH, settings.clone()).await;
        stored
            .map(drop)
            .map_err(|error| error.context("the table was created, and its next writer stores the settings"))
    }

    /// Stores the settings of a table whose creator has not got that far. Returns whether it was such a table.
    #[crate::boxed]
    pub(crate) async fn finish_anothers_creation(&self) -> Result<bool> {
        let (None, Some(settings)) = (&self.stored.file.0, &self.config.first_settings) else { return Ok(false) };
        // Later the file has been deleted, and the copy may be out of date.
        if !self.active_timeline().await?.all().is_empty() {
            return Ok(false);
        }
        self.put_once(SETTINGS_PATH, settings.clone()).await.map(|_| true)
    }

    /// Marks a requested write as inflight. Arriving late, that is no worse than a recorded effect which does (L4).
    pub(crate) async fn mark_inflight(&self, start: &Transition<Content>) -> Result<()> {
        match apply(&self.env, start, false).await? {
            Applied::Wholly => Ok(()),
            Applied::Superseded(error) | Applied::Perhaps(error) => Err(error),
        }
    }

    /// For a file whose name is this attempt's alone, or whose content follows from its name.
    pub(crate) async fn put(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        Ok(self.env.store.put(path, bytes.into(), PutMode::Overwrite).await.map(drop)?)
    }

    /// For a file that is derived from the table, and that any process may renew. False if the condition did not hold.
    #[cfg(feature = "bigquery")]
    pub(crate) async fn put_derived(&self, path: &str, bytes: Bytes, mode: PutMode) -> Result<bool> {
        match self.env.store.put(path, bytes, mode).await {
            Err(StoreError::Precondition(_)) => Ok(false),
            put => Ok(put.map(|_| true)?),
        }
    }

    pub(crate) async fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(self.env.store.upload(path).await?)
    }

    /// Creates a file unless another process has, and returns what is there.
    pub(crate) async fn put_once(&self, path: &str, bytes: Bytes) -> Result<Bytes> {
        match self.env.store.put(path, bytes.clone(), PutMode::Create).await {
            Ok(_) => Ok(bytes),
            // On disk a file can have its name and not be durable.
            Err(error @ StoreError::Failed { .. }) if self.env.store.is_local() => Err(error.into()),
            Err(error) => Ok(self.env.store.find(path).await?.ok_or(error)?),
        }
    }

    /// Deletes files in any order. Their names are not needed again, so a delete can be late.
    pub(crate) async fn delete_all(&self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        let delete = async |path: String| Ok(self.env.store.delete(&path).await?);
        let deletes: Vec<_> = paths.into_iter().map(delete).collect();
        at_once(self.env.io_parallelism(), deletes).await.map(drop)
    }
}
