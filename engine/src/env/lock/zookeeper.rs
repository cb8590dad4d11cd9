//! Hudi's ZooKeeper lock, which is Curator's mutex: a queue of ephemeral nodes, of which the first holds the lock.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;
use zookeeper_client::{Acls, Client, CreateMode, Error as ZooKeeperError, LockOptions, LockPrefix, OwnedLockClient};

use super::key::{LockKey, hashed_location};
use super::{Decision, LockHold, Record, Site, TableLock, proceed_if_held, timed_out};
use crate::env::location::is_name;
use crate::options::LockProvider;
use crate::{Error, Result};

/// Joining the queue takes a few requests, even if the lock is free and the caller has no patience.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
const TRIES: u32 = 3;

pub(super) struct ZooKeeperLock {
    servers: String,
    base_path: String,
    key: LockKey,
    session_timeout: Duration,
    connection_timeout: Duration,
}

impl ZooKeeperLock {
    pub fn new(site: &Site<'_>) -> Result<Self> {
        let settings = &site.settings;
        let required = |value: &Option<String>, name: &str| {
            let missing = || Error::invalid(format!("the ZooKeeper lock needs hoodie.write.lock.zookeeper.{name}"));
            value.clone().ok_or_else(missing)
        };
        let (base_path, key) = if settings.lock_provider == LockProvider::ZooKeeperByPath {
            (format!("/tmp/{}", hashed_location(site)), Some("lock_key".to_owned()))
        } else {
            (required(&settings.zookeeper_base_path, "base_path")?, settings.zookeeper_lock_key.clone())
        };
        Ok(Self {
            servers: with_ports(&required(&settings.zookeeper_url, "url")?, settings.zookeeper_port)?,
            base_path,
            key: LockKey::new(site, key),
            session_timeout: Duration::from_millis(settings.zookeeper_session_ms.into()),
            connection_timeout: Duration::from_millis(settings.zookeeper_connection_ms.into()),
        })
    }

    /// Each hold has a session of its own, as in Hudi, so that nothing it leaves behind outlasts it.
    async fn connect(&self) -> Result<Client> {
        let connecting = Client::connector().with_session_timeout(self.session_timeout).connect(&self.servers);
        let connected = timeout(self.connection_timeout, connecting).await.unwrap_or(Err(ZooKeeperError::Timeout));
        connected.map_err(|error| failed(&error).context(format!("cannot connect to {}", self.servers)))
    }
}

#[async_trait]
impl TableLock for ZooKeeperLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let node = format!("{}/{}", self.base_path.trim_end_matches('/'), self.key.get().await?);
        let failed = |error| failed(&error).context(&node);
        let prefix = LockPrefix::new_curator(&node, "lock-").map_err(failed)?;
        let ancestors = CreateMode::Persistent.with_acls(Acls::anyone_all());
        let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(ancestors).map_err(failed)?;
        let client = self.connect().await?;
        match timeout(patience.max(SHORTEST_WAIT), client.lock(prefix, b"", options)).await {
            Ok(Ok(lock)) => Ok(Box::new(Hold { lock: lock.into_owned(), patience: self.connection_timeout })),
            Ok(Err(error)) if is_gone(&error) => Err(Error::conflict("our place in ZooKeeper's lock queue was lost")),
            Ok(Err(error)) => Err(failed(error)),
            Err(_) => Err(timed_out(patience)),
        }
    }
}

/// Gives each server of `host[:port],...[/chroot]` a port.
fn with_ports(url: &str, port: u32) -> Result<String> {
    let (hosts, chroot) = url.split_at(url.find('/').unwrap_or(url.len()));
    let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
    if !hosts.iter().all(|host| is_name(host, "-._:[]")) || chroot.starts_with("//") {
        return Err(Error::invalid("hoodie.write.lock.zookeeper.url must be HOST[:PORT], or several with commas"));
    }
    let has_port = |host: &str| host.contains(':') && !host.ends_with(']');
    let servers = hosts.into_iter().map(|host| if has_port(host) { host.to_owned() } else { format!("{host}:{port}") });
    Ok(servers.collect::<Vec<_>>().join(",") + chroot)
}

fn failed(error: &ZooKeeperError) -> Error {
    match error {
        ZooKeeperError::BadArguments(reason) => Error::invalid(format!("the ZooKeeper settings are wrong: {reason}")),
        _ => Error::storage(format!("ZooKeeper: {error}")),
    }
}

/// Whether our node no longer exists.
fn is_gone(error: &ZooKeeperError) -> bool {
    matches!(error, ZooKeeperError::SessionExpired | ZooKeeperError::RuntimeInconsistent | ZooKeeperError::NoNode)
}

struct Hold {
    lock: OwnedLockClient,
    /// For one request.
    patience: Duration,
}

impl Hold {
    /// Asks with a write, which goes through the leader. A read could be answered by a server that is behind.
    async fn is_held(&self) -> Result<bool> {
        for _ in 0..TRIES {
            match timeout(self.patience, self.lock.set_data(self.lock.lock_path(), b"", None)).await {
                Ok(Ok(_)) => return Ok(true),
                Ok(Err(error)) if is_gone(&error) => return Ok(false),
                Ok(Err(ZooKeeperError::ConnectionLoss)) | Err(_) => {}
                Ok(Err(error)) => return Err(failed(&error)),
            }
        }
        Err(failed(&ZooKeeperError::ConnectionLoss))
    }
}

#[async_trait]
impl LockHold for Hold {
    async fn decide(&mut self, _record: &Record) -> Decision {
        proceed_if_held(self.is_held().await)
    }

    async fn release(self: Box<Self>) {
        // Dropping deletes the node too, but in the background, and the process may end first.
        _ = timeout(self.patience, self.lock.client().delete(self.lock.lock_path(), None)).await;
    }
}
