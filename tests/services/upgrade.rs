//! Giving a table another version.

use arrow::array::RecordBatch;
use drawstring::{ErrorKind, Filter, Operation, Options, Service, Table, TableSpec, TableType};
use drawstring_tests::counting::CountingStore;
use drawstring_tests::json::{self, canonical};
use drawstring_tests::real_tables::{self, RealTable, as_recorded};
use futures::TryStreamExt;

use crate::support::*;

async fn open(real: &RealTable) -> Table {
    Table::open(&real.location(), Options::new()).await.unwrap()
}

fn version(table: &Table) -> u32 {
    table.properties()["hoodie.table.version"].parse().unwrap()
}

/// The rows or the kind of error of each recorded query that a compaction leaves as it is.
async fn answers(real: &RealTable) -> Vec<Result<Vec<String>, ErrorKind>> {
    let (table, mut found) = (open(real).await, Vec::new());
    for answer in real.answers.iter().filter(|answer| answer.query.get("read_optimized").is_none()) {
        let query = answer.read(&table);
        if let Err(error) = query.clone().count().await {
            found.push(Err(error.kind()));
            continue;
        }
        let batches: Vec<RecordBatch> = query.stream().await.unwrap().try_collect().await.unwrap();
        found.push(Ok(canonical(json::rows(&batches).into_iter().map(as_recorded))));
    }
    found
}

/// Hudi has stored no payload class on copy-on-write.
async fn state_rule(table: &Table) {
    const PAYLOAD: &str = "hoodie.compaction.payload.class";
    if !table.properties().contains_key(PAYLOAD) {
        let class = "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload";
        table.alter(&drawstring::Alteration::new().set(PAYLOAD, class)).await.unwrap();
    }
}

async fn assert_sound(table: &Table) {
    let report = drawstring_oracle::check(table.env().store.as_ref(), &Default::default()).await.unwrap();
    assert_eq!(report.violations().count(), 0, "{report:#?}");
}

/// Hudi's logs of version 6 are named after their slice, and not after the commit that wrote them.
#[tokio::test]
async fn an_old_table_keeps_its_answers_when_all_its_commits_are_archived() {
    let keeps = [("hoodie.clean.commits.retained", 1), ("hoodie.keep.min.commits", 2), ("hoodie.keep.max.commits", 3)];
    let options = Options::from_iter(keeps).set("hoodie.compact.inline", false).set("hoodie.clean.automatic", false);
    for is_upgraded in [false, true] {
        let real = RealTable::unpack("v6_mor_shops");
        let before = answers(&real).await;
        if is_upgraded {
            open(&real).await.upgrade(9).await.unwrap();
        }
        let table = Table::open(&real.location(), options.clone()).await.unwrap();
        for _ in 0..4 {
            let mut transaction = table.begin().await.unwrap();
            transaction.set_metadata("rows", "none").unwrap();
            transaction.commit().await.unwrap();
        }
        assert!(!real.path().join(".hoodie/20261231175742652.deltacommit").exists());
        assert_eq!(answers(&real).await, before);
        table.drop_index("files").await.unwrap();
        assert_eq!(answers(&real).await, before);
        table.create_index(&drawstring::MetadataIndex::Files).await.unwrap();
        assert_eq!(answers(&real).await, before);
        assert_sound(&table).await;
    }
}

#[tokio::test]
async fn a_restore_after_an_upgrade_deletes_hudis_logs_and_a_stray_one_stops_a_downgrade() {
    let real = RealTable::unpack("v6_mor_shops");
    let log = real.path().join("a/.f979ba38-758e-47dd-9086-56bc04eb8307-0_20261231175733702.log.1_0-257-262");
    let bytes = std::fs::read(&log).unwrap();
    open(&real).await.upgrade(8).await.unwrap();
    let table = open(&real).await;
    table.restore("20261231175733702").await.unwrap();
    assert!(!log.exists());
    assert_sound(&table).await;

    std::fs::write(&log, bytes).unwrap();
    assert_mentions(&table.upgrade(6).await.unwrap_err(), "belongs to no commit");
    std::fs::remove_file(&log).unwrap();
    table.upgrade(6).await.unwrap();
    assert_eq!(open(&real).await.read().count().await.unwrap(), 8);
}

#[tokio::test]
async fn an_old_table_keeps_its_answers_and_takes_writes() {
    for name in real_tables::names().iter().filter(|name| name.starts_with("v6")) {
        let real = RealTable::unpack(name);
        let (table, before) = (open(&real).await, answers(&real).await);
        state_rule(&table).await;
        if let Err(error) = table.upgrade(9).await {
            assert_mentions(&error, "has not ended");
            assert_eq!(version(&open(&real).await), 6, "{name}");
            continue;
        }
        for (before, after) in before.iter().zip(answers(&real).await) {
            let is_in_old_archive = after == Err(ErrorKind::Cleaned) && name.contains("archived");
            assert!(after == *before || is_in_old_archive, "{name}: {after:?}, and before {before:?}");
        }
        let table = open(&real).await;
        assert_eq!(version(&table), 9);
        // Version 6 may not store how a timestamp becomes a partition, or how many buckets there are.
        if name.contains("timebased") || name.contains("bucket") {
            continue;
        }
        let rows = table.read().count().await.unwrap();
        assert_eq!(table.delete_where(Filter::parse("TRUE").unwrap()).await.unwrap().deleted, rows, "{name}");
        assert_eq!(table.read().count().await.unwrap(), 0, "{name}");
        assert_sound(&table).await;
    }
}

