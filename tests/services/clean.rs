use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::{ErrorKind, Service};
use futures::TryStreamExt;

use crate::support::{Fixture, NON_BLOCKING, options, sorted_text};

const KEEP_ONE: (&str, &str) = ("hoodie.clean.commits.retained", "1");
const BY_VERSIONS: (&str, &str) = ("hoodie.clean.policy", "KEEP_LATEST_FILE_VERSIONS");
const ONE_VERSION: (&str, &str) = ("hoodie.clean.fileversions.retained", "1");
const BY_HOURS: (&str, &str) = ("hoodie.clean.policy", "KEEP_LATEST_BY_HOURS");

#[tokio::test]
async fn each_policy_keeps_what_it_promises_and_refuses_the_rest() {
    for (settings, files_left, first_readable) in [
        (vec![("hoodie.clean.commits.retained", "2")], 3, 3),
        (vec![BY_VERSIONS], 3, 2),
        (vec![BY_HOURS], 5, 0),
        (vec![BY_HOURS, ("hoodie.clean.hours.retained", "0")], 2, 4),
    ] {
        let fixture = Fixture::new(CopyOnWrite, &settings).await;
        let times = fixture.versions(0..5).await;
        let preview = fixture.table.preview(&Service::Clean).await.unwrap().unwrap_or_default();
        assert_eq!((preview.files.len(), fixture.data_files().len()), (5 - files_left, 5), "{settings:?}");
        fixture.run(Service::Clean).await;
        assert_eq!(fixture.data_files().len(), files_left, "{settings:?}");
        for (version, time) in times.iter().enumerate() {
            let query = fixture.table.read().as_of(time).columns(["ts"]);
            if version < first_readable {
                assert_eq!(query.count().await.unwrap_err().kind(), ErrorKind::Cleaned, "{settings:?} {version}");
            } else {
                assert_eq!(sorted_text(query).await, [version.to_string()]);
            }
        }
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn the_inputs_of_a_pending_compaction_are_spared() {
    let fixture = Fixture::new(MergeOnRead, &[BY_VERSIONS, ONE_VERSION]).await;
    fixture.versions(0..2).await;
    fixture.table.schedule(&Service::Compaction).await.unwrap().unwrap();
    fixture.versions(2..3).await;
    assert_eq!(fixture.run(Service::Clean).await, []);
    fixture.table.execute(&Service::Compaction).await.unwrap();
    assert_eq!(fixture.run(Service::Clean).await[0].files.len(), 2);
    assert_eq!(fixture.rows().await, ["a p 2 x"]);
}

#[tokio::test]
async fn an_increment_fails_once_the_rows_that_could_defeat_its_records_are_cleaned() {
    for (ordering, changed) in [(1, &[][..]), (3, &["a 3"])] {
        let fixture = Fixture::new(MergeOnRead, &[NON_BLOCKING, &[BY_VERSIONS, ONE_VERSION]].concat()).await;
        let since = fixture.upsert(&[("a", "p", 2, "x")]).await.completion;
        fixture.table.schedule(&Service::Compaction).await.unwrap().unwrap();
        let until = fixture.upsert(&[("a", "p", ordering, "x")]).await.completion;
        fixture.table.execute(&Service::Compaction).await.unwrap();
        let query = || fixture.table.read().since(&since).until(&until).columns(["id", "ts"]);
        assert_eq!(sorted_text(query()).await, changed);

        assert_eq!(fixture.run(Service::Clean).await[0].files.len(), 1);
        assert_eq!(query().count().await.unwrap_err().kind(), ErrorKind::Cleaned);
    }
}

#[tokio::test]
async fn a_dropped_partition_disappears_from_storage() {
    let fixture = Fixture::new(CopyOnWrite, &[KEEP_ONE]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "gone", 1, "x")]).await;
    fixture.table.drop_partitions(["gone"]).await.unwrap();
    fixture.versions(2..3).await;
    fixture.run(Service::Clean).await;
    assert!(!fixture.path().join("gone").exists());
    fixture.upsert(&[("b", "gone", 2, "back")]).await;
    assert_eq!(fixture.rows().await, ["a p 2 x", "b gone 2 back"]);
    fixture.assert_healthy().await;
}

/// With the commit archived, nothing on the timeline names the file that the reader needs.
#[tokio::test]
async fn a_snapshot_cleaned_from_under_a_reader_is_an_error_and_not_a_partial_answer() {
    let archive_early = [("hoodie.keep.min.commits", "1"), ("hoodie.keep.max.commits", "2")];
    let fixture = Fixture::new(CopyOnWrite, &[&archive_early[..], &[BY_VERSIONS, ONE_VERSION]].concat()).await;
    fixture.versions(0..1).await;
    for version in 0..3 {
        fixture.upsert(&[("b", "q", version, "x")]).await;
    }
    assert!(!fixture.run(Service::Archive).await.is_empty());
    let reader = fixture.reopen(options(&[])).await.begin().await.unwrap();
    fixture.versions(1..2).await;
    fixture.run(Service::Clean).await;
    let rows = async { reader.read().stream().await?.try_collect::<Vec<_>>().await };
    assert_eq!(rows.await.unwrap_err().kind(), ErrorKind::Cleaned);
}

#[tokio::test]
async fn a_stray_file_is_never_read_and_is_removed_once_a_marker_names_it() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    let times = fixture.versions(0..1).await;
    let [file] = &fixture.data_files()[..] else { panic!() };
    let stray = file.replacen("p/", "p/0", 1);
    std::fs::copy(fixture.path().join(file), fixture.path().join(&stray)).unwrap();
    assert_eq!(fixture.rows().await, ["a p 0 x"]);
    assert_eq!(fixture.run(Service::Clean).await, []);
    let marker = fixture.path().join(format!(".hoodie/.temp/{}/{stray}.marker.CREATE", times[0]));
    std::fs::create_dir_all(marker.parent().unwrap()).unwrap();
    std::fs::write(marker, "").unwrap();
    assert_eq!(fixture.run(Service::Clean).await[0].files, [stray]);
    assert_eq!(fixture.data_files(), std::slice::from_ref(file));
}

#[tokio::test]
async fn a_clean_that_died_is_finished_and_an_empty_plan_is_dropped() {
    let fixture = Fixture::new(CopyOnWrite, &[KEEP_ONE]).await;
    let times = fixture.versions(0..4).await;
    fixture.table.schedule(&Service::Clean).await.unwrap().unwrap();
    for action in ["clean", "rollback"] {
        std::fs::write(fixture.path().join(format!(".hoodie/timeline/{}1.{action}.requested", times[3])), "").unwrap();
    }
    fixture.run(Service::Clean).await;
    assert_eq!(fixture.data_files().len(), 2);
    assert!(fixture.table.timeline().await.unwrap().iter().all(|instant| instant.completion.is_some()));
}
