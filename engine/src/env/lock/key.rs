//! The name under which a lock service knows a table.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::Site;
use crate::env::Store;
use crate::env::location::Location;
use crate::format::properties::{self, PROPERTIES_PATH};
use crate::{Error, Result};

/// Java's `0xdabadaba`, widened with its sign.
const HASH_SEED: u64 = 0xffff_ffff_daba_daba;

/// A configured key, or else the table's name, which is unknown until the table has been created.
pub(super) struct LockKey {
    store: Arc<dyn Store>,
    key: OnceCell<String>,
}

impl LockKey {
    pub fn new(site: &Site<'_>, configured: Option<String>) -> Self {
        Self { store: site.place.store.clone(), key: OnceCell::new_with(configured) }
    }

    pub async fn get(&self) -> Result<&str> {
        let table_name = || async {
            let mut properties = properties::parse(&self.store.get(PROPERTIES_PATH).await?.bytes)?;
            let nameless = || Error::damaged(format!("{PROPERTIES_PATH} lacks the table's name, which keys its lock"));
            properties.remove("hoodie.table.name").ok_or_else(nameless)
        };
        Ok(self.key.get_or_try_init(table_name).await?)
    }
}

/// The key of Hudi's implicit providers. It hashes the location as it is spelt, so all writers must spell it alike.
pub(super) fn hashed_location(site: &Site<'_>) -> String {
    let is_relative = matches!(&site.place.location, Location::Local(path) if path.is_relative());
    let spelt = if is_relative { site.place.store.location() } else { site.place.typed.as_str() };
    let spelt = spelt.strip_prefix("s3a://").map_or_else(|| spelt.to_owned(), |rest| format!("s3://{rest}"));
    format!("{:016X}", xxhash_rust::xxh64::xxh64(spelt.as_bytes(), HASH_SEED))
}
