//! One test for each cause by which a whole file misleads its readers, named after it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::format::bloom::{BloomFilter, FILTER_KEY, MAX_RECORD_KEY, MIN_RECORD_KEY, TYPE_CODE, TYPE_CODE_KEY};
use drawstring::format::payload::{CommitMetadata, WriteStat};
use drawstring_oracle::check::Cause;

use crate::fixture::Fixture;

fn with(rows: &RecordBatch, name: &str, column: ArrayRef) -> RecordBatch {
    let (schema, mut columns, _) = rows.clone().into_parts();
    columns[schema.index_of(name).unwrap()] = column;
    RecordBatch::try_new(schema, columns).unwrap()
}

#[tokio::test]
async fn footer_hides_key() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.rewrite(&last, |rows| rows, &[(MIN_RECORD_KEY, "a"), (MAX_RECORD_KEY, "b")]);
    assert!(table.check().await.is_healthy());
    let empty = BloomFilter::new(2, 0.001).encode();
    for (footer, why) in [
        ([(MIN_RECORD_KEY, "a"), (MAX_RECORD_KEY, "a")], "outside its range"),
        ([(FILTER_KEY, &empty), (TYPE_CODE_KEY, TYPE_CODE)], "bloom filter denies"),
        ([(FILTER_KEY, "AAAA"), (TYPE_CODE_KEY, TYPE_CODE)], "does not decode"),
    ] {
        let file = table.rewrite(&last, |rows| rows, &footer);
        assert!(table.expect(Cause::FooterHidesKey, &file).await.message.contains(why));
    }
}

#[tokio::test]
async fn wrong_meta_column() {
    for (name, values, why) in [
        ("_hoodie_record_key", [None, None], "record key None"),
        ("_hoodie_record_key", [Some("x"), Some("y")], "record key Some"),
        ("_hoodie_partition_path", [Some("p"), Some("q")], "partition path"),
        ("_hoodie_commit_time", [None, None], "commit time"),
    ] {
        let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
        let file = table.rewrite(&last, |rows| with(&rows, name, Arc::new(StringArray::from(values.to_vec()))), &[]);
        assert!(table.expect(Cause::WrongMetaColumn, &file).await.message.contains(why));
    }
}

#[tokio::test]
async fn wrong_statistics() {
    const GREATEST: i64 = 0x0102_0304_0506;
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let file = table.rewrite(&last, |rows| with(&rows, "ts", Arc::new(Int64Array::from(vec![1, GREATEST]))), &[]);
    table.edit(&file, |bytes| {
        let end = bytes.len() - 8;
        for at in end - u32::from_le_bytes(bytes[end..][..4].try_into().unwrap()) as usize..end {
            if bytes[at..].starts_with(&GREATEST.to_le_bytes()) {
                bytes[at] -= 1;
            }
        }
    });
    assert!(table.expect(Cause::WrongStatistics, &file).await.message.contains("value of ts"));
}

#[tokio::test]
async fn column_not_in_schema() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.edit_payload(&table.completed_file(&last), |metadata: &mut CommitMetadata| {
        metadata
            .extra_metadata
            .entry("schema".into())
            .and_modify(|schema| *schema = schema.replace("\"ts\"", "\"st\""));
    });
    table.expect(Cause::ColumnNotInSchema, &table.file_of(&last)).await;
}

#[tokio::test]
async fn wrong_encoding() {
    let (table, [first, ..]) = Fixture::written(CopyOnWrite).await;
    let path = table.completed_file(&first);
    table.put(&path, r#"{"partitionToWriteStats": {}, "compacted": false, "extraMetadata": {}}"#);
    table.expect(Cause::WrongEncoding, &path).await;
}

fn texts(values: [&str; 2]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

#[tokio::test]
async fn stale_meta_column() {
    for (name, why) in [("_hoodie_file_name", "file name"), ("_hoodie_commit_seqno", "sequence number")] {
        let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
        let file = table.rewrite(&last, |rows| with(&rows, name, texts(["x", "y"])), &[]);
        assert!(table.expect(Cause::StaleMetaColumn, &file).await.message.contains(why));
    }
}

#[tokio::test]
async fn misfiled_row() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let file = table.rewrite(&last, |rows| with(&rows, "part", texts(["p", "q"])), &[]);
    assert!(table.expect(Cause::MisfiledRow, &file).await.message.contains("put it in q"));
}

#[tokio::test]
async fn dates_in_folders_as_spark_records_them_are_not_misfiled() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.rewrite(&last, |rows| with(&rows, "part", texts(["p", "q"])), &[]);
    let extractor =
        "hoodie.table.partition_extractor_class=org.apache.hudi.hive.SlashEncodedDayPartitionValueExtractor\n";
    table.edit(".hoodie/hoodie.properties", |bytes| bytes.extend(extractor.bytes()));
    assert!(table.check().await.findings.is_empty());
}

#[tokio::test]
async fn empty_keys_of_sparks_bulk_insert_are_no_duplicates() {
    let table = Fixture::with(CopyOnWrite, &[("hoodie.populate.meta.fields", "false")]).await;
    let commit = table.upsert(&["a", "b"]).await;
    table.rewrite(&commit, |rows| with(&rows, "_hoodie_record_key", texts(["", ""])), &[]);
    assert!(table.check().await.findings.is_empty());
}

#[tokio::test]
async fn wrong_column_type() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.edit_payload(&table.completed_file(&last), |metadata: &mut CommitMetadata| {
        let schema = metadata.extra_metadata.get_mut("schema").unwrap();
        *schema = schema.replace("\"long\"", "\"int\"");
    });
    assert!(table.expect(Cause::WrongColumnType, &table.file_of(&last)).await.message.contains("stores ts as"));
}

#[tokio::test]
async fn wrong_block() {
    let (table, [_, second, third]) = Fixture::written(MergeOnRead).await;
    let log = table.file_of(&third);
    table.put(&log, std::fs::read(table.path(&table.file_of(&second))).unwrap());
    assert!(table.expect(Cause::WrongBlock, &log).await.message.contains(&second.instant));
}

async fn with_stat(change: impl Fn(&mut WriteStat)) -> (Fixture, [String; 2]) {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let files = [table.completed_file(&last), table.file_of(&last)];
    table.edit_payload(&files[0], |metadata: &mut CommitMetadata| {
        metadata.partition_to_write_stats.values_mut().flatten().for_each(change);
    });
    (table, files)
}

#[tokio::test]
async fn wrong_write_stat() {
    let (table, [commit, _]) = with_stat(|stat| stat.file_id = "other".into()).await;
    assert!(table.expect(Cause::WrongWriteStat, &commit).await.message.contains("file id \"other\""));
    let (table, [commit, _]) = with_stat(|stat| stat.file_size_in_bytes -= 1).await;
    assert!(table.expect(Cause::WrongWriteStat, &commit).await.message.contains("bytes, and not"));
}

#[tokio::test]
async fn wrong_counts() {
    let (table, [_, file]) = with_stat(|stat| stat.num_writes = 1).await;
    assert!(table.expect(Cause::WrongCounts, &file).await.message.contains("has 2 rows"));
    let (table, [_, file]) = with_stat(|stat| stat.num_update_writes = 0).await;
    assert!(table.expect(Cause::WrongCounts, &file).await.message.contains("0 updates"));
}
