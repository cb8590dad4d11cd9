//! Updates, merges, column changes, erasure and repair beside other writers and under a kill.

use arrow::datatypes::DataType;
use drawstring::{Alteration, ErrorKind, Filter, Merge, Operation, Options, Service, Table, TableType, WriteOptions};
use drawstring_tests::counting::CountingStore;

use crate::support::*;

fn filter(text: &str) -> Filter {
    text.parse().unwrap()
}

async fn filled(table_type: TableType, settings: Settings<'_>) -> Fixture {
    let fixture = Fixture::new(table_type, settings).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "secret"), ("c", "q", 1, "x")]).await;
    fixture.upsert(&[("a", "p", 2, "y")]).await;
    fixture
}

#[tokio::test]
async fn an_update_ignores_ordering_and_touches_only_its_groups() {
    for table_type in BOTH_TYPES {
        let fixture = filled(table_type, &[]).await;
        let before = fixture.slices().await;
        let values = "ts = ts - 5, v = v || '!'".parse().unwrap();
        assert_eq!(counts(&fixture.table.update(values, Some(filter("v = 'y'"))).await.unwrap()), (0, 1, 0));
        assert_eq!(fixture.rows().await, ["a p -3 y!", "b p 1 secret", "c q 1 x"]);
        let after = fixture.slices().await;
        assert!(before[0].base_time < after[0].base_time && before[1].base_time == after[1].base_time);
        for (values, cause) in
            [("id = 'z'", "key"), ("part = 'z'", "partition"), ("ts = ts / 0", "zero"), ("ts = v", "long")]
        {
            assert_mentions(&fixture.table.update(values.parse().unwrap(), None).await.unwrap_err(), cause);
        }
        assert_eq!(fixture.rows().await, ["a p -3 y!", "b p 1 secret", "c q 1 x"]);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn an_update_that_lowers_an_ordering_value_wakes_no_stale_delete() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 3, "x"), ("b", "p", 1, "-")]).await;
    fixture.upsert(&[("a", "p", 2, "-")]).await;
    fixture.table.update("ts = 1".parse().unwrap(), None).await.unwrap();
    fixture.upsert(&[("b", "p", 0, "late")]).await;
    assert_eq!(fixture.rows().await, ["a p 1 x"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_updates_of_a_counter_all_count() {
    let fixture = filled(TableType::MergeOnRead, &[]).await;
    let add = async || {
        let table = fixture.reopen(Options::new()).await;
        table.update("ts = ts + 1".parse().unwrap(), Some(filter("id = 'c'"))).await.unwrap();
    };
    futures::join!(add(), add(), add());
    assert_eq!(fixture.rows().await[2], "c q 4 x");
}

#[tokio::test]
async fn a_delete_by_a_condition_spares_the_other_row_of_a_key() {
    for table_type in BOTH_TYPES {
        for operation in [Operation::Insert, Operation::BulkInsert] {
            let fixture = Fixture::new(table_type, &[]).await;
            fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x"), ("c", "p", 1, "x")]).await;
            let again = fixture.write(operation, batch(&[("a", "p", 1, "y"), ("b", "p", 1, "y")])).await.instant;
            let stale = filter(&format!("id = 'a' AND _hoodie_commit_time < '{again}'"));
            assert_eq!(fixture.table.delete_where(stale).await.unwrap().deleted, 1);
            assert_eq!(fixture.table.erase(filter("v = 'x'")).await.unwrap().rows, 2);
            assert_eq!(fixture.rows().await, ["a p 1 y", "b p 1 y"]);
        }
    }
}

#[tokio::test]
async fn a_delete_by_a_condition_spares_a_row_that_shares_its_entry_in_the_record_index() {
    let keeps_partition = ("hoodie.record.index.update.partition.path", "false");
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[("hoodie.index.type", "RECORD_INDEX"), keeps_partition]).await;
        fixture.write(Operation::Insert, batch(&[("a", "p", 1, "x"), ("a", "p", 1, "y"), ("b", "p", 1, "y")])).await;
        assert_eq!(fixture.table.delete_where(filter("v = 'x'")).await.unwrap().deleted, 1);
        assert_eq!(fixture.rows().await, ["a p 1 y", "b p 1 y"]);
    }
}

