//! The default lease of an object store, which a waiter takes once it has stayed unchanged.

use std::sync::Arc;
use std::time::Duration;

use drawstring::Options;
use drawstring::env::lock::LEASE_PATH;
use drawstring::env::{Decision, Env};
use drawstring::object_store::memory::InMemory;
use serde_json::Value;

use crate::fence::record_of;

const SECOND: Duration = Duration::from_secs(1);

fn on_one_store(options: Options) -> Env {
    Env::connect("s3://lake/t", &options.object_store(Arc::new(InMemory::new()))).unwrap()
}

async fn promised_silence(env: &Env) -> Value {
    serde_json::from_slice::<Value>(&env.store.get(LEASE_PATH).await.unwrap().bytes).unwrap()["silenceMs"].clone()
}

#[tokio::test]
async fn a_dead_holder_is_overtaken_within_five_seconds_and_a_live_one_never() {
    let (dead, live) = (on_one_store(Options::new()), on_one_store(Options::new()));
    // A hold that is dropped neither renews nor releases, as if its process had been killed.
    drop(dead.lock.acquire(SECOND).await.unwrap());
    let _held = live.lock.acquire(SECOND).await.unwrap();
    let (after_death, beside_life) = tokio::join!(dead.lock.acquire(5 * SECOND), live.lock.acquire(6 * SECOND));
    assert!(after_death.is_ok() && beside_life.is_err());
}

#[tokio::test]
async fn a_large_record_is_given_time_to_upload() {
    let env = on_one_store(Options::new());
    let mut held = env.lock.acquire(SECOND).await.unwrap();
    assert_eq!(promised_silence(&env).await, 4000);
    assert!(matches!(held.decide(&record_of(".hoodie/timeline/x", vec![0; 1_500_000])).await, Decision::Recorded));
    assert_eq!(promised_silence(&env).await, 14_000);
}

#[tokio::test]
async fn only_a_lease_with_chosen_terms_runs_its_length() {
    let choices = [
        ("hoodie.write.lock.provider", "storage", 4000.into()),
        ("hoodie.write.lock.provider", "in-process", 4000.into()),
        ("drawstring.isolation", "hudi", 4000.into()),
        ("hoodie.write.lock.storage.validity.timeout.secs", "600", Value::Null),
    ];
    for (key, value, silence) in choices {
        let env = on_one_store(Options::new().set(key, value));
        let _held = env.lock.acquire(SECOND).await.unwrap();
        assert_eq!(promised_silence(&env).await, silence, "{key}={value}");
    }
}
