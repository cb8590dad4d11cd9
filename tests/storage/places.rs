//! Where a test puts its table. Every cloud client gets a loopback endpoint and dummy keys from here.

use std::collections::BTreeMap;
use std::sync::Arc;

use drawstring::env::Env;
use drawstring::{Options, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// `tests/storage/run` gives its servers the same.
const ACCESS_KEY: &str = "drawstring";
pub const SECRET_KEY: &str = "dummy-secret-key";
pub const AZURE_KEY: &str = "ZHVtbXktYXp1cmUta2V5";

/// The address of a server that `tests/storage/run` or `tests/extras/run` has started. Without one the test is skipped.
macro_rules! peer {
    ($name:literal) => {
        match std::env::var(concat!("DRAWSTRING_TEST_", $name, "_PORT")) {
            Ok(port) => format!("127.0.0.1:{}", port.parse::<u16>().unwrap()),
            Err(_) => {
                assert!(std::env::var_os("DRAWSTRING_REQUIRE_PEERS").is_none(), "no {} server is running", $name);
                return eprintln!("skipped: no {} server is running", $name);
            }
        }
    };
}

/// A location that holds nothing yet, with the options to reach it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub location: String,
    settings: BTreeMap<String, String>,
    #[serde(skip)]
    _folder: Option<Arc<Folder>>,
}

/// Temporary, unless its test fails.
struct Folder(TempDir);

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the table is kept in {}", self.0.path().display());
        }
    }
}

pub fn unique_name() -> String {
    format!("t{:016x}", fastrand::u64(..))
}

impl Place {
    pub fn disk() -> Self {
        let folder = TempDir::new().unwrap();
        let location = folder.path().join("table").to_str().unwrap().to_owned();
        Self { location, settings: BTreeMap::new(), _folder: Some(Folder(folder).into()) }
    }

    fn bucket(scheme: &str) -> Self {
        let location = format!("{scheme}://tables/some folder/{}", unique_name());
        Self { location, settings: BTreeMap::new(), _folder: None }
    }

    pub fn s3(address: &str) -> Self {
        Self::bucket("s3").with_aws_keys().storage("endpoint", format!("http://{address}"))
    }

    #[cfg(feature = "hdfs")]
    pub fn hdfs(address: &str) -> Self {
        let location = format!("hdfs://{address}/some folder/{}", unique_name());
        Self { location, settings: BTreeMap::new(), _folder: None }
    }

    pub fn gcs(address: &str) -> Self {
        Self::bucket("gs").storage("bearer_token", SECRET_KEY).storage("base_url", format!("http://{address}"))
    }

    pub fn azure_without_key(address: &str) -> Self {
        Self::bucket("az")
            .storage("account_name", ACCESS_KEY)
            .storage("endpoint", format!("http://{address}/{ACCESS_KEY}"))
    }

    pub fn azure(address: &str) -> Self {
        Self::azure_without_key(address).storage("account_key", AZURE_KEY)
    }

    pub fn with_aws_keys(self) -> Self {
        self.storage("access_key_id", ACCESS_KEY)
            .storage("secret_access_key", SECRET_KEY)
            .storage("region", "us-east-1")
    }

    pub fn with_zookeeper(self, address: &str) -> Self {
        self.lock("provider", "zookeeper").lock("zookeeper.url", address).lock("zookeeper.base_path", "/hudi/locks")
    }

    pub fn with_dynamodb(self, address: &str) -> Self {
        self.with_aws_keys().lock("provider", "dynamodb").lock("dynamodb.endpoint_url", format!("http://{address}"))
    }

    /// The shortest lease that the options allow.
    pub fn with_short_lease(self) -> Self {
        self.lock("storage.validity.timeout.secs", 2).lock("storage.heartbeat.poll.secs", 1)
    }

    pub fn at(self, location: &str) -> Self {
        Self { location: location.to_owned(), ..self }
    }

    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn storage(self, key: &str, value: impl ToString) -> Self {
        self.set(&format!("drawstring.storage.{key}"), value)
    }

    pub fn lock(self, key: &str, value: impl ToString) -> Self {
        self.set(&format!("hoodie.write.lock.{key}"), value)
    }

    pub fn options(&self) -> Options {
        self.settings.iter().collect()
    }

    pub fn try_connect(&self) -> Result<Env> {
        Env::connect(&self.location, &self.options())
    }

    pub fn connect(&self) -> Env {
        self.try_connect().unwrap()
    }
}