#[tokio::test]
async fn of_two_writes_that_would_nest_their_partitions_the_second_to_commit_is_refused() {
    for [late, early] in [["q", "q/r"], ["q/r", "q"]] {
        let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
        let mark = |partition: &str| fixture.path().join(partition).join(".hoodie_partition_metadata");
        let slow = fixture.pending(&[("a", late, 1, "x")]).await;
        // As if it had not yet made its partition when the other looked.
        let aside = fixture.path().join("aside");
        std::fs::rename(mark(late), &aside).unwrap();
        fixture.upsert(&[("b", early, 1, "x")]).await;
        std::fs::rename(aside, mark(late)).unwrap();
        assert!(slow.commit().await.unwrap_err().to_string().contains("would lie inside"));
        assert_eq!(mark("q").exists(), early == "q");
        assert_eq!(fixture.rows().await, [format!("b {early} 1 x")]);
    }
}

#[tokio::test]
async fn a_write_that_was_rolled_back_keeps_no_partition_from_around_it_or_inside_it() {
    for table_type in BOTH_TYPES {
        for [undone, next] in [["q", "q/r"], ["q/r", "q"]] {
            let fixture = Fixture::new(table_type, &[]).await;
            fixture.pending(&[("a", undone, 1, "x")]).await.abort().await;
            let mark = fixture.path().join("q/.hoodie_partition_metadata");
            fixture.upsert(&[("b", next, 1, "x")]).await;
            assert_eq!(mark.exists(), next == "q");
            let again = fixture.table.write(Operation::Upsert, input([batch(&[("a", undone, 1, "x")])])).await;
            assert_mentions(&again.unwrap_err(), "would lie inside");
            assert_eq!(fixture.rows().await, [format!("b {next} 1 x")]);
        }
    }
}

#[tokio::test]
async fn a_merge_refuses_a_key_that_its_input_has_twice() {
    let fixture = filled(TableType::CopyOnWrite, &[]).await;
    let rows = input([batch(&[("a", "p", 3, "one")]), batch(&[("a", "p", 4, "two")])]);
    let error = fixture.table.merge(&Merge::new().when_matched_update_all(None), rows).await.unwrap_err();
    assert_mentions(&error, "\"a\"");
    assert_eq!(fixture.rows().await[0], "a p 2 y");
}

