//! Filters skip partitions and row groups, and never a row that passes.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float64Array, RecordBatch, StringArray};
use drawstring::format::schema::arrow_to_avro;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::forge::{Forge, batch, ints, named, texts};
use crate::support::{NO_PRUNING, column, filtered, rows, sorted};

const HIVE_STYLE: (&str, &str) = ("datasource.write.hive_style_partitioning", "true");
const URL_ENCODED: (&str, &str) = ("datasource.write.partitionpath.urlencode", "true");
const DROPPED: (&str, &str) = ("datasource.write.drop.partition.columns", "true");
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The ids that pass, which pruning must not change.
async fn ids(forge: &Forge, condition: &str) -> String {
    let pruned = column(filtered(&forge.open(&[]).await, condition), "id").await;
    assert_eq!(column(filtered(&forge.open(&[NO_PRUNING]).await, condition), "id").await, pruned, "{condition}");
    pruned
}

/// One row for each folder and value of the partition column `p`, with ids from 1.
fn partitioned(settings: &[(&str, &str)], partitions: &[(&str, ArrayRef)]) -> Forge {
    let mut forge = Forge::new(8, &[&[("table.partition.fields", "p")], settings].concat());
    let rows = (1..).zip(partitions).map(|(id, (path, p))| (*path, batch([("id", ints(&[id])), ("p", p.clone())])));
    forge.commit_bases(&rows.collect::<Vec<_>>());
    forge
}

#[tokio::test]
async fn slashes_and_colons_in_partition_values_survive() {
    let values = [("ops", "ops"), ("hr", "hr/"), ("it/eu", "it/eu"), ("09:30", "09:30"), ("a%2Fb", "a/b")];
    let forge = partitioned(&[], &values.map(|(path, value)| (path, texts(&[value]))));
    for (id, (_, value)) in (1..).zip(values) {
        assert_eq!(ids(&forge, &format!("p = '{value}'")).await, id.to_string());
    }
}

#[tokio::test]
async fn a_row_that_an_index_kept_in_its_partition_has_the_value_of_that_partition() {
    let forge = partitioned(&[], &[("p", texts(&["q"])), (NULL_FOLDER, texts(&["q"])), ("q", texts(&["q"]))]);
    for (condition, expected) in [("p = 'p'", "1"), ("p IS NULL", "2"), ("p = 'q'", "3")] {
        assert_eq!(ids(&forge, condition).await, expected);
    }
}

#[tokio::test]
async fn a_path_that_is_not_the_columns_own_text_says_nothing_about_it() {
    for generator in ["org.apache.hudi.keygen.TimestampBasedKeyGenerator", "com.example.Mine", ""] {
        let forge = partitioned(
            &[("table.keygenerator.class", generator), ("table.keygenerator.type", "")],
            &[("2024", texts(&["2024-03-05"]))],
        );
        assert_eq!(ids(&forge, "p = '2024-03-05'").await, "1");
    }
}

#[tokio::test]
async fn an_escaped_partition_value_is_decoded_once() {
    let values = [("p=x%2Fy", "x/y"), ("p=x%3Dy", "x=y"), ("p=x%252Fy", "x%2Fy"), ("p=é%", "é%")];
    for settings in [&[HIVE_STYLE, URL_ENCODED][..], &[HIVE_STYLE, URL_ENCODED, DROPPED]] {
        let forge = partitioned(settings, &values.map(|(path, value)| (path, texts(&[value]))));
        for (id, (_, value)) in (1..).zip(values) {
            assert_eq!(ids(&forge, &format!("p = '{value}'")).await, id.to_string());
        }
    }
}

#[tokio::test]
async fn the_folder_of_nulls_holds_nulls_and_empty_text() {
    let day = |day| Arc::new(Date32Array::from(vec![day])) as ArrayRef;
    for settings in [&[][..], &[DROPPED]] {
        let forge = partitioned(
            settings,
            &[("2024-03-05", day(Some(19787))), (NULL_FOLDER, day(None)), ("default", day(None))],
        );
        assert_eq!(ids(&forge, "p IS NULL").await, "2 3");
        assert_eq!(ids(&forge, "p >= '2024-03-01'").await, "1");
    }
    let null = Arc::new(StringArray::new_null(1));
    let forge = partitioned(&[], &[(NULL_FOLDER, texts(&[""])), ("default", null)]);
    assert_eq!(ids(&forge, "p = ''").await, "1");
    assert_eq!(ids(&forge, "p IS NULL").await, "2");
}

