//! No false alarms, and the model reads real tables as Hudi does.

use std::sync::atomic::{AtomicBool, Ordering};

use drawstring::env::LocalStore;
use drawstring::{ErrorKind, Service, TableType};
use drawstring_model::stored::Reader;
use drawstring_model::{RowId, Time};
use drawstring_oracle::{check, lift, time_of};
use drawstring_tests::real_tables::{self, RealTable};

use crate::fixture::{Fixture, check_at};

#[tokio::test]
async fn tables_that_hudi_wrote_have_no_violation() {
    let mut alarms = String::new();
    for name in real_tables::names() {
        let report = check_at(&RealTable::unpack(&name).path(), false).await;
        if !report.is_healthy() {
            alarms += &format!("{name}:\n{report}\n");
        }
    }
    assert!(alarms.is_empty(), "{alarms}");
}

/// Compares which version of each row wins, in every recorded snapshot and time travel of a table with meta fields.
#[tokio::test]
async fn the_model_merges_real_tables_as_hudi_does() {
    let mut differences = Vec::new();
    for name in real_tables::names() {
        let real = RealTable::unpack(&name);
        let table = lift(&LocalStore::new(real.path()).unwrap(), None).await.unwrap();
        for answer in &real.answers {
            let (Ok(rows), Some(flags)) = (&answer.expected, answer.query.as_object()) else { continue };
            let version = |row: &serde_json::Value| {
                let id = RowId::new(row["_hoodie_partition_path"].as_str()?, row["_hoodie_record_key"].as_str()?);
                Some((id, time_of(row["_hoodie_commit_time"].as_str()?)?))
            };
            let expected: Option<Vec<_>> = rows.iter().map(version).collect();
            let Some(mut expected) = expected.filter(|_| flags.keys().all(|flag| flag == "as_of")) else { continue };
            expected.sort();
            let as_of = flags.get("as_of").map_or(Time::MAX, |time| time_of(time.as_str().unwrap()).unwrap());
            for reader in [Reader::Named, Reader::Listing] {
                let rows = table.rows(reader, as_of);
                let mut found: Vec<_> = rows.iter().flatten().map(|row| (row.id.clone(), row.written)).collect();
                found.sort();
                if found != expected {
                    differences.push(format!("{name} {} {reader:?}: {rows:?}, not {expected:?}", answer.query));
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn pending_work_and_history_are_not_findings() {
    assert_eq!(Fixture::archived().await.0.check().await.findings, []);
    let (table, _) = Fixture::written(TableType::MergeOnRead).await;
    let _pending = table.pending(&["a", "c"]).await;
    table.table.schedule(&Service::Compaction).await.unwrap().unwrap();
    assert_eq!(table.check().await.findings, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_writer_with_its_services_raises_no_alarm() {
    let settings = [
        ("drawstring.services", "inline"),
        ("hoodie.compact.inline.max.delta.commits", "2"),
        ("hoodie.clean.commits.retained", "1"),
        ("hoodie.keep.min.commits", "2"),
        ("hoodie.keep.max.commits", "3"),
    ];
    let (table, is_done) = (Fixture::with(TableType::MergeOnRead, &settings).await, AtomicBool::new(false));
    let writing = async {
        for _ in 0..20 {
            table.upsert(&["a", "b"]).await;
        }
        is_done.store(true, Ordering::Relaxed);
    };
    let checking = async {
        while !is_done.load(Ordering::Relaxed) {
            let report = table.check().await;
            assert!(report.is_healthy(), "{report}");
        }
    };
    futures::join!(writing, checking);
}

#[tokio::test]
async fn a_folder_that_is_no_table_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path()).unwrap();
    assert_eq!(check(&store, &Default::default()).await.unwrap_err().kind(), ErrorKind::TableNotFound);
    // As a creator leaves it that is killed.
    std::fs::create_dir_all(folder.path().join(".hoodie/.temp")).unwrap();
    assert_eq!(check(&store, &Default::default()).await.unwrap_err().kind(), ErrorKind::TableNotFound);
    std::fs::create_dir(folder.path().join("p")).unwrap();
    assert!(!check(&store, &Default::default()).await.unwrap().is_healthy());
}
