//! What each operation does to the rows.

use arrow::array::Int32Array;
use drawstring::{Filter, Operation, TableSpec, TableType};

use crate::support::*;

#[tokio::test]
async fn an_upsert_updates_and_inserts_and_leaves_other_rows_their_commit_time() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        let first = fixture.upsert(&[("1", "p", 1, "book"), ("2", "p", 1, "pen")]).await;
        let second = fixture.upsert(&[("1", "p", 2, "BOOK"), ("3", "p", 2, "pad")]).await;
        assert_eq!((counts(&first), counts(&second)), ((2, 0, 0), (1, 1, 0)));
        assert!(first.instant < first.completion && first.completion < second.instant);
        assert_eq!(fixture.rows().await, ["1 p 2 BOOK", "2 p 1 pen", "3 p 2 pad"]);
        let (old, new) = (&first.instant, &second.instant);
        let times = fixture.columns(&["_hoodie_record_key", "_hoodie_commit_time"]).await;
        assert_eq!(times, [format!("1 {new}"), format!("2 {old}"), format!("3 {new}")]);
        let slices = fixture.slices().await;
        let name = slices[0].base.as_ref().unwrap().path.strip_prefix("p/").unwrap();
        assert_eq!(fixture.columns(&["_hoodie_file_name"]).await, [name; 3]);
    }
}

#[tokio::test]
async fn the_greater_ordering_value_wins_and_the_later_row_on_a_tie() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture
            .upsert(&[("a", "p", 5, "first"), ("a", "p", 3, "low"), ("b", "p", 5, "first"), ("b", "p", 5, "tie")])
            .await;
        assert_eq!(fixture.rows().await, ["a p 5 first", "b p 5 tie"]);
        fixture.upsert(&[("a", "p", 4, "late"), ("b", "p", 5, "again")]).await;
        assert_eq!(fixture.rows().await, ["a p 5 first", "b p 5 again"]);
    }
}

#[tokio::test]
async fn under_commit_time_ordering_the_later_row_always_wins() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[("hoodie.record.merge.mode", "COMMIT_TIME_ORDERING")]).await;
        fixture.upsert(&[("a", "p", 5, "first"), ("a", "p", 3, "second"), ("b", "p", 5, "x")]).await;
        assert_eq!(fixture.rows().await, ["a p 3 second", "b p 5 x"]);
        fixture.upsert(&[("a", "p", 1, "third"), ("b", "p", 1, "-")]).await;
        assert_eq!(fixture.rows().await, ["a p 1 third"]);
    }
}

#[tokio::test]
async fn a_delete_ignores_ordering_and_a_marked_row_competes() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("a", "p", 5, "x"), ("b", "p", 5, "x"), ("c", "p", 5, "x")]).await;
        let deleted = fixture.write(Operation::Delete, batch(&[("a", "p", 1, "?"), ("absent", "p", 1, "?")])).await;
        assert_eq!(counts(&deleted), (0, 0, 1));
        fixture.upsert(&[("b", "p", 4, "-"), ("c", "p", 5, "-"), ("absent", "p", 9, "-")]).await;
        assert_eq!(fixture.rows().await, ["b p 5 x"]);
    }
}

#[tokio::test]
async fn a_delete_of_absent_keys_writes_no_file() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        let keys = || batch_of([("id", texts(["b", "a"])), ("part", texts(["p", "q"]))]);
        assert_eq!(counts(&fixture.write(Operation::Delete, keys()).await), (0, 0, 0));
        fixture.upsert(&[("a", "p", 1, "x")]).await;
        assert_eq!(counts(&fixture.write(Operation::Delete, keys()).await), (0, 0, 0));
        assert_eq!(fixture.data_files().len(), 1);
        assert_mentions(&fixture.refusal(Operation::Delete, batch_of([("id", texts(["a"]))])).await, "`part`");
    }
}

#[tokio::test]
async fn a_deleted_key_comes_back_whatever_its_ordering_value_and_never_through_a_log() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("a", "p", 50, "old"), ("b", "p", 50, "kept")]).await;
        fixture.write(Operation::Delete, batch(&[("a", "p", 0, "?")])).await;
        assert_eq!(counts(&fixture.upsert(&[("a", "p", 1, "new")]).await), (1, 0, 0));
        assert_eq!(fixture.rows().await, ["a p 1 new", "b p 50 kept"]);
        assert_eq!(fixture.slices().await.iter().map(|slice| slice.logs.len()).collect::<Vec<_>>(), [0]);
    }
}

#[tokio::test]
async fn a_logged_delete_holds_off_an_older_row() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
    fixture.upsert(&[("a", "p", 50, "-"), ("b", "p", 50, "-")]).await;
    assert_eq!(counts(&fixture.upsert(&[("a", "p", 40, "late"), ("b", "p", 50, "back")]).await), (1, 0, 0));
    assert_eq!(fixture.rows().await, ["b p 50 back"]);
}

