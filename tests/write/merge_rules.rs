//! The payload classes that ship with Hudi, and mergers of one's own.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::kernels::numeric::add;
use drawstring::{ErrorKind, Filter, Operation, Options, RecordMerger, Result, Service, TableSpec, TableType};

use crate::support::*;

const PAYLOAD: &str = "hoodie.datasource.write.payload.class";
const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// The operation's letter, the ordering value, and two values of the one key.
type Event<'a> = (&'a str, i64, Option<&'a str>, Option<&'a str>);

/// With the columns of every payload class.
fn events(events: &[Event<'_>]) -> RecordBatch {
    let numbers = || array(Int64Array::from_iter_values(events.iter().map(|event| event.1)));
    let letters = || texts(events.iter().map(|event| event.0));
    batch_of([
        ("id", texts(events.iter().map(|_| "k"))),
        ("ts", numbers()),
        ("a", array(StringArray::from_iter(events.iter().map(|event| event.2)))),
        ("b", array(StringArray::from_iter(events.iter().map(|event| event.3)))),
        ("Op", letters()),
        ("_change_operation_type", letters()),
        ("_event_lsn", numbers()),
        ("_event_seq", texts(events.iter().map(|event| format!("000001.{}", event.1)))),
        ("_event_bin_file", texts(events.iter().map(|_| "log.000001"))),
        ("_event_pos", numbers()),
    ])
}

async fn table(table_type: TableType, class: &str, settings: Settings<'_>) -> Fixture {
    let spec = TableSpec::new("t").table_type(table_type).key(["id"]).ordering("ts");
    Fixture::of(&spec, options(settings).set(PAYLOAD, format!("org.apache.hudi.common.model.{class}AvroPayload"))).await
}

/// `history` leaves the values `a` and `b` that are `expected`, written event by event or `in_one_write`.
async fn assert_merges(class: &str, history: &[Event<'_>], expected: &[&str], in_one_write: &[&str]) {
    let versions = if class == "FirstValue" { &["8"][..] } else { &["8", "9"] };
    for (table_type, version) in BOTH_TYPES.into_iter().flat_map(|kind| versions.iter().map(move |it| (kind, *it))) {
        let fixture = table(table_type, class, &[("hoodie.table.version", version)]).await;
        for event in history {
            fixture.write(Operation::Upsert, events(&[*event])).await;
        }
        assert_eq!(fixture.columns(&["a", "b"]).await, expected, "{class} {table_type:?} {version}");
        if table_type == TableType::MergeOnRead {
            fixture.table.run(&Service::Compaction).await.unwrap();
            assert_eq!(sorted_text(fixture.table.read().read_optimized().columns(["a", "b"])).await, expected);
        }
        let fixture = table(table_type, class, &[("hoodie.table.version", version)]).await;
        fixture.write(Operation::Upsert, events(history)).await;
        assert_eq!(fixture.columns(&["a", "b"]).await, in_one_write, "{class} {table_type:?} {version} at once");
    }
}

const fn update(ts: i64, a: Option<&'static str>, b: Option<&'static str>) -> Event<'static> {
    ("U", ts, a, b)
}

#[tokio::test]
async fn dms_takes_the_last_write_and_in_one_write_the_greatest_ordering_value() {
    let history = [update(5, Some("new"), Some("new")), update(1, Some("late"), None)];
    assert_merges("AWSDms", &history, &["late null"], &["new new"]).await;
    assert_merges("AWSDms", &[history[0], ("D", 6, None, None)], &[], &[]).await;
}

#[tokio::test]
async fn debezium_orders_by_the_position_in_the_source_as_a_number() {
    for class in ["debezium.MySqlDebezium", "debezium.PostgresDebezium"] {
        let history = [update(99, Some("old"), None), update(100, Some("new"), None), ("d", 9, None, None)];
        assert_merges(class, &history, &["new null"], &["new null"]).await;
        assert_merges(class, &[history[0], ("d", 100, None, None)], &[], &[]).await;
    }
}

#[tokio::test]
async fn an_unavailable_value_keeps_the_stored_one_and_a_null_does_not() {
    let history =
        [update(1, Some("long"), Some("x")), update(2, Some(UNAVAILABLE), None), update(3, Some(UNAVAILABLE), None)];
    assert_merges("debezium.PostgresDebezium", &history, &["long null"], &["long null"]).await;
}

#[tokio::test]
async fn nulls_are_filled_from_the_loser() {
    let history = [update(1, Some("old"), None), update(5, None, None), update(3, None, Some("late"))];
    assert_merges("PartialUpdate", &history, &["old late"], &["old late"]).await;
    let history = [update(5, Some("first"), Some("first")), update(1, Some("last"), None)];
    assert_merges("PartialUpdate", &history, &["first first"], &["first first"]).await;
    assert_merges("OverwriteNonDefaultsWithLatest", &history, &["last first"], &["first first"]).await;
}

#[tokio::test]
async fn the_first_value_wins_a_tie() {
    let history = [update(1, Some("older"), None), update(2, Some("first"), None), update(2, Some("second"), None)];
    assert_merges("FirstValue", &history, &["first null"], &["first null"]).await;
}

#[tokio::test]
async fn a_column_with_a_default_has_its_gaps_there() {
    let avro = r#"{"type":"record","name":"r","fields":[{"name":"id","type":"string"},
        {"name":"v","type":["string","null"],"default":"none"}]}"#;
    for table_type in BOTH_TYPES {
        let class = "org.apache.hudi.common.model.OverwriteNonDefaultsWithLatestAvroPayload";
        let spec = TableSpec::new("t").table_type(table_type).key(["id"]).avro_schema(avro);
        let fixture = Fixture::of(&spec, options(&[(PAYLOAD, class)])).await;
        for values in [[Some("x"), Some("x")], [Some("none"), None]] {
            let rows = batch_of([("id", texts(["a", "b"])), ("v", array(StringArray::from(values.to_vec())))]);
            fixture.write(Operation::Upsert, rows).await;
        }
        assert_eq!(fixture.columns(&["id", "v"]).await, ["a x", "b null"]);
    }
}

