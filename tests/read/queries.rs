//! Ranges, checkpoints, following, and queries that make no sense.

use std::time::Duration;

use drawstring::{BatchStream, ErrorKind, Read};
use drawstring_sim::Rule;
use drawstring_tests::json;
use futures::TryStreamExt;

use crate::forge::{Forge, encode, named};
use crate::support::{column, rows, without_rule};

/// The names that a stream delivers, and its checkpoint.
async fn drain(stream: BatchStream) -> (String, String) {
    let checkpoint = stream.checkpoint().unwrap().to_owned();
    let found = json::rows(&stream.try_collect::<Vec<_>>().await.unwrap());
    (json::canonical(found.iter().map(|row| row["name"].clone())).join(" ").replace('"', ""), checkpoint)
}

async fn run(read: Read) -> (String, String) {
    drain(read.stream().await.unwrap()).await
}

/// What two chained incremental queries deliver around a write that begins first and completes last.
async fn chain_around_a_slow_write(version: u32, without: Option<Rule>) -> [String; 2] {
    let mut forge = Forge::new(version, &[]);
    let loaded = forge.commit_bases(&[("", named(&[(0, 0, "loaded")]))]);
    let mut slow = forge.begin();
    let block = encode(&[slow.records(&named(&[(1, 0, "slow")]))]);
    forge.add_log(&mut slow, &block);
    forge.commit_records(&named(&[(2, 0, "fast")]));
    let mut table = forge.open(&[]).await;
    if let Some(rule) = without {
        table = without_rule(&table, rule).await;
    }
    let (first, checkpoint) = run(table.read().since(loaded)).await;
    forge.complete(slow);
    [first, run(table.read().since(checkpoint)).await.0]
}

#[tokio::test]
async fn chained_incremental_queries_skip_no_commit() {
    assert_eq!(chain_around_a_slow_write(8, None).await, ["fast", "slow"]);
    assert_eq!(chain_around_a_slow_write(6, None).await, ["", "fast slow"]);
    for version in [6, 8] {
        assert_eq!(chain_around_a_slow_write(version, Some(Rule::IncrementalSkipsHollowCommit)).await, ["fast", ""]);
    }
}

#[tokio::test]
async fn since_is_exclusive_and_until_inclusive() {
    for version in [6, 8] {
        let mut forge = Forge::new(version, &[]);
        let first = forge.commit_bases(&[("", named(&[(1, 1, "a")]))]);
        let second = forge.commit_records(&named(&[(1, 2, "b")]));
        let third = forge.commit_records(&named(&[(1, 3, "c")]));
        let table = forge.open(&[]).await;
        assert_eq!(run(table.read().since(&first).until(&second)).await, ("b".to_owned(), second.clone()));
        assert_eq!(run(table.read().until(&first)).await, ("a".to_owned(), first));
        assert_eq!(run(table.read().since("earliest")).await, ("c".to_owned(), third.clone()));
        assert_eq!(run(table.read().since(&third)).await, (String::new(), third));
    }
}

#[tokio::test]
async fn following_waits_for_commits_and_resumes_from_a_checkpoint() {
    let mut forge = Forge::new(8, &[]);
    let table = forge.open(&[]).await;
    assert_eq!(table.schema().await.unwrap(), None);
    let interval = Duration::from_millis(2);
    let mut follow = table.read().columns(["name"]).follow(interval).unwrap();
    let commit_soon = async {
        tokio::time::sleep(10 * interval).await;
        forge.commit_bases(&[("", named(&[(1, 1, "a")]))])
    };
    let (next, committed) = tokio::join!(follow.next(), commit_soon);
    assert_eq!(drain(next.unwrap().unwrap()).await, ("a".to_owned(), committed.clone()));

    let last_wanted = forge.commit_records(&named(&[(2, 1, "b")]));
    forge.commit_records(&named(&[(3, 1, "c")]));
    assert_eq!(drain(follow.next().await.unwrap().unwrap()).await.0, "b c");
    let mut resumed = table.read().since(committed).until(last_wanted).follow(interval).unwrap();
    assert_eq!(drain(resumed.next().await.unwrap().unwrap()).await.0, "b");
    assert!(resumed.next().await.unwrap().is_none());
}

#[tokio::test]
async fn columns_come_in_the_order_asked_for() {
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", named(&[(1, 1, "a")]))]);
    let table = forge.open(&[]).await;
    let found = rows(table.read().columns(["NAME", "_hoodie_record_key", "id", "name"])).await.unwrap();
    assert_eq!(found[0].to_string(), r#"{"name":"a","_hoodie_record_key":"1","id":1}"#);
    assert_eq!(table.schema().await.unwrap(), Some(named(&[]).schema()));
    assert_eq!(column(table.read().as_of("2000-01-01"), "id").await, "");
}

#[tokio::test]
async fn a_query_that_makes_no_sense_says_why() {
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", named(&[(1, 1, "a")]))]);
    let table = forge.open(&[]).await;
    let cases = [
        (table.read().as_of("yesterday"), "\"yesterday\" is neither an instant"),
        (table.read().since("2024-01-02").until("2024-01-01"), "before it starts"),
        (table.read().since("2024-01-02").as_of("2024-01-03"), "cannot also be as of a time"),
        (table.read().columns(["nmae"]), "no column \"nmae\" among id, ts, name"),
        (table.read().cdc(), "hoodie.table.cdc.enabled"),
    ];
    for (read, message) in cases {
        let error = read.stream().await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(message), "{error}");
    }
}
