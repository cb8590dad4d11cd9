//! Creating, listing and dropping partitions.

use drawstring::{MetadataIndex, Operation, Table, TableType};

use crate::support::{BOTH_TYPES, Fixture, assert_mentions, batch, input, options};
use crate::{EVERY_INDEX, assert_agrees, matching, secondary};

async fn names(table: &Table) -> Vec<String> {
    table.indexes().await.unwrap().into_iter().filter(|index| index.is_ready).map(|index| index.name).collect()
}

#[tokio::test]
async fn a_table_gets_hudis_default_partitions_at_the_first_write_that_allows_them() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[("hoodie.metadata.enable", "false")]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.upsert(&[("a", "p", 2, "y")]).await;
    assert!(!fixture.path().join(".hoodie/metadata").exists());
    let enabled = fixture.reopen(options(&[])).await;
    enabled.write(Operation::Upsert, input([batch(&[("b", "q", 1, "z")])])).await.unwrap();
    assert_eq!(names(&enabled).await, ["column_stats", "files", "partition_stats"]);
    // A handle with the option off still keeps up a metadata table that exists.
    fixture.upsert(&[("c", "r", 1, "w")]).await;
    assert_agrees(&enabled, "built late").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_index_is_built_while_writers_go_on() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("k0", "p", 0, "v0")]).await;
        let mut open = fixture.table.begin().await.unwrap();
        open.write(Operation::Upsert, input([batch(&[("open", "q", 0, "v9")])])).await.unwrap();
        let writes = async {
            for n in 1..8 {
                fixture.upsert(&[("k0", "p", n, &format!("v{n}")), (&format!("k{n}"), "p", n, "v0")]).await;
            }
        };
        let index = secondary("v");
        let (built, ()) = futures::join!(fixture.table.create_index(&index), writes);
        assert_eq!(built.unwrap(), ["record_index", "secondary_index_v"]);
        open.commit().await.unwrap();
        assert_agrees(&fixture.table, table_type).await;
        assert_eq!(matching(fixture.table.read(), "v IN ('v7', 'v9')").await, ["k0 p 7 v7", "open q 0 v9"]);
    }
}

#[tokio::test]
async fn a_dropped_partition_takes_those_that_need_it_and_stays_away_until_it_is_created() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let table = &fixture.table;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    for (name, index) in [("column_stats", MetadataIndex::PartitionStats), ("files", MetadataIndex::PartitionStats)] {
        let dropped = table.drop_index(name).await.unwrap();
        assert!(dropped.contains(&"partition_stats".to_owned()));
        fixture.upsert(&[(name, "q", 5, "y")]).await;
        assert!(!names(table).await.contains(&name.to_owned()));
        assert_eq!(table.create_index(&index).await.unwrap(), dropped);
        fixture.upsert(&[("a", "p", 2, name)]).await;
        assert_agrees(table, name).await;
    }
    assert_eq!(table.create_index(&MetadataIndex::Files).await.unwrap(), [""; 0]);
    assert_mentions(&table.drop_index("record_index").await.unwrap_err(), "no partition \"record_index\"");
    assert_mentions(&table.create_index(&secondary("absent")).await.unwrap_err(), "no column \"absent\"");
    assert_mentions(&table.create_index(&secondary("../x")).await.unwrap_err(), "letters, digits and underscores");
}

#[tokio::test]
async fn a_key_in_two_file_groups_is_still_found_in_both() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &EVERY_INDEX).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.upsert(&[("a", "q", 1, "y")]).await;
    assert_eq!(matching(fixture.table.read(), "id = 'a'").await, ["a p 1 x", "a q 1 y"]);
    fixture.write(Operation::Delete, batch(&[("a", "q", 1, "y")])).await;
    assert_eq!(matching(fixture.table.read(), "id = 'a'").await, ["a p 1 x"]);
}

#[tokio::test]
async fn a_pinned_snapshot_finds_keys_that_later_commits_have_taken_out_of_the_index() {
    for compact_after in ["1", "10"] {
        let settings = [EVERY_INDEX[0], ("hoodie.metadata.compact.max.delta.commits", compact_after)];
        let fixture = Fixture::new(TableType::CopyOnWrite, &settings).await;
        fixture.upsert(&[("a", "p", 1, "x"), ("b", "q", 2, "y")]).await;
        let pinned = fixture.table.begin().await.unwrap();
        fixture.write(Operation::Delete, batch(&[("a", "p", 1, "x")])).await;
        for filter in ["id = 'a'", "ts = 1"] {
            assert_eq!(matching(pinned.read(), filter).await, ["a p 1 x"]);
        }
    }
}

#[tokio::test]
async fn a_partitioned_record_index_keeps_one_key_in_several_partitions() {
    let settings = [
        ("hoodie.table.version", "9"),
        ("hoodie.metadata.record.level.index.enable", "true"),
        ("hoodie.metadata.compact.max.delta.commits", "2"),
    ];
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &settings).await;
        fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
        fixture.upsert(&[("a", "p-1_q", 1, "y")]).await;
        fixture.write(Operation::Delete, batch(&[("a", "p", 1, "x")])).await;
        assert_agrees(&fixture.table, table_type).await;
        assert_eq!(matching(fixture.table.read(), "id = 'a'").await, ["a p-1_q 1 y"]);
        let files = std::fs::read_dir(fixture.path().join(".hoodie/metadata/record_index")).unwrap();
        let files: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        for group in ["record-index-p-0000-0_", "record-index-p%2D1%5Fq-0000-0_"] {
            assert!(files.iter().any(|name| name.starts_with(group)), "{files:?}");
        }
        assert_mentions(&fixture.table.create_index(&secondary("v")).await.unwrap_err(), "of the whole table");
    }
}

#[tokio::test]
async fn an_expression_index_follows_the_files() {
    let of =
        |function: &str| MetadataIndex::Expression { name: "v".into(), function: function.into(), column: "v".into() };
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[("hoodie.metadata.compact.max.delta.commits", "2")]).await;
        fixture.upsert(&[("a", "p", 1, "x")]).await;
        assert_mentions(&fixture.table.create_index(&of("year")).await.unwrap_err(), "year(v) cannot be indexed");
        assert_eq!(fixture.table.create_index(&of("upper")).await.unwrap(), ["expr_index_v"]);
        assert_mentions(&fixture.table.create_index(&of("lower")).await.unwrap_err(), "exists already");
        fixture.upsert(&[("a", "p", 2, "y"), ("b", "q", 1, "straße")]).await;
        assert_agrees(&fixture.table, table_type).await;

        let path = fixture.path().join(".hoodie/.index_defs/index.json");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("upper", "lower")).unwrap();
        let found = fixture.reopen(options(&[])).await.check_metadata().await.unwrap();
        assert!(found.len() == 1 && found[0].starts_with("expr_index_v: p/"), "{found:?}");
    }
}
