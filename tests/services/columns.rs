//! Changes of columns that meet earlier ones, indexes, settings and restores.

use arrow::array::{Float64Array, Int64Array, NullArray, RecordBatch};
use arrow::datatypes::DataType;
use drawstring::{Alteration, MetadataIndex, Operation, Service, TableType};

use crate::support::*;

const SORT_COLUMNS: &str = "hoodie.clustering.plan.strategy.sort.columns";

fn row(id: &str, n: impl arrow::array::Array + 'static) -> RecordBatch {
    batch_of([("id", texts([id])), ("part", texts([id])), ("ts", array(Int64Array::from(vec![1]))), ("n", array(n))])
}

fn long(id: &str) -> RecordBatch {
    row(id, Int64Array::from(vec![5]))
}

impl Fixture {
    async fn retype(&self, to: DataType) {
        self.table.alter(&Alteration::new().column_type("n", to)).await.unwrap();
    }

    async fn index(&self, column: &str) {
        let index = MetadataIndex::Secondary { name: column.to_owned(), column: column.to_owned() };
        self.table.create_index(&index).await.unwrap();
    }
}

#[tokio::test]
async fn equal_values_stay_equal_through_any_chain_of_types() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.write(Operation::Upsert, long("a")).await;
        fixture.retype(DataType::Decimal128(30, 2)).await;
        fixture.write(Operation::Upsert, long("b")).await;
        let before = fixture.slices().await;
        fixture.retype(DataType::Utf8).await;
        assert_eq!(fixture.columns(&["id", "n"]).await, ["a 5.00", "b 5.00"]);
        let first_write = fixture.table.timeline().await.unwrap().remove(0).completion.unwrap();
        let old_file = fixture.table.read().since("earliest").until(first_write).columns(["n"]);
        assert_eq!(sorted_text(old_file).await, ["5.00"]);
        let after = fixture.slices().await;
        assert!(before[0].base_time < after[0].base_time && before[1].base_time == after[1].base_time);
        fixture.retype(DataType::Binary).await;
        assert_eq!(fixture.columns(&["id", "n"]).await, ["a 352e3030", "b 352e3030"]);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn a_column_that_a_write_has_widened_keeps_its_index_and_its_values() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[("drawstring.schema.widen", "true")]).await;
        fixture.write(Operation::Upsert, long("a")).await;
        fixture.index("n").await;
        fixture.write(Operation::Upsert, row("b", Float64Array::from(vec![5.0]))).await;
        assert_eq!(fixture.table.check_metadata().await.unwrap(), [""; 0]);
        fixture.table.drop_index("secondary_index_n").await.unwrap();
        fixture.retype(DataType::Utf8).await;
        assert_eq!(fixture.columns(&["id", "n"]).await, ["a 5.0", "b 5.0"]);
    }
}

#[tokio::test]
async fn a_quotient_has_the_digits_of_its_column() {
    let cases = [
        (DataType::Decimal128(38, 8), "2.00 / 3", "0.66666667"),
        (DataType::Decimal128(38, 2), "100000 * (2.00 / 365)", "547.95"),
        (DataType::Decimal128(38, 2), "COALESCE(1 / (3 / 7), 1) * (1 / 3) * (1 / 3) * 9", "2.33"),
        (DataType::Decimal128(38, 8), "9007199254740993 / 1", "9007199254740993.00000000"),
        (DataType::Float64, "1.0 / 400000", "2.5e-6"),
        (DataType::Int64, "6 / 2", "3"),
    ];
    for (data_type, value, expected) in cases {
        let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
        fixture.write(Operation::Upsert, row("a", NullArray::new(1))).await;
        fixture.retype(data_type).await;
        fixture.table.update(format!("n = {value}").parse().unwrap(), None).await.unwrap();
        assert_eq!(fixture.columns(&["n"]).await, [expected], "{value}");
    }
}

#[tokio::test]
async fn a_column_without_a_type_is_null_in_any_condition_or_value() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.write(Operation::Upsert, row("a", NullArray::new(1))).await;
    fixture.table.update("ts = ts + COALESCE(n, 1)".parse().unwrap(), None).await.unwrap();
    let merge =
        "WHEN MATCHED AND source.n > 0 THEN DELETE WHEN MATCHED THEN UPDATE SET ts = COALESCE(source.n, 2) * target.ts";
    fixture.table.merge(&merge.parse().unwrap(), input([row("a", NullArray::new(1))])).await.unwrap();
    assert_eq!(fixture.columns(&["ts", "n"]).await, ["4 null"]);
}

#[tokio::test]
async fn a_column_without_a_type_can_be_given_any() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.write(Operation::Upsert, row("a", NullArray::new(1))).await;
    fixture.retype(DataType::Int64).await;
    let schema = fixture.table.read().schema().await.unwrap();
    assert_eq!(schema.field_with_name("n").unwrap().data_type(), &DataType::Int64);
    fixture.write(Operation::Upsert, long("b")).await;
    assert_eq!(fixture.columns(&["id", "n"]).await, ["a null", "b 5"]);
    fixture.assert_healthy().await;
}

#[tokio::test]
async fn a_restore_drops_the_index_of_a_column_that_it_takes_away() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        let first = fixture.upsert(&[("a", "p", 1, "x")]).await.instant;
        fixture.table.alter(&Alteration::new().add_column("late", DataType::Utf8)).await.unwrap();
        fixture.index("v").await;
        fixture.index("late").await;
        fixture.table.restore(&first).await.unwrap();
        fixture.upsert(&[("b", "p", 1, "y")]).await;
        let indexes = fixture.table.indexes().await.unwrap().into_iter().filter(|it| it.name.contains("secondary"));
        assert_eq!(Vec::from_iter(indexes.map(|it| (it.name, it.is_ready))), [("secondary_index_v".to_owned(), true)]);
        assert_eq!(fixture.table.check_metadata().await.unwrap(), [""; 0]);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn a_sort_column_is_renamed_only_with_its_setting_and_stops_no_plan() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.table.alter(&Alteration::new().set(SORT_COLUMNS, "v")).await.unwrap();
    fixture.table.schedule(&Service::Clustering).await.unwrap().unwrap();
    let rename = Alteration::new().rename_column("v", "w");
    assert_mentions(&fixture.table.alter(&rename).await.unwrap_err(), SORT_COLUMNS);
    fixture.table.alter(&rename.set(SORT_COLUMNS, "w")).await.unwrap();
    assert_eq!(fixture.table.execute(&Service::Clustering).await.unwrap().len(), 1);
    assert_eq!(fixture.columns(&["id", "w"]).await, ["a x"]);
}

#[tokio::test]
async fn a_repair_gives_up_no_file_that_only_has_another_type() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let other = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.write(Operation::Upsert, long("a")).await;
    other.write(Operation::Upsert, row("a", Float64Array::from(vec![0.5]))).await;
    let base = async |it: &Fixture| it.path().join(&it.slices().await[0].base.as_ref().unwrap().path);
    let (ours, theirs) = (base(&fixture).await, base(&other).await);
    std::fs::copy(theirs, &ours).unwrap();
    fixture.table.drop_index("files").await.unwrap();
    assert_mentions(&fixture.table.repair().await.unwrap_err(), "cannot be read as");
    assert!(ours.exists());
}