#[tokio::test]
async fn a_partial_update_may_lack_columns_and_shows_whole_in_an_increment() {
    for table_type in BOTH_TYPES {
        let fixture = table(table_type, "PartialUpdate", &[]).await;
        let first = fixture.write(Operation::Upsert, events(&[update(5, Some("old"), None)])).await;
        fixture.write(Operation::Upsert, events(&[update(1, None, Some("late"))]).project(&[0, 1, 3]).unwrap()).await;
        let increment = fixture.table.read().since(first.completion).columns(["ts", "a", "b"]);
        assert_eq!(
            sorted_text(increment.filter(Filter::parse("a = 'old' AND b = 'late'").unwrap())).await,
            ["5 old late"]
        );
    }
}

#[tokio::test]
async fn a_deleted_row_fills_no_gaps() {
    let fixture = table(TableType::MergeOnRead, "PartialUpdate", NON_BLOCKING).await;
    fixture.write(Operation::Upsert, events(&[update(1, Some("secret"), None)])).await;
    fixture.table.run(&Service::Compaction).await.unwrap();
    fixture.write(Operation::Delete, events(&[update(2, None, None)])).await;
    fixture.write(Operation::Upsert, events(&[update(3, None, Some("new"))])).await;
    assert!(fixture.table.run(&Service::LogCompaction).await.unwrap().is_empty());
    assert_eq!(fixture.columns(&["a", "b"]).await, ["null new"]);
}

#[tokio::test]
async fn a_row_does_not_move_without_its_stored_values() {
    let class = "org.apache.hudi.common.model.PartialUpdateAvroPayload";
    let fixture =
        Fixture::new(TableType::CopyOnWrite, &[(PAYLOAD, class), ("hoodie.index.type", "GLOBAL_SIMPLE")]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    assert_mentions(&fixture.refusal(Operation::Upsert, batch(&[("a", "q", 2, "y")])).await, "would move");
}

/// Adds up `ts`, and joins the values of `v`.
struct Sum;

impl RecordMerger for Sum {
    fn name(&self) -> &str {
        "com.example.Sum"
    }

    fn merge(&self, earlier: &RecordBatch, later: &RecordBatch) -> Result<RecordBatch> {
        let values = earlier["v"].as_string::<i32>().iter().zip(later["v"].as_string::<i32>());
        let joined = texts(values.map(|(earlier, later)| [earlier, later].map(Option::unwrap).concat()));
        let sums = add(&earlier["ts"], &later["ts"]).unwrap();
        Ok(batch_of([("id", later["id"].clone()), ("part", later["part"].clone()), ("ts", sums), ("v", joined)]))
    }
}

#[tokio::test]
async fn a_merger_of_ones_own_decides_and_without_it_only_merges_are_refused() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::of(&spec(table_type), options(&[]).merger(Arc::new(Sum))).await;
        fixture.upsert(&[("a", "p", 1, "w"), ("b", "p", 7, "z")]).await;
        fixture.upsert(&[("a", "p", 2, "x"), ("a", "p", 3, "y")]).await;
        fixture.upsert(&[("a", "p", 4, "z")]).await;
        assert_eq!(fixture.rows().await, ["a p 10 wxyz", "b p 7 z"]);
        assert_eq!(
            sorted_text(fixture.table.read().filter(Filter::parse("ts > 8").unwrap()).columns(["id"])).await,
            ["a"]
        );

        let without = fixture.reopen(Options::new()).await;
        assert_eq!(without.read().read_optimized().count().await.unwrap(), 2);
        assert_mentions(&without.begin().await.unwrap_err(), "com.example.Sum");
        if table_type == TableType::MergeOnRead {
            assert_eq!(without.read().count().await.unwrap_err().kind(), ErrorKind::Unsupported);
            fixture.table.run(&Service::Compaction).await.unwrap();
        }
        assert_eq!(sorted_text(without.read().columns(["v"])).await, ["wxyz", "z"]);
    }
}