/// Kills the upgrade of the table `name` before each request that changes storage, and then runs it again.
async fn sweep(name: &str, target: u32) {
    let whole = RealTable::unpack(name);
    let expected = sorted_text(open(&whole).await.read()).await;
    let (table, store) = CountingStore::open(&whole.location(), Options::new()).await;
    table.upgrade(target).await.unwrap();
    let mut requests: Vec<_> = store.take().into_iter().enumerate().collect();
    requests.retain(|(_, (kind, _))| ["put", "delete"].contains(kind));
    // Deletes in one folder, and the metadata table's new files, mean nothing one by one.
    let folder =
        |(_, (kind, path)): &(usize, (&'static str, String))| (*kind, path.rsplit_once('/').map(|it| it.0.to_owned()));
    let steps = requests.chunk_by(|a, b| folder(a) == folder(b) && (a.1.0 == "delete" || a.1.1.contains("metadata/")));
    for (lasts, _) in steps.flat_map(|step| &step[..1]).chain(requests.last()) {
        let real = RealTable::unpack(name);
        let (table, store) = CountingStore::open(&real.location(), Options::new()).await;
        store.die_after(*lasts);
        _ = table.upgrade(target).await;
        assert_eq!(sorted_text(open(&real).await.read()).await, expected, "{name} after {lasts} requests");
        for heartbeat in std::fs::read_dir(real.path().join(".hoodie/.heartbeat")).into_iter().flatten() {
            std::fs::File::open(heartbeat.unwrap().path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        open(&real).await.upgrade(target).await.unwrap_or_else(|error| panic!("after {lasts} requests: {error}"));
        let table = open(&real).await;
        assert_eq!((version(&table), sorted_text(table.read()).await), (target, expected.clone()));
        assert_sound(&table).await;
    }
}

#[tokio::test]
async fn an_upgrade_can_be_killed() {
    sweep("v6_mor_shops", 9).await;
}

#[tokio::test]
async fn a_downgrade_can_be_killed() {
    sweep("v9_cow_shops", 6).await;
}

#[tokio::test]
async fn a_table_merges_alike_in_each_version() {
    let partial = [("hoodie.datasource.write.payload.class", "org.apache.hudi.common.model.PartialUpdateAvroPayload")];
    for settings in [&[][..], &partial] {
        let mut fixture = Fixture::new(TableType::CopyOnWrite, settings).await;
        let first = fixture.table.properties().clone();
        fixture.upsert(&[("a", "p", 5, "kept")]).await;
        for target in [9, 6, 9, 8] {
            fixture.table.upgrade(target).await.unwrap();
            fixture.table = fixture.reopen(options(&[])).await;
            if target > 6 {
                fixture.upsert(&[("a", "p", 1, "late")]).await;
            }
            assert_eq!((version(&fixture.table), fixture.rows().await), (target, vec!["a p 5 kept".to_owned()]));
        }
        let merging = first
            .iter()
            .filter(|(key, _)| key.contains("merge") || key.contains("payload") || key.contains("precombine"));
        merging.for_each(|(key, value)| assert_eq!(fixture.table.properties().get(key), Some(value), "{key}"));
    }
}

#[tokio::test]
async fn a_handle_from_before_fails_and_gives_no_rows() {
    for target in [6, 9] {
        let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
        fixture.upsert(&[("a", "p", 1, "x")]).await;
        fixture.reopen(Options::new()).await.upgrade(target).await.unwrap();
        let write = fixture.table.write(Operation::Upsert, input([batch(&[("b", "p", 1, "x")])])).await;
        assert_mentions(&write.unwrap_err(), "open it again");
        assert_eq!(fixture.table.read().count().await.ok(), (target == 9).then_some(1));
    }
    let real = RealTable::unpack("v6_cow_shops");
    let table = open(&real).await;
    state_rule(&table).await;
    table.upgrade(8).await.unwrap();
    assert_mentions(&table.read().count().await.unwrap_err(), "open it again");
}

#[tokio::test]
async fn what_another_version_would_misread_is_refused() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    fixture.versions(0..2).await;
    assert_mentions(&fixture.table.upgrade(7).await.unwrap_err(), "6, 8 or 9");
    assert_mentions(&fixture.table.upgrade(6).await.unwrap_err(), "--keep-versions 1");
    fixture.run(Service::Compaction).await;
    assert_mentions(&fixture.table.upgrade(6).await.unwrap_err(), "--keep-versions 1");
    let pending = fixture.pending(&[("b", "q", 1, "x")]).await;
    assert_mentions(&fixture.table.upgrade(9).await.unwrap_err(), "has not ended");
    pending.commit().await.unwrap();

    let complex = Fixture::of(&TableSpec::new("t").key(["id"]).partition_by(["part", "ts"]), Options::new()).await;
    assert_mentions(&complex.table.upgrade(9).await.unwrap_err(), "complex key");
}

#[tokio::test]
async fn a_table_without_a_version_has_version_0_unless_its_properties_were_cut_short() {
    for (name, is_version_0) in [("v6_cow_shops", true), ("v8_cow_shops", false)] {
        let real = RealTable::unpack(name);
        let expected = sorted_text(open(&real).await.read()).await;
        let properties = "hoodie.table.name=t\nhoodie.table.type=COPY_ON_WRITE\n";
        std::fs::write(real.path().join(".hoodie/hoodie.properties"), properties).unwrap();
        let table = open(&real).await;
        if is_version_0 {
            assert_eq!(sorted_text(table.read()).await, expected);
        } else {
            assert_eq!(table.read().count().await.unwrap_err().kind(), ErrorKind::Damaged);
        }
    }
}
