use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::{Action, ErrorKind, MetadataIndex, Operation, Options, Service, State, Table};
use drawstring_tests::json;
use drawstring_tests::real_tables::{self, RealTable};
use futures::TryStreamExt;

use crate::support::{BOTH_TYPES, Fixture, batch, input, sorted_text};

const TINY: &[(&str, &str)] = &[
    ("hoodie.clean.commits.retained", "1"),
    ("hoodie.keep.min.commits", "2"),
    ("hoodie.keep.max.commits", "3"),
    ("hoodie.timeline.compaction.batch.size", "2"),
    ("hoodie.compact.inline.max.delta.commits", "2"),
];

async fn oldest_active(fixture: &Fixture) -> String {
    fixture.table.timeline().await.unwrap()[0].time.clone()
}

#[tokio::test]
async fn a_table_that_is_only_written_to_stays_small_and_keeps_its_history() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[TINY, &[("drawstring.services", "inline")]].concat()).await;
        let mut times = vec![fixture.upsert(&[("old", "q", 0, "x")]).await.instant];
        times.extend(fixture.versions(0..20).await);
        assert_eq!(fixture.rows().await, ["a p 19 x", "old q 0 x"]);
        assert!(fixture.table.timeline().await.unwrap().len() <= 8);
        assert!(fixture.data_files().len() <= 7, "{:?}", fixture.data_files());

        let history = fixture.table.history().await.unwrap();
        let writes = history.iter().filter(|instant| matches!(instant.action, Action::Commit | Action::DeltaCommit));
        assert_eq!(writes.map(|write| write.time.clone()).collect::<Vec<_>>(), times);
        let stored = std::fs::read_dir(fixture.path().join(".hoodie/timeline/history")).unwrap();
        let names: Vec<_> = stored.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        assert!(names.iter().any(|name| name.ends_with("_2.parquet") || name.ends_with("_3.parquet")), "{names:?}");
        assert_eq!(names.iter().filter(|name| name.starts_with("manifest_")).count(), 3);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn archived_commits_can_still_be_travelled_to_and_fed_from() {
    let fixture = Fixture::new(MergeOnRead, TINY).await;
    let first = fixture.upsert(&[("a", "p", 0, "x")]).await;
    fixture.upsert(&[("b", "q", 0, "x")]).await;
    fixture.versions(1..5).await;
    assert_eq!(fixture.run(Service::Archive).await[0].instants.len(), 4);
    assert_eq!(sorted_text(fixture.table.read().as_of(&first.instant).columns(["id", "ts"])).await, ["a 0"]);
    assert_eq!(sorted_text(fixture.table.read().since(&first.completion).columns(["id", "ts"])).await, ["a 4", "b 0"]);
    fixture.run(Service::Compaction).await;
    assert_eq!(fixture.rows().await, ["a p 4 x", "b q 0 x"]);
}

#[tokio::test]
async fn archival_keeps_the_commit_before_a_pending_write() {
    let fixture = Fixture::new(CopyOnWrite, TINY).await;
    let times = fixture.versions(0..3).await;
    let slow = fixture.pending(&[("b", "q", 0, "x")]).await;
    fixture.versions(3..7).await;
    fixture.run(Service::Archive).await;
    assert_eq!(oldest_active(&fixture).await, times[2]);
    slow.commit().await.unwrap();
    assert_eq!(fixture.rows().await, ["a p 6 x", "b q 0 x"]);
}

#[tokio::test]
async fn an_overwrite_stays_active_until_its_old_groups_are_cleaned() {
    let fixture = Fixture::new(CopyOnWrite, TINY).await;
    fixture.upsert(&[("gone", "p", 0, "x")]).await;
    let overwrite = fixture.write(Operation::InsertOverwrite, batch(&[("a", "p", 0, "x")])).await;
    fixture.versions(1..5).await;
    fixture.run(Service::Archive).await;
    assert_eq!(oldest_active(&fixture).await, overwrite.instant);
    fixture.run(Service::Clean).await;
    fixture.run(Service::Archive).await;
    assert_eq!(fixture.count(Action::ReplaceCommit, State::Completed).await, 0);
    assert_eq!(fixture.rows().await, ["a p 4 x"]);
}

#[tokio::test]
async fn a_conflict_is_found_even_if_the_other_commit_has_been_archived() {
    let fixture = Fixture::new(CopyOnWrite, TINY).await;
    fixture.upsert(&[("b", "q", 0, "first")]).await;
    let mut slow = fixture.table.begin().await.unwrap();
    let other = fixture.upsert(&[("b", "q", 1, "other")]).await;
    fixture.versions(0..4).await;
    assert!(fixture.run(Service::Archive).await[0].instants.contains(&other.instant));
    slow.write(Operation::Upsert, input([batch(&[("c", "q", 0, "slow")])])).await.unwrap();
    assert_eq!(slow.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn a_requested_file_that_lands_after_archival_does_not_hide_its_commit() {
    let fixture = Fixture::new(CopyOnWrite, TINY).await;
    let old = fixture.upsert(&[("b", "q", 0, "x")]).await.instant;
    fixture.versions(0..4).await;
    fixture.run(Service::Archive).await;
    let late = fixture.path().join(format!(".hoodie/timeline/{old}.commit.requested"));
    std::fs::write(&late, "").unwrap();
    fixture.run(Service::Clean).await;
    assert_eq!(fixture.rows().await, ["a p 3 x", "b q 0 x"]);
    fixture.run(Service::Archive).await;
    assert!(!late.exists());
}

#[tokio::test]
async fn a_table_of_hudis_keeps_its_rows_while_our_services_pass_over_its_commits() {
    let rows = async |table: &Table| {
        let batches: Vec<_> = table.read().stream().await.unwrap().try_collect().await.unwrap();
        json::canonical(json::rows(&batches))
    };
    let mut archived = 0;
    for name in real_tables::names() {
        let real = RealTable::unpack(&name);
        let options = Options::from_iter(TINY.iter().copied()).set("hoodie.compact.inline", false);
        let table = Table::open(&real.location(), options).await.unwrap();
        if table.read().count().await.is_err() {
            continue;
        }
        let (before, newest) = (rows(&table).await, table.timeline().await.unwrap().pop());
        // Some take no write until they are told more, or upgraded.
        for _ in 0..5 {
            let Ok(mut transaction) = table.begin().await else { break };
            transaction.set_metadata("rows", "none").unwrap();
            let Ok(commit) = transaction.commit().await else { break };
            assert!(rows(&table).await == before, "{name}: {commit:?}");
        }
        let active = table.timeline().await.unwrap();
        archived += usize::from(newest.is_some_and(|newest| !active.contains(&newest)));
        for step in 0..4 {
            let done = match step {
                0 => table.drop_index("files").await.map(drop),
                1 => table.create_index(&MetadataIndex::Files).await.map(drop),
                2 => table.run(&Service::Clean).await.map(drop),
                _ => table.run(&Service::Compaction).await.map(drop),
            };
            assert!(done.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Damaged), "{name}: {done:?}");
            assert!(rows(&table).await == before, "{name} after step {step}");
        }
    }
    assert!(archived >= 5, "{archived}");
}
