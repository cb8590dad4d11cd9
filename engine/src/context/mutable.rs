//! The files under `.hoodie` that are replaced in place, by the holder of the lock.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Context;
use crate::config::TableConfig;
use crate::env::{Object, PutMode, StoreError};
use crate::format::file_name::split_path;
use crate::format::properties::{self, PROPERTIES_PATH, SavedAt};
use crate::{Error, Result};

/// `hoodie.properties` as it is now, which a long-lived handle's configuration may not be.
#[derive(Clone)]
pub(crate) struct PropertiesFile {
    pub properties: BTreeMap<String, String>,
    /// Absent while only the backup is whole.
    pub file: Option<Object>,
}

impl PropertiesFile {
    pub(crate) async fn load(context: &Context) -> Result<Self> {
        let file = context.env.store.find_object(PROPERTIES_PATH).await?;
        let parse = |file: &Object| {
            let config = || TableConfig::from_properties(properties::parse(&file.bytes)?);
            context.cache.derived_from(&file.bytes, config).ok()
        };
        let properties = match file.as_ref().and_then(parse) {
            Some(config) => config.properties.clone(),
            None => TableConfig::load(&context.env).await?.properties,
        };
        Ok(Self { properties, file })
    }

    /// Where a lock can be lost, this fails if another holder has written since the load.
    pub(crate) async fn store(&mut self, context: &Context) -> Result<()> {
        // Hudi's comments are the only record of its JVM's zone that survives a copy of the table.
        let saved_at = self.file.as_ref().and_then(|file| SavedAt::find(&file.bytes)).map(|saved| saved.lines);
        // Two processes that make the same change must not take each other's file for their own.
        let mut bytes = format!("{}#{}\n", saved_at.unwrap_or_default(), context.env.uuid()).into_bytes();
        bytes.extend(properties::write(&self.properties));
        self.file = Some(replace_file(context, PROPERTIES_PATH, self.file.as_ref(), bytes.into()).await?);
        Ok(())
    }
}

/// Puts `bytes` in the place of `old`. Under a lease that is a conflict if the file is no longer `old`.
pub(crate) async fn replace_file(context: &Context, path: &str, old: Option<&Object>, bytes: Bytes) -> Result<Object> {
    let store = &context.env.store;
    if store.is_local() {
        // Hadoop would reject the new file for the checksum of the old.
        let (folder, name) = split_path(path);
        store.delete(&format!("{folder}/.{name}.crc")).await?;
    }
    let mode = match context.is_leased() {
        true => old.map_or(PutMode::Create, |old| PutMode::Replace(old.version.clone())),
        false => PutMode::Overwrite,
    };
    match store.put(path, bytes.clone(), mode).await {
        Ok(version) => Ok(Object { bytes, version }),
        Err(error @ StoreError::Precondition(_)) => Err(Error::conflict(error)),
        // On disk a file can have its name and not be durable.
        Err(error) if store.is_local() => Err(error.into()),
        Err(error) => {
            let found = store.find_object(path).await.ok().flatten();
            found.filter(|found| found.bytes == bytes).ok_or_else(|| error.into())
        }
    }
}
