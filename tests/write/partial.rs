//! Upserts that change only some columns, and records that come late beside them.

use arrow::array::{Int64Array, RecordBatch};
use drawstring::{ErrorKind, Operation, Service, TableType};

use crate::support::*;

fn row(id: &str, ts: Option<i64>, values: &[(&str, &str)]) -> RecordBatch {
    let ts = ts.map(|ts| ("ts", array(Int64Array::from(vec![ts]))));
    let texts = [("id", id), ("part", "p")].into_iter().chain(values.iter().copied()).map(|it| (it.0, texts([it.1])));
    batch_of(texts.chain(ts))
}

async fn with_one_row(table_type: TableType, settings: Settings<'_>) -> Fixture {
    let fixture = Fixture::new(table_type, settings).await;
    fixture.write(Operation::Upsert, row("k", Some(5), &[("a", "a5"), ("b", "b5")])).await;
    fixture
}

async fn values(fixture: &Fixture) -> Vec<String> {
    fixture.columns(&["id", "ts", "a", "b"]).await
}

#[tokio::test]
async fn other_columns_keep_their_values_in_every_version() {
    for (table_type, version) in BOTH_TYPES.into_iter().flat_map(|kind| ["6", "8", "9"].map(|it| (kind, it))) {
        let fixture = with_one_row(table_type, &[("hoodie.table.version", version)]).await;
        fixture.write(Operation::PartialUpsert, row("k", Some(6), &[("a", "a6")])).await;
        fixture.write(Operation::PartialUpsert, row("k", Some(7), &[("b", "b7")])).await;
        let logs = if table_type == TableType::MergeOnRead && version != "6" { 2 } else { 0 };
        assert_eq!(fixture.slices().await[0].logs.len(), logs);
        fixture.write(Operation::PartialUpsert, row("new", Some(1), &[("b", "b1")])).await;
        assert_eq!(values(&fixture).await, ["k 7 a6 b7", "new 1 null b1"], "{table_type:?} {version}");
        assert_eq!(fixture.table.check_metadata().await.unwrap(), [""; 0]);
    }
}

#[tokio::test]
async fn a_late_record_never_shows_through_a_partial_update() {
    let late = [(Operation::Upsert, &[("a", "late"), ("b", "late")][..]), (Operation::PartialUpsert, &[("b", "late")])];
    for ((operation, given), late_first) in late.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let fixture = with_one_row(TableType::MergeOnRead, &[]).await;
        let mut writes =
            [(Operation::PartialUpsert, row("k", Some(7), &[("a", "a7")])), (operation, row("k", Some(2), given))];
        writes.rotate_left(late_first.into());
        for (operation, rows) in writes {
            fixture.write(operation, rows).await;
        }
        assert_eq!(values(&fixture).await, ["k 7 a7 b5"], "{operation} {late_first}");
        fixture.table.run(&Service::Compaction).await.unwrap();
        assert_eq!(values(&fixture).await, ["k 7 a7 b5"]);
    }
}

#[tokio::test]
async fn a_gap_is_filled_from_the_stored_row_ahead_of_a_late_record() {
    let payload = ("hoodie.datasource.write.payload.class", "org.apache.hudi.common.model.PartialUpdateAvroPayload");
    let fixture = with_one_row(TableType::MergeOnRead, &[payload]).await;
    fixture.write(Operation::Upsert, row("k", Some(2), &[("b", "late")])).await;
    fixture.write(Operation::Upsert, row("k", Some(7), &[("a", "a7")])).await;
    assert_eq!(values(&fixture).await, ["k 7 a7 b5"]);
}

#[tokio::test]
async fn without_the_ordering_field_it_changes_stored_rows_and_adds_none() {
    for table_type in BOTH_TYPES {
        let fixture = with_one_row(table_type, &[]).await;
        fixture.write(Operation::PartialUpsert, row("k", None, &[("a", "set")])).await;
        assert_eq!(values(&fixture).await, ["k 5 set b5"]);
        let error = fixture.refusal(Operation::PartialUpsert, row("new", None, &[("a", "set")])).await;
        assert_mentions(&error, "key \"new\" is not in the table, and a new row needs column `ts`");
    }
}

#[tokio::test]
async fn a_column_that_cannot_be_null_may_be_left_out_of_an_update() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        let whole = row("k", Some(5), &[("a", "a5"), ("b", "b5")]);
        let names = whole.schema_ref().fields().iter().map(|field| field.name());
        fixture
            .write(Operation::Upsert, RecordBatch::try_from_iter(names.zip(whole.columns().to_vec())).unwrap())
            .await;
        fixture.write(Operation::PartialUpsert, row("k", Some(6), &[("a", "a6")])).await;
        assert_eq!(values(&fixture).await, ["k 6 a6 b5"]);
        let error = fixture.refusal(Operation::PartialUpsert, row("new", Some(6), &[("a", "a6")])).await;
        assert_mentions(&error, "a new row needs column `b`");
    }
}

#[tokio::test]
async fn input_that_cannot_say_what_it_changes_is_refused() {
    let fixture = with_one_row(TableType::CopyOnWrite, &[]).await;
    let mixed = input([row("k", Some(6), &[("a", "a6")]), row("k", Some(7), &[("b", "b7")])]);
    let error = fixture.table.write(Operation::PartialUpsert, mixed).await.unwrap_err();
    assert_mentions(&error, "only some batches of a partial upsert have column `a`");
    let unplaced = batch_of([("id", texts(["k"])), ("a", texts(["a6"]))]);
    assert_mentions(&fixture.refusal(Operation::PartialUpsert, unplaced).await, "lacks column `part`");
    let blind = with_one_row(TableType::MergeOnRead, NON_BLOCKING).await;
    let error = blind.refusal(Operation::PartialUpsert, row("k", Some(6), &[("a", "a6")])).await;
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_delete_with_only_its_key_does_not_miss_its_row_in_silence() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("k", "p", 1, "v")]).await;
        let error = fixture.refusal(Operation::Upsert, batch(&[("k", "", 2, "-")])).await;
        assert_mentions(&error, "in a delete without a partition value");
        fixture.upsert(&[("other", "", 2, "-"), ("k", "", 2, "twin")]).await;
        fixture.upsert(&[("k", "", 3, "-")]).await;
        assert_eq!(fixture.rows().await, ["k p 1 v"]);
    }
}