#[tokio::test]
async fn null_and_zero_are_ordering_values_like_any_other() {
    let rows = |ts: [Option<i32>; 3], deleted: bool| {
        let marks = arrow::array::BooleanArray::from(vec![deleted; 3]);
        batch_of([
            ("id", texts(["a", "b", "c"])),
            ("ts", array(Int32Array::from(ts.to_vec()))),
            ("_hoodie_is_deleted", array(marks)),
        ])
    };
    for table_type in BOTH_TYPES {
        let spec = TableSpec::new("t").table_type(table_type).key(["id"]).ordering("ts");
        let fixture = Fixture::of(&spec, options(&[])).await;
        fixture.write(Operation::Upsert, rows([None, Some(5), Some(-1)], false)).await;
        fixture.write(Operation::Upsert, rows([Some(5), None, None], false)).await;
        assert_eq!(fixture.columns(&["id", "ts"]).await, ["a 5", "b 5", "c -1"]);
        fixture.write(Operation::Upsert, rows([Some(0), None, Some(0)], true)).await;
        assert_eq!(fixture.columns(&["id", "ts"]).await, ["a 5", "b 5"]);
    }
}

#[tokio::test]
async fn an_insert_may_duplicate_a_key_and_later_writes_meet_every_copy() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.write(Operation::Insert, batch(&[("a", "p", 1, "x"), ("a", "p", 9, "y"), ("b", "p", 1, "-")])).await;
        fixture.write(Operation::BulkInsert, batch(&[("a", "p", 2, "z")])).await;
        assert_eq!(fixture.slices().await.len(), 2);
        fixture.upsert(&[("a", "p", 5, "new")]).await;
        assert_eq!(fixture.rows().await, ["a p 5 new", "a p 5 new", "a p 9 y"]);
        fixture.write(Operation::Delete, batch(&[("a", "p", 0, "?")])).await;
        assert!(fixture.rows().await.is_empty());
    }
}

#[tokio::test]
async fn an_insert_combines_rows_when_asked_to() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[("hoodie.combine.before.insert", "true")]).await;
    fixture.write(Operation::Insert, batch(&[("a", "p", 9, "x"), ("a", "p", 1, "y"), ("a", "q", 1, "z")])).await;
    assert_eq!(fixture.rows().await, ["a p 9 x", "a q 1 z"]);
}

#[tokio::test]
async fn overwrites_and_drops_replace_whole_partitions() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("a", "p", 9, "x"), ("b", "q", 9, "x"), ("c", "r", 9, "x"), ("d", "s", 9, "x")]).await;
        let commit = fixture.write(Operation::InsertOverwrite, batch(&[("n", "p", 1, "y"), ("o", "s", 1, "-")])).await;
        assert_eq!((commit.inserted, commit.replaced_file_groups), (1, 2));
        assert_eq!(fixture.rows().await, ["b q 9 x", "c r 9 x", "n p 1 y"]);
        fixture.table.drop_partitions(["q", "unknown"]).await.unwrap();
        fixture.upsert(&[("b", "q", 1, "again")]).await;
        assert_eq!(fixture.rows().await, ["b q 1 again", "c r 9 x", "n p 1 y"]);
        fixture.write(Operation::InsertOverwriteTable, batch(&[("z", "r", 1, "only")])).await;
        assert_eq!(fixture.rows().await, ["z r 1 only"]);
        fixture.write(Operation::InsertOverwriteTable, batch(&[])).await;
        assert!(fixture.rows().await.is_empty());
        assert_mentions(&fixture.table.drop_partitions(["../t"]).await.unwrap_err(), "would leave");
    }
}

#[tokio::test]
async fn delete_where_removes_the_rows_that_pass() {
    for (table_type, has_meta) in BOTH_TYPES.into_iter().flat_map(|kind| [(kind, "true"), (kind, "false")]) {
        let fixture = Fixture::new(table_type, &[("hoodie.populate.meta.fields", has_meta)]).await;
        fixture.upsert(&[("a", "p", 1, "x"), ("a", "q", 1, "x"), ("b", "q", 1, "x")]).await;
        fixture.upsert(&[("a", "q", 2, "y")]).await;
        let commit = fixture.table.delete_where(Filter::parse("v = 'x'").unwrap()).await.unwrap();
        assert_eq!(counts(&commit), (0, 0, 2));
        assert_eq!(fixture.rows().await, ["a q 2 y"]);
    }
}

#[tokio::test]
async fn a_keyless_table_takes_every_row_and_deletes_by_filter() {
    for table_type in BOTH_TYPES {
        let fixture =
            Fixture::of(&TableSpec::new("t").table_type(table_type).partition_by(["part"]), options(&[])).await;
        let first = fixture.upsert(&[("a", "p", 1, "x"), ("a", "p", 1, "x"), ("a", "q", 1, "y")]).await;
        let time = &first.instant;
        let keys = fixture.columns(&["_hoodie_record_key"]).await;
        assert_eq!(keys, [format!("{time}_0_0"), format!("{time}_0_1"), format!("{time}_1_0")]);
        fixture.upsert(&[("a", "p", 2, "y")]).await;
        fixture.table.delete_where(Filter::parse("v = 'x'").unwrap()).await.unwrap();
        assert_eq!(fixture.rows().await, ["a p 2 y", "a q 1 y"]);
        assert_mentions(&fixture.refusal(Operation::Delete, batch(&[("a", "p", 1, "x")])).await, "no key");
    }
}
