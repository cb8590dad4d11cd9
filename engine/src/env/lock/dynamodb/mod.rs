//! Hudi's DynamoDB lock, in the layout of Amazon's lock client.
//!
//! The holder keeps changing the version number of an item. A waiter that sees one number for a whole lease takes the
//! item over, so no two clocks are ever compared.

mod client;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::{Value, json};

use self::client::{DynamoDb, Failure};
use super::key::{LockKey, hashed_location};
use super::{Decision, LockHold, Record, Site, TableLock, proceed_if_held, timed_out};
use crate::env::{Background, Runtime, back_off, random_uuid};
use crate::options::LockProvider;
use crate::{Error, Result};

const LONGEST_POLL: Duration = Duration::from_millis(500);
const TABLE_CREATION_WAIT: Duration = Duration::from_secs(120);

pub(super) struct DynamoDbLock {
    database: Arc<DynamoDb>,
    runtime: Arc<dyn Runtime>,
    key: LockKey,
    lease: Duration,
}

/// The item as someone wrote it.
struct Item {
    owner: String,
    version: String,
    lease: Duration,
    is_released: bool,
}

/// One attempt to hold the lock, under an owner name of its own.
struct Claim {
    database: Arc<DynamoDb>,
    runtime: Arc<dyn Runtime>,
    key: String,
    owner: String,
    lease: Duration,
}

impl DynamoDbLock {
    pub fn new(site: &Site<'_>) -> Result<Self> {
        let settings = &site.settings;
        let is_by_path = settings.lock_provider == LockProvider::DynamoDbByPath;
        let key = if is_by_path { Some(hashed_location(site)) } else { settings.dynamodb_key.clone() };
        Ok(Self {
            database: Arc::new(DynamoDb::new(site)?),
            runtime: site.place.runtime.clone(),
            key: LockKey::new(site, key),
            lease: Duration::from_millis(settings.dynamodb_lease_ms.into()),
        })
    }
}

#[async_trait]
impl TableLock for DynamoDbLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let claim = Arc::new(Claim {
            database: self.database.clone(),
            runtime: self.runtime.clone(),
            key: self.key.get().await?.to_owned(),
            owner: format!("drawstring-{}", random_uuid(self.runtime.as_ref())),
            lease: self.lease,
        });
        let (started, mut tries, mut watched) = (Instant::now(), 0, None);
        while !claim.try_acquire(&mut watched).await? {
            if started.elapsed() > patience {
                return Err(timed_out(patience));
            }
            back_off(self.runtime.as_ref(), tries, LONGEST_POLL).await;
            tries += 1;
        }
        let renewal = Background::spawn(self.runtime.as_ref(), claim.clone().keep_renewing());
        Ok(Box::new(Hold { claim, renewal }))
    }
}

impl Claim {
    /// `watched` is the version number last seen, and since when.
    async fn try_acquire(&self, watched: &mut Option<(String, Instant)>) -> Result<bool> {
        let Some(item) = self.read().await? else {
            let absent = json!({
                "ConditionExpression": "attribute_not_exists(#key)",
                "ExpressionAttributeNames": {"#key": "key"},
            });
            return self.put(absent).await;
        };
        // A put of ours can land without our learning of it.
        let may_take = item.is_released || item.owner == self.owner;
        let since = match watched {
            Some((version, since)) if *version == item.version => *since,
            _ => watched.insert((item.version.clone(), Instant::now())).1,
        };
        if may_take || since.elapsed() > item.lease {
            return self.put(only_if("recordVersionNumber", &item.version)).await;
        }
        Ok(false)
    }

    async fn read(&self) -> Result<Option<Item>> {
        let request = json!({"Key": {"key": {"S": self.key}}, "ConsistentRead": true});
        let started = Instant::now();
        let answer = loop {
            match self.database.call("GetItem", request.clone()).await {
                Err(Failure::NoTable(_)) if started.elapsed() < TABLE_CREATION_WAIT => self.create_table().await?,
                answer => break answer?,
            }
        };
        let Some(item) = answer.get("Item") else { return Ok(None) };
        let text = |name: &str| item[name]["S"].as_str();
        let parse = || {
            Some(Item {
                owner: text("ownerName")?.to_owned(),
                version: text("recordVersionNumber")?.to_owned(),
                lease: Duration::from_millis(text("leaseDuration")?.parse().ok()?),
                is_released: item.get("isReleased").is_some(),
            })
        };
        parse().map(Some).ok_or_else(|| Error::storage(format!("the DynamoDB item {:?} is not a lock", self.key)))
    }

    /// Hudi also creates the table if it is missing. It takes a while to appear.
    async fn create_table(&self) -> Result<()> {
        let request = json!({
            "KeySchema": [{"AttributeName": "key", "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": "key", "AttributeType": "S"}],
            "BillingMode": "PAY_PER_REQUEST",
        });
        match self.database.call("CreateTable", request).await {
            Ok(_) => {}
            Err(Failure::Refused(_)) => self.runtime.sleep(LONGEST_POLL).await,
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }

    /// Writes our item under a new version number, and says whether the condition allowed it.
    async fn put(&self, mut condition: Value) -> Result<bool> {
        condition["Item"] = json!({
            "key": {"S": self.key},
            "ownerName": {"S": self.owner},
            "leaseDuration": {"S": self.lease.as_millis().to_string()},
            "recordVersionNumber": {"S": random_uuid(self.runtime.as_ref()).to_string()},
        });
        self.change("PutItem", condition).await
    }

    async fn change(&self, operation: &str, request: Value) -> Result<bool> {
        match self.database.call(operation, request).await {
            Ok(_) => Ok(true),
            Err(Failure::Refused(_)) => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    /// The condition is on the owner and not the version, so a renewal whose reply was lost does no harm.
    async fn renew(&self) -> Result<bool> {
        self.put(only_if("ownerName", &self.owner)).await
    }

    async fn keep_renewing(self: Arc<Self>) {
        loop {
            self.runtime.sleep(self.lease / 3).await;
            if let Ok(false) = self.renew().await {
                return;
            }
        }
    }
}

fn only_if(attribute: &str, value: &str) -> Value {
    json!({
        "ConditionExpression": format!("{attribute} = :expected"),
        "ExpressionAttributeValues": {":expected": {"S": value}},
    })
}

struct Hold {
    claim: Arc<Claim>,
    renewal: Background,
}

#[async_trait]
impl LockHold for Hold {
    async fn decide(&mut self, _record: &Record) -> Decision {
        proceed_if_held(self.claim.renew().await)
    }

    async fn release(self: Box<Self>) {
        drop(self.renewal);
        let mut request = only_if("ownerName", &self.claim.owner);
        request["Key"] = json!({"key": {"S": self.claim.key}});
        if let Err(error) = self.claim.change("DeleteItem", request).await {
            log::warn!("the table lock stays taken until its lease ends: {error}");
        }
    }
}
