//! Ordered deletes that a table remembers, so that late records stay out (M8).

use std::time::Duration;

use drawstring::{ErrorKind, Operation, Options, Service, Table, TableType};
use drawstring_tests::distant::later;

use crate::support::*;

const ONE_DAY: (&str, &str) = ("drawstring.deletes.retained.hours", "24");

fn stored_files(fixture: &Fixture) -> Vec<std::path::PathBuf> {
    let folder = std::fs::read_dir(fixture.path().join(".hoodie/.drawstring/deletes")).unwrap();
    folder.map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn a_delete_holds_off_older_records_through_services_until_its_time_is_over() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[ONE_DAY]).await;
        fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
        fixture.upsert(&[("a", "p", 5, "-"), ("never", "q", 5, "-")]).await;
        if table_type == TableType::MergeOnRead {
            assert!(!fixture.table.run(&Service::Compaction).await.unwrap().is_empty());
        }
        assert!(!fixture.upsert(&[("a", "p", 4, "late"), ("never", "q", 4, "late")]).await.committed);
        fixture.upsert(&[("a", "p", 4, "late"), ("a", "q", 4, "other"), ("b", "p", 2, "y")]).await;
        assert_eq!(fixture.rows().await, ["a q 4 other", "b p 2 y"]);

        let after = async |hours: u64, row| {
            let env = later(fixture.table.env(), Duration::from_secs(hours * 3600));
            let table = Table::open_in(env, Options::new()).await.unwrap();
            table.write(Operation::Upsert, input([batch(&[row])])).await.unwrap().inserted
        };
        assert_eq!(after(23, ("a", "p", 4, "late")).await, 0);
        assert_eq!(after(23, ("never", "q", 5, "tie")).await, 1);
        assert_eq!(after(25, ("a", "p", 4, "late")).await, 1);
        assert!(stored_files(&fixture).is_empty());
    }
}

#[tokio::test]
async fn deletes_outlive_archival_and_pruning_in_few_files() {
    let upkeep =
        [("drawstring.services", "inline"), ("hoodie.keep.min.commits", "2"), ("hoodie.keep.max.commits", "3")];
    let settings =
        [&upkeep[..], &[ONE_DAY, ("hoodie.clean.commits.retained", "1"), ("hoodie.metadata.enable", "false")]];
    let fixture = Fixture::new(TableType::CopyOnWrite, &settings.concat()).await;
    let keys: Vec<_> = (0..30).map(|number| format!("key{number}")).collect();
    for key in &keys {
        fixture.upsert(&[(key, "p", 5, "-"), ("stays", "p", 1, "x")]).await;
    }
    assert!(stored_files(&fixture).len() < 20);
    std::fs::remove_dir_all(fixture.path().join(".hoodie/timeline/history")).unwrap();
    assert!(!fixture.upsert(&Vec::from_iter(keys.iter().map(|key| (&**key, "p", 4, "late")))).await.committed);
}

#[tokio::test]
async fn a_delete_that_was_aborted_or_undone_holds_off_nothing() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[ONE_DAY]).await;
    let first = fixture.upsert(&[("b", "p", 1, "x")]).await;
    fixture.upsert(&[("a", "p", 5, "-")]).await;
    fixture.table.run(&Service::Restore(first.instant)).await.unwrap();
    let mut transaction = fixture.table.begin().await.unwrap();
    transaction.write(Operation::Upsert, input([batch(&[("c", "p", 5, "-")])])).await.unwrap();
    transaction.abort().await;
    assert_eq!(fixture.upsert(&[("a", "p", 1, "x"), ("c", "p", 1, "x")]).await.inserted, 2);
}

#[tokio::test]
async fn a_delete_and_a_late_record_conflict_in_either_order() {
    let (delete, late) = (("a", "q", 5, "-"), ("a", "q", 4, "late"));
    for (first, second) in [(delete, late), (late, delete)] {
        let fixture = Fixture::new(TableType::CopyOnWrite, &[ONE_DAY]).await;
        fixture.upsert(&[("b", "p", 1, "x"), ("c", "p", 1, "-")]).await;
        let mut transaction = fixture.table.begin().await.unwrap();
        transaction.write(Operation::Upsert, input([batch(&[second, ("c", "p", 1, "-")])])).await.unwrap();
        fixture.upsert(&[first]).await;
        assert_eq!(transaction.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[tokio::test]
async fn a_damaged_file_of_deletes_is_named() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[ONE_DAY]).await;
    fixture.upsert(&[("a", "p", 5, "-")]).await;
    std::fs::write(&stored_files(&fixture)[0], "other").unwrap();
    assert_mentions(&fixture.refusal(Operation::Upsert, batch(&[("a", "p", 4, "late")])).await, ".arrows is damaged");
}
