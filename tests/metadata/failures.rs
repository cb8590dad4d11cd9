//! Writers that die between the two commits, restores, and damage to the metadata table.

use std::fs;
use std::path::PathBuf;

use drawstring::env::Env;
use drawstring::{Operation, Service, Table, TableType};
use drawstring_sim::Rule;

use crate::support::{Fixture, assert_mentions, batch, input, options};
use crate::{EVERY_INDEX, assert_agrees, matching, secondary};

fn files_in(fixture: &Fixture, folder: &str, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(fixture.path().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_str().unwrap().contains(ending)).collect();
    paths.sort();
    paths
}

/// Commits a row to the metadata table alone, has another writer commit while that is pending, and rolls it back.
async fn differences_after_a_half_commit(without: &[Rule]) -> Vec<String> {
    let fixture = Fixture::new(TableType::CopyOnWrite, &EVERY_INDEX).await;
    fixture.upsert(&[("a", "p", 1, "kept")]).await;
    fixture.upsert(&[("b", "q", 1, "lost")]).await;
    let completed = files_in(&fixture, ".hoodie/timeline", ".commit")
        .into_iter()
        .rfind(|path| path.extension().unwrap() == "commit");
    fs::remove_file(completed.unwrap()).unwrap();

    let options = options(&[("hoodie.metadata.compact.max.delta.commits", "1")]);
    let env = Env::connect(fixture.path().to_str().unwrap(), &options).unwrap();
    let table = Table::open_in(drawstring_sim::plant(env, without), options).await.unwrap();
    assert_eq!(matching(table.read(), "id IN ('a', 'b')").await, ["a p 1 kept"]);
    table.write(Operation::Upsert, input([batch(&[("c", "p", 1, "later")])])).await.unwrap();
    table.run(&Service::Rollback(None)).await.unwrap();
    table.write(Operation::Upsert, input([batch(&[("d", "p", 1, "last")])])).await.unwrap();
    assert!(files_in(&fixture, ".hoodie/metadata/files", ".hfile").len() > 1, "it was never compacted");
    table.check_metadata().await.unwrap()
}

#[tokio::test]
async fn a_commit_that_reached_only_the_metadata_table_leaves_no_trace() {
    assert_eq!(differences_after_a_half_commit(&[]).await, [""; 0]);
}

#[tokio::test]
async fn without_its_rule_a_failed_commit_is_compacted_in_and_the_check_names_it() {
    let found = differences_after_a_half_commit(&[Rule::MetadataTableKeepsFailedCommit]).await;
    assert!(found.iter().any(|line| line.starts_with("files: q/") && line.contains("is listed, but")), "{found:?}");
    assert!(found.iter().any(|line| line.starts_with("record_index: key \"b\"")), "{found:?}");
}

#[tokio::test]
async fn a_restore_builds_the_same_partitions_again() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    let table = &fixture.table;
    fixture.upsert(&[("a", "p", 1, "old")]).await;
    table.create_index(&secondary("v")).await.unwrap();
    let before = table.indexes().await.unwrap();
    let saved = table.run(&Service::Savepoint { instant: None, comment: String::new() }).await.unwrap();
    fixture.upsert(&[("a", "p", 2, "new"), ("b", "q", 2, "new")]).await;
    table.run(&Service::Restore(saved[0].instant.clone().unwrap())).await.unwrap();
    assert_eq!(table.indexes().await.unwrap(), before);
    assert_agrees(table, "restored").await;
    assert_eq!(matching(table.read(), "v = 'old'").await, ["a p 1 old"]);
}

#[tokio::test]
async fn damage_to_any_of_its_files_changes_no_answer_and_is_named_by_the_check() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &EVERY_INDEX).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.upsert(&[("b", "q", 9, "y")]).await;
    for partition in ["files", "column_stats", "partition_stats", "record_index"] {
        for path in files_in(&fixture, &format!(".hoodie/metadata/{partition}"), "-0_") {
            let whole = fs::read(&path).unwrap();
            for cut in [None, Some(whole.len() / 2)] {
                cut.map_or_else(|| fs::remove_file(&path), |length| fs::write(&path, &whole[..length])).unwrap();
                let table = fixture.reopen(options(&[])).await;
                assert_eq!(matching(table.read(), "id = 'b' AND ts > 5").await, ["b q 9 y"], "{path:?}");
                assert_eq!(matching(table.read(), "ts < 5").await, ["a p 1 x"], "{path:?}");
                let found = table.check_metadata().await.unwrap().concat();
                assert!(found.contains(path.file_name().unwrap().to_str().unwrap()), "{path:?}: {found}");
            }
            fs::write(&path, whole).unwrap();
        }
    }
}

#[tokio::test]
async fn a_partition_that_cannot_be_maintained_stops_writes_until_it_is_dropped() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    let path = fixture.path().join(".hoodie/hoodie.properties");
    let listed = "hoodie.table.metadata.partitions=";
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(listed, &format!("{listed}expr_index_e,"))).unwrap();
    let refused = fixture.table.write(Operation::Upsert, input([batch(&[("a", "p", 2, "y")])])).await;
    assert_mentions(&refused.unwrap_err(), "expr_index_e");
    assert_eq!(fixture.rows().await, ["a p 1 x"]);
    assert_eq!(fixture.table.drop_index("expr_index_e").await.unwrap(), ["expr_index_e"]);
    fixture.upsert(&[("a", "p", 2, "y")]).await;
    assert_agrees(&fixture.table, "dropped").await;
}

#[tokio::test]
async fn a_late_file_of_an_overtaken_compaction_adds_no_group_to_an_index() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &EVERY_INDEX).await;
    let keys: Vec<_> = (0..20).map(|number| format!("k{number}")).collect();
    fixture.upsert(&Vec::from_iter(keys.iter().map(|key| (key.as_str(), "p", 1, "x")))).await;
    let saved = fixture.upsert(&[("a", "p", 1, "x")]).await;
    let undone = fixture.upsert(&[("b", "p", 1, "x")]).await;
    fixture.table.run(&Service::Restore(saved.instant)).await.unwrap();
    fixture.upsert(&[("c", "p", 1, "x")]).await;

    let built = files_in(&fixture, ".hoodie/metadata/record_index", ".hfile").remove(0);
    let built_at = built.file_stem().unwrap().to_str().unwrap().rsplit('_').next().unwrap();
    for (group, time) in [(8, undone.completion.as_str()), (9, built_at)] {
        fs::copy(&built, built.with_file_name(format!("record-index-000{group}-0_0-1-0_{time}.hfile"))).unwrap();
    }
    let table = Table::open(fixture.path().to_str().unwrap(), options(&[])).await.unwrap();
    for key in &keys {
        assert_eq!(matching(table.read(), &format!("id = '{key}'")).await, [format!("{key} p 1 x")]);
    }
}