#[tokio::test]
async fn a_dropped_partition_column_has_the_type_that_the_table_was_created_with() {
    let created = arrow_to_avro(&batch([("id", ints(&[])), ("p", ints(&[]))]).schema(), "forged").unwrap();
    let mut forge = Forge::new(8, &[("table.partition.fields", "p"), ("table.create.schema", &created), DROPPED]);
    forge.commit_bases(&[("10", batch([("id", ints(&[1]))])), ("9", batch([("id", ints(&[2]))]))]);
    assert_eq!(sorted(filtered(&forge.open(&[]).await, "p > 9")).await.unwrap(), [r#"{"id":1,"p":10}"#]);
}

#[tokio::test]
async fn partitions_are_pruned_in_the_order_of_the_partition_fields() {
    let row = |id, city, year| batch([("id", ints(&[id])), ("city", texts(&[city])), ("year", ints(&[year]))]);
    let mut forge = Forge::new(8, &[("table.partition.fields", "year,city"), HIVE_STYLE]);
    let mut write = forge.begin();
    forge.add_base(&mut write, "year=2024/city=oslo", &row(1, "oslo", 2024));
    forge.add_base(&mut write, "year=2024/city=a/b", &row(2, "a/b", 2024));
    let other_year = forge.add_base(&mut write, "year=2023/city=oslo", &row(3, "oslo", 2023));
    forge.complete(write);
    assert_eq!(ids(&forge, "year = 2024").await, "1 2");

    fs::remove_file(forge.path(&other_year)).unwrap();
    assert_eq!(column(filtered(&forge.open(&[]).await, "year = 2024"), "id").await, "1 2");
    assert!(rows(filtered(&forge.open(&[NO_PRUNING]).await, "year = 2024")).await.is_err());
}

#[tokio::test]
async fn row_groups_and_columns_that_are_not_needed_are_not_decoded() {
    let mut forge = Forge::new(8, &[]);
    forge.rows_per_group = 2;
    let mut write = forge.begin();
    let path = forge.add_base(&mut write, "", &named(&[(1, 1, "a"), (2, 1, "b"), (3, 1, "c"), (4, 1, "d")]));
    forge.complete(write);
    let mut bytes = fs::read(forge.path(&path)).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).unwrap();
    let (start, length) = footer.row_group(0).columns().last().unwrap().byte_range();
    bytes[start as usize..][..length as usize].fill(0xff);
    fs::write(forge.path(&path), bytes).unwrap();

    let table = forge.open(&[]).await;
    assert_eq!(column(filtered(&table, "id > 2"), "name").await, "c d");
    assert_eq!(column(table.read(), "id").await, "1 2 3 4");
    assert!(rows(table.read()).await.unwrap_err().to_string().contains(&path));
}

#[tokio::test]
async fn missing_statistics_are_not_facts() {
    let long = "z".repeat(10_000);
    let old: RecordBatch = batch([
        ("id", ints(&[1, 2])),
        ("v", Arc::new(Float64Array::from(vec![8.5, f64::NAN]))),
        ("s", texts(&["hi", &long])),
    ]);
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", old.clone())]);
    let mut change = forge.begin();
    change.set_schema(&batch([
        ("id", ints(&[1, 2])),
        ("v", old["v"].clone()),
        ("s", old["s"].clone()),
        ("c", ints(&[1, 2])),
    ]));
    forge.complete(change);
    let is_long = format!("s = '{long}'");
    for (condition, expected) in
        [("c IS NULL", "1 2"), ("v = 8.5", "1"), ("v > 9", "2"), ("s = 'hi'", "1"), (&is_long, "2")]
    {
        assert_eq!(ids(&forge, condition).await, expected);
    }
}

#[tokio::test]
async fn a_base_row_that_fails_the_filter_still_defeats_a_late_record() {
    let mut forge = Forge::new(8, &[]);
    forge.rows_per_group = 1;
    forge.commit_bases(&[("", named(&[(1, 5, "old"), (2, 5, "old")]))]);
    forge.commit_records(&named(&[(1, 4, "new"), (2, 6, "new")]));
    assert_eq!(ids(&forge, "name = 'new'").await, "2");
    assert_eq!(ids(&forge, "id = 1 AND name = 'old'").await, "1");
}
