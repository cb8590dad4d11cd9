//! Our locks beside what Hudi stores for its own. tests/interop tries Hudi itself.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use drawstring::env::PutMode;
use serde_json::{Value, json};

use crate::lock_contract::{acquire, assert_taken};
use crate::places::Place;

pub fn make_old(file: &Path) {
    File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(90)).unwrap();
}

fn file_lock() -> (Place, PathBuf) {
    let place = Place::disk().lock("provider", "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider");
    let file = Path::new(&place.location).join(".hoodie/lock");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    (place, file)
}

#[tokio::test]
async fn hudis_lock_file_is_respected_until_it_expires() {
    let (place, file) = file_lock();
    File::create(&file).unwrap();
    assert_taken(&place.clone().lock("filesystem.expire", 1), Duration::ZERO).await;
    make_old(&file);
    assert_taken(&place, Duration::ZERO).await;
    assert_taken(&place.clone().lock("filesystem.expire", 2), Duration::ZERO).await;
    acquire(&place.lock("filesystem.expire", 1)).await.release().await;
}

#[tokio::test]
async fn a_lock_file_that_hudi_took_over_is_noticed_and_left_alone() {
    let (place, file) = file_lock();
    let mut held = acquire(&place).await;
    fs::remove_file(&file).unwrap();
    assert!(!held.may_commit().await);
    File::create(&file).unwrap();
    assert!(!held.may_commit().await);
    held.release().await;
    assert!(file.exists());
}

#[tokio::test]
async fn on_disk_every_lock_also_excludes_a_writer_without_options() {
    let plain = Place::disk();
    for provider in ["in-process", "file-system"] {
        let configured = plain.clone().lock("provider", provider);
        for (holder, waiter) in [(&configured, &plain), (&plain, &configured)] {
            let held = acquire(holder).await;
            assert_taken(waiter, Duration::ZERO).await;
            held.release().await;
        }
    }
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn the_default_on_an_object_store_is_hudis_lease() {
    const LEASE: &str = ".hoodie/.locks/table_lock.json";
    let place = Place::s3(&peer!("S3"));
    let env = place.connect();
    let put_hudis = async |valid_for: i64| {
        let lease = json!({"expired": false, "validUntil": env.runtime.now_ms() + valid_for, "owner": "spark"});
        env.store.put(LEASE, lease.to_string().into(), PutMode::Overwrite).await.unwrap();
    };
    put_hudis(60_000).await;
    assert_taken(&place, Duration::ZERO).await;
    put_hudis(-1000).await;
    acquire(&place).await.release().await;
    let lease: Value = serde_json::from_slice(&env.store.get(LEASE).await.unwrap().bytes).unwrap();
    assert!(lease["expired"] == true && lease["validUntil"].is_i64() && lease["owner"] != "spark", "{lease}");
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn the_zookeeper_key_defaults_to_the_tables_name() {
    let address = peer!("ZOOKEEPER");
    let (host, port) = address.split_once(':').unwrap();
    let place = Place::disk().with_zookeeper(host).lock("zookeeper.port", port);
    crate::ledger::create(&place, drawstring::TableType::CopyOnWrite).await;
    let held = acquire(&place).await;
    assert_taken(&Place::disk().with_zookeeper(&address).lock("zookeeper.lock_key", "ledger"), Duration::ZERO).await;
    held.release().await;
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
async fn a_silent_zookeeper_is_named_in_the_error() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let place = Place::disk().with_zookeeper(&address).lock("zookeeper.lock_key", "key");
    let place = place.lock("zookeeper.connection_timeout_ms", 100);
    let error = place.connect().lock.acquire(Duration::ZERO).await.err().unwrap();
    assert!(error.kind() == drawstring::ErrorKind::Storage && error.to_string().contains(&address), "{error}");
}

#[cfg(feature = "dynamodb")]
mod dynamodb {
    use std::io::{Read, Write};
    use std::time::Instant;

    use super::*;
    use crate::mock::{Mock, Reply};

    /// The emulator reads the service's name from the signature, and verifies nothing.
    fn call(address: &str, operation: &str, mut request: Value) -> Value {
        request["TableName"] = "hudi_locks".into();
        let (mut stream, body) = (std::net::TcpStream::connect(address).unwrap(), request.to_string());
        let head = format!(
            "POST / HTTP/1.0\r\nhost: {address}\r\nx-amz-target: DynamoDB_20120810.{operation}\r\n\
             authorization: AWS4-HMAC-SHA256 Credential=drawstring/20240305/us-east-1/dynamodb/aws4_request\r\n\
             content-type: application/x-amz-json-1.0\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all((head + &body).as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    #[tokio::test]
    #[ignore = "needs tests/storage/run"]
    async fn the_item_has_the_layout_of_amazons_lock_client() {
        let address = peer!("DYNAMODB");
        let place = Place::disk().with_dynamodb(&address);
        crate::ledger::create(&place, drawstring::TableType::CopyOnWrite).await;
        let stored = || call(&address, "GetItem", json!({"Key": {"key": {"S": "ledger"}}}))["Item"].take();
        let held = acquire(&place).await;
        let mut item = stored();
        assert_eq!(item["leaseDuration"], json!({"S": "60000"}));
        assert!(item["ownerName"]["S"].is_string() && item["recordVersionNumber"]["S"].is_string(), "{item}");
        held.release().await;
        assert_eq!(stored(), Value::Null);

        // The holder's lease counts, not the waiter's.
        item["leaseDuration"] = json!({"S": "1500"});
        call(&address, "PutItem", json!({"Item": item}));
        let started = Instant::now();
        acquire(&place).await.release().await;
        assert!((1500..30_000).contains(&started.elapsed().as_millis()));

        item["leaseDuration"] = json!({"S": "600000"});
        item["isReleased"] = json!({"S": "1"});
        call(&address, "PutItem", json!({"Item": item}));
        acquire(&place).await.release().await;
    }

    #[tokio::test]
    async fn a_refusal_names_its_cause_and_no_secret() {
        let mock = Mock::answering(|number, request| {
            let code = if number == 0 { "ThrottlingException" } else { "AccessDeniedException" };
            Reply::Status(400, json!({"__type": format!("aws#{code}"), "message": format!("{request:?}")}).to_string())
        });
        let place = Place::disk().with_dynamodb(&mock.address).lock("dynamodb.partition_key", "key");
        let place = place.storage("session_token", "dummy-token");
        let error = place.connect().lock.acquire(Duration::ZERO).await.err().unwrap().to_string();
        assert!(error.contains("AccessDeniedException") && !error.contains("dummy-token"), "{error}");
        let requests = mock.requests();
        assert!(requests.len() == 2 && requests[1].headers["authorization"].contains("/us-east-1/dynamodb/"));
    }
}
