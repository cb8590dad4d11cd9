//! `hoodie.properties` as it is now, which a long-lived handle's configuration may not be.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Context;
use crate::Result;
use crate::config::TableConfig;
use crate::format::properties::{self, PROPERTIES_PATH, SavedAt};

#[derive(Clone)]
pub(crate) struct PropertiesFile {
    pub properties: BTreeMap<String, String>,
    /// Empty while only the backup is whole.
    pub bytes: Bytes,
}

impl PropertiesFile {
    pub(crate) async fn load(context: &Context) -> Result<Self> {
        let bytes = context.env.store.find(PROPERTIES_PATH).await?.unwrap_or_default();
        let parse = || TableConfig::from_properties(properties::parse(&bytes)?);
        let properties = match context.cache.derived_from(&bytes, parse) {
            Ok(config) => config.properties.clone(),
            Err(_) => TableConfig::load(&context.env).await?.properties,
        };
        Ok(Self { properties, bytes })
    }

    /// The next content of the file.
    pub(crate) fn encode(&mut self, context: &Context) -> Bytes {
        // Hudi's comments are the only record of its JVM's zone that survives a copy of the table.
        let saved_at = SavedAt::find(&self.bytes).map(|saved| saved.lines).unwrap_or_default();
        // Some stores derive the version from the content, so no two may be equal.
        let comments = format!("{saved_at}#{}\n", context.env.uuid());
        self.bytes = [comments.into_bytes(), properties::write(&self.properties)].concat().into();
        self.bytes.clone()
    }
}