#[tokio::test]
async fn a_transaction_builds_on_its_own_writes() {
    for table_type in BOTH_TYPES {
        let fixture = filled(table_type, &[("hoodie.table.cdc.enabled", "true")]).await;
        let (before, since) = (fixture.rows().await, fixture.upsert(&[("c", "q", 1, "x")]).await.completion);
        let mut transaction = fixture.pending(&[("n", "p", 1, "new"), ("m", "p", 1, "brief")]).await;
        transaction.update("v = v || '+'".parse().unwrap(), Some(filter("id IN ('n', 'a')"))).await.unwrap();
        transaction.delete_where(filter("v IN ('brief', 'secret')")).await.unwrap();
        let expected = ["a p 2 y+", "c q 1 x", "n p 1 new+"];
        assert_eq!(sorted_text(transaction.read().columns(["id", "part", "ts", "v"])).await, expected);
        assert_eq!(fixture.rows().await, before);
        transaction.commit().await.unwrap();
        assert_eq!(fixture.rows().await, expected);
        assert_eq!(sorted_text(fixture.table.read().since(since).cdc().columns(["op"])).await, ["d", "i", "u"]);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn only_a_serializable_transaction_is_kept_from_write_skew() {
    for (options, is_refused) in [(WriteOptions::new(), false), (WriteOptions::new().serializable(), true)] {
        let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
        fixture.upsert(&[("a", "p", 1, "on"), ("b", "q", 1, "on")]).await;
        let (table, mut transactions) = (fixture.table.with(options), Vec::new());
        for row in [("a", "p", 2, "off"), ("b", "q", 2, "off")] {
            let mut transaction = table.begin().await.unwrap();
            assert_eq!(transaction.read().filter(filter("v = 'on'")).count().await.unwrap(), 2);
            transaction.write(Operation::Upsert, input([batch(&[row])])).await.unwrap();
            transactions.push(transaction);
        }
        transactions.remove(0).commit().await.unwrap();
        let second = transactions.remove(0).commit().await;
        assert_eq!(second.err().map(|error| error.kind()), is_refused.then_some(ErrorKind::Conflict));
    }
}

#[tokio::test]
async fn of_two_writes_of_one_application_version_one_commits() {
    let fixture = filled(TableType::CopyOnWrite, &[]).await;
    let table = fixture.table.with(WriteOptions::new().app_version("job", 3));
    let slower = crate::pending(&table, Operation::Insert, &[("n", "r", 1, "x")]).await;
    table.write(Operation::Insert, input([batch(&[("n", "s", 1, "x")])])).await.unwrap();
    assert_eq!(slower.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(table.app_version("job").await.unwrap(), Some(3));
}

#[tokio::test]
async fn a_write_does_not_commit_across_a_rename() {
    for table_type in BOTH_TYPES {
        let fixture = filled(table_type, &[]).await;
        let slower = fixture.pending(&[("a", "p", 9, "stale")]).await;
        let swap = Alteration::new().rename_column("v", "w").add_column("v", DataType::Utf8);
        fixture.table.alter(&swap).await.unwrap();
        assert_eq!(slower.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(
            sorted_text(fixture.table.read().filter(filter("w = 'y' AND v IS NULL")).columns(["id"])).await,
            ["a"]
        );
        assert_mentions(&fixture.table.alter(&Alteration::new().drop_column("id")).await.unwrap_err(), "key");
    }
}

/// Kills `work` before each change to the table, and has it done again. `verify` is given the table in between.
async fn sweep(prepare: impl AsyncFn() -> Fixture, work: impl AsyncFn(&Table) -> bool, verify: impl AsyncFn(&Fixture)) {
    let counted = async |fixture: &Fixture| CountingStore::open(fixture.table.location(), Options::new()).await;
    let whole = prepare().await;
    let (table, store) = counted(&whole).await;
    assert!(work(&table).await);
    let (expected, files) = (sorted_text(whole.table.read()).await, whole.data_files().len());
    let changes = |(kind, path): &(&str, String)| ["put", "delete"].contains(kind) && !path.contains("metadata/");
    for (lasts, _) in store.take().iter().enumerate().filter(|(_, request)| changes(request)) {
        let fixture = prepare().await;
        let (table, store) = counted(&fixture).await;
        store.die_after(lasts);
        work(&table).await;
        verify(&fixture).await;
        fixture.expire_heartbeats();
        assert!(work(&fixture.reopen(Options::new()).await).await, "after {lasts} requests");
        fixture.run(Service::Rollback(None)).await;
        assert_eq!(sorted_text(fixture.table.read()).await, expected, "after {lasts} requests");
        assert_eq!(fixture.data_files().len(), files, "after {lasts} requests: {:?}", fixture.data_files());
    }
}

#[tokio::test]
async fn an_erasure_takes_the_file_that_a_killed_writer_had_yet_to_name() {
    let fixture = filled(TableType::CopyOnWrite, &[]).await;
    let staged = fixture.path().join(drawstring::env::STAGING_FOLDER).join(".tmpKilled");
    std::fs::write(&staged, "statistics with the secret").unwrap();
    assert_eq!(fixture.table.erase(filter("v = 'secret'")).await.unwrap().left, [""; 0]);
    assert!(!staged.exists());
}

#[tokio::test]
async fn a_metadata_table_that_is_built_beside_a_killed_commit_lacks_nothing() {
    let fixture = filled(TableType::CopyOnWrite, &[]).await;
    let killed = fixture.pending(&[("c", "q", 2, "y")]).await;
    let mirror = format!(".hoodie/metadata/.hoodie/timeline/{}.deltacommit.requested", killed.instant().unwrap());
    std::fs::write(fixture.path().join(mirror), "").unwrap();
    fixture.table.erase(filter("v = 'secret'")).await.unwrap();
    let report = drawstring_oracle::check(fixture.table.env().store.as_ref(), &Default::default()).await.unwrap();
    assert!(!format!("{report:?}").contains("the metadata table lacks"), "{report:#?}");
    killed.abort().await;
}

#[tokio::test]
async fn an_erasure_can_be_killed() {
    let erase =
        async |table: &Table| table.erase(filter("v = 'secret'")).await.unwrap_or_default().history_ends.is_some();
    let verify = async |fixture: &Fixture| {
        let rows = fixture.rows().await;
        assert!(rows == ["a p 2 y", "c q 1 x"] || rows == ["a p 2 y", "b p 1 secret", "c q 1 x"], "{rows:?}");
    };
    sweep(async || filled(TableType::MergeOnRead, &[]).await, erase, verify).await;
}

#[tokio::test]
async fn a_change_of_columns_can_be_killed() {
    let rename = async |table: &Table| {
        let is_done = table.read().columns(["w"]).count().await.is_ok();
        is_done || table.alter(&Alteration::new().rename_column("v", "w")).await.is_ok()
    };
    let verify = async |fixture: &Fixture| {
        assert_eq!(sorted_text(fixture.table.read()).await, ["a p 2 y", "b p 1 secret", "c q 1 x"]);
    };
    sweep(async || filled(TableType::MergeOnRead, &[]).await, rename, verify).await;
}

#[tokio::test]
async fn a_repair_replaces_no_earlier_copy_and_is_named_to_those_who_miss_the_file() {
    let fixture = filled(TableType::MergeOnRead, &[("hoodie.table.cdc.enabled", "true")]).await;
    let log = fixture.slices().await[0].logs[0].path.clone();
    let (file, aside) = (fixture.path().join(&log), fixture.path().join(".hoodie/.drawstring/set-aside").join(&log));
    std::fs::create_dir_all(aside.parent().unwrap()).unwrap();
    let sound = std::fs::copy(&file, &aside).unwrap();
    std::fs::write(&file, "junk").unwrap();
    fixture.table.repair().await.unwrap();
    let changes = fixture.table.read().since("earliest").cdc().count().await;
    assert_mentions(&changes.unwrap_err(), "removed by the repair");
    assert_eq!(std::fs::metadata(&aside).unwrap().len(), sound);
    assert_eq!(std::fs::read(format!("{}.2", aside.display())).unwrap(), b"junk");
}

#[tokio::test]
async fn a_repair_leaves_no_plan_that_needs_the_damaged_file() {
    let services = [Service::Compaction, Service::Clustering];
    let cases = services.iter().flat_map(|service| [(service, "6"), (service, "8")]);
    for ((service, version), has_failed) in cases.flat_map(|case| [(case, false), (case, true)]) {
        let sorted = ("hoodie.clustering.plan.strategy.sort.columns", "v");
        let settings = [("hoodie.table.version", version), ("drawstring.services", "off"), sorted];
        let fixture = filled(TableType::MergeOnRead, &settings).await;
        fixture.upsert(&[("c", "q", 2, "y")]).await;
        std::fs::write(fixture.path().join(&fixture.slices().await[0].logs[0].path), "junk").unwrap();
        fixture.table.schedule(service).await.unwrap().unwrap();
        if has_failed {
            assert_eq!(fixture.table.execute(service).await.unwrap_err().kind(), ErrorKind::Damaged);
        }
        if *service == Service::Compaction {
            fixture.upsert(&[("b", "p", 3, "z"), ("c", "q", 3, "z")]).await;
        }
        let foreseen = fixture.table.preview_repair().await.unwrap();
        assert_eq!(fixture.table.repair().await.unwrap(), foreseen);
        let timeline = fixture.table.timeline().await.unwrap();
        assert!(timeline.iter().all(|instant| instant.completion.is_some()), "{service:?} {version}: {timeline:?}");
        let rows = match service {
            Service::Compaction => ["a p 1 x", "b p 3 z", "c q 3 z"],
            _ => ["a p 1 x", "b p 1 secret", "c q 2 y"],
        };
        assert_eq!(fixture.rows().await, rows);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn a_repair_can_be_killed() {
    let damaged = async || {
        let fixture = filled(TableType::MergeOnRead, &[]).await;
        std::fs::write(fixture.path().join(&fixture.slices().await[0].logs[0].path), "junk").unwrap();
        fixture
    };
    let verify = async |fixture: &Fixture| {
        let kept = ["", ".hoodie/.drawstring/set-aside"]
            .iter()
            .flat_map(|it| std::fs::read_dir(fixture.path().join(it).join("p")));
        assert!(kept.flatten().any(|file| std::fs::read(file.unwrap().path()).unwrap() == b"junk"));
    };
    sweep(damaged, async |table: &Table| table.repair().await.is_ok(), verify).await;
}
