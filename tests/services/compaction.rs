use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::{Action, ErrorKind, Service, State};

use crate::support::{Fixture, options, sorted_text};

#[tokio::test]
async fn a_write_that_straddles_a_compaction_survives_it() {
    let fixture = Fixture::new(MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 1, "old"), ("b", "p", 1, "old")]).await;
    fixture.upsert(&[("a", "p", 2, "new")]).await;
    let straddler = fixture.pending(&[("b", "p", 2, "new")]).await;
    assert_eq!(fixture.table.schedule(&Service::Compaction).await.unwrap().unwrap().files.len(), 2);
    straddler.commit().await.unwrap();
    let expected = ["a p 2 new", "b p 2 new"];
    assert_eq!(fixture.rows().await, expected);

    let other_process = fixture.reopen(options(&[])).await;
    assert_eq!(other_process.execute(&Service::Compaction).await.unwrap().len(), 1);
    assert_eq!(fixture.rows().await, expected);
    assert_eq!(sorted_text(fixture.table.read().read_optimized().columns(["id", "v"])).await, ["a new", "b old"]);
    fixture.assert_healthy().await;
}

#[tokio::test]
async fn a_straddling_write_outlasts_an_archival_that_leaves_no_signs_and_a_pruning() {
    let few = [("hoodie.keep.min.commits", "2"), ("hoodie.keep.max.commits", "3"), ("hoodie.metadata.enable", "false")];
    let rest = [("hoodie.clean.commits.retained", "1"), ("hoodie.compact.inline", "false")];
    let fixture = Fixture::new(MergeOnRead, &[&few[..], &rest].concat()).await;
    fixture.upsert(&[("a", "p", 1, "old"), ("b", "p", 1, "old")]).await;
    fixture.upsert(&[("a", "p", 2, "new")]).await;
    let straddler = fixture.pending(&[("b", "p", 2, "new")]).await;
    fixture.table.run(&Service::Compaction).await.unwrap();
    let straddler = straddler.commit().await.unwrap();
    for ts in 1..5 {
        fixture.upsert(&[("c", "q", ts, "x")]).await;
    }
    fixture.table.run(&Service::Clean).await.unwrap();

    let (ours, aside) = (fixture.path().join(".hoodie/.drawstring"), fixture.path().with_file_name("aside"));
    std::fs::rename(&ours, &aside).unwrap();
    assert!(fixture.table.run(&Service::Archive).await.unwrap()[0].instants.contains(&straddler.instant));
    std::fs::remove_dir_all(&ours).unwrap();
    std::fs::rename(&aside, &ours).unwrap();
    std::fs::remove_dir_all(fixture.path().join(".hoodie/timeline/history")).unwrap();

    let rows = fixture.reopen(options(&[])).await.read().columns(["id", "v"]);
    assert_eq!(sorted_text(rows).await, ["a new", "b new", "c x"]);
}

#[tokio::test]
async fn a_plan_takes_the_largest_logs_within_its_io_target() {
    let fixture = Fixture::new(MergeOnRead, &[("hoodie.compaction.target.io", "0.0001")]).await;
    fixture.upsert(&[("a", "small", 1, "x"), ("b", "large", 1, "x")]).await;
    fixture.upsert(&[("a", "small", 2, "x"), ("b", "large", 2, &"y".repeat(999))]).await;
    for partition in ["large/", "small/"] {
        let before = fixture.data_files();
        let preview = fixture.table.preview(&Service::Compaction).await.unwrap().unwrap();
        assert_eq!(fixture.data_files(), before);
        assert!(preview.files.iter().all(|path| path.starts_with(partition)), "{preview:?}");
        assert_eq!(fixture.run(Service::Compaction).await[0].files, preview.files);
    }
    assert_eq!(fixture.run(Service::Compaction).await, []);
}

#[tokio::test]
async fn triggers_decide_when_a_write_compacts() {
    let by_count = ("hoodie.compact.inline.max.delta.commits", "3");
    let at_once = ("hoodie.compact.inline.max.delta.seconds", "0");
    let strategy = |name| ("hoodie.compact.inline.trigger.strategy", name);
    for (mode, settings, compactions) in [
        ("inline", vec![], 1),
        ("inline", vec![by_count], 2),
        ("inline", vec![by_count, strategy("TIME_ELAPSED")], 0),
        ("inline", vec![at_once, strategy("TIME_ELAPSED")], 5),
        ("inline", vec![by_count, strategy("NUM_AND_TIME")], 0),
        ("inline", vec![by_count, strategy("NUM_OR_TIME")], 2),
        ("background", vec![by_count], 2),
    ] {
        let fixture = Fixture::new(MergeOnRead, &[&settings[..], &[("drawstring.services", mode)]].concat()).await;
        for version in 0..6 {
            fixture.versions(version..version + 1).await;
            fixture.table.wait_for_services().await;
        }
        assert_eq!(fixture.count(Action::Compaction, State::Completed).await, compactions, "{mode} {settings:?}");
        assert_eq!(fixture.rows().await, ["a p 5 x"]);
    }
}

#[tokio::test]
async fn log_compaction_keeps_updates_and_tombstones() {
    let fixture = Fixture::new(MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x"), ("c", "p", 1, "-")]).await;
    fixture.upsert(&[("a", "p", 2, "y")]).await;
    fixture.upsert(&[("a", "p", 3, "z"), ("b", "p", 5, "-")]).await;
    let pending = fixture.pending(&[("q", "other", 1, "x")]).await;
    assert_eq!(fixture.run(Service::LogCompaction).await, [], "a pending write's log would sort first");
    pending.abort().await;

    assert_eq!(fixture.run(Service::LogCompaction).await.len(), 1);
    assert_eq!(fixture.run(Service::LogCompaction).await, []);
    assert_eq!(fixture.rows().await, ["a p 3 z"]);
    fixture.upsert(&[("b", "p", 4, "late")]).await;
    assert_eq!(fixture.rows().await, ["a p 3 z"]);
    fixture.assert_healthy().await;
}

#[tokio::test]
async fn copy_on_write_has_nothing_to_compact() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    assert_eq!(fixture.table.run(&Service::Compaction).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}
