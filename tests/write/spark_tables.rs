//! Writing to tables that Apache Hudi wrote.

use arrow::array::RecordBatch;
use drawstring::{ErrorKind, Operation, Table};
use drawstring_tests::real_tables::{self, RealTable};
use futures::TryStreamExt;

use crate::support::*;

async fn open(real: &RealTable, settings: Settings<'_>) -> Table {
    // These tests are about keys and files, so the tables go without their metadata tables.
    let path = real.path().join(".hoodie/hoodie.properties");
    let properties = std::fs::read_to_string(&path).unwrap();
    let kept: Vec<_> =
        properties.lines().filter(|line| !line.starts_with("hoodie.table.metadata.partitions")).collect();
    std::fs::write(path, kept.join("\n")).unwrap();
    Table::open(&real.location(), options(settings)).await.unwrap()
}

async fn all_rows(table: &Table) -> Vec<RecordBatch> {
    table.read().stream().await.unwrap().try_collect().await.unwrap()
}

/// What the writers of a table were told, and its properties do not say.
fn settings_of(name: &str) -> Settings<'static> {
    const BUCKETS: (&str, &str) = ("hoodie.index.type", "BUCKET");
    match name {
        "v6_mor_bucket_index" | "v8_mor_bucket_index" | "v8_mor_non_blocking" => {
            &[BUCKETS, ("hoodie.bucket.index.num.buckets", "3")]
        }
        "v6_cow_timebasedkeygen_nonhivestyle" => &[("hoodie.keygen.timebased.timestamp.type", "DATE_STRING")],
        "v6_cow_clustered" | "v8_cow_clustered" => &[("hoodie.clustering.updates.strategy", "allow")],
        "v8_mor_consistent_hashing" => &[BUCKETS, ("hoodie.index.bucket.engine", "CONSISTENT_HASHING")],
        _ => &[],
    }
}

#[tokio::test]
async fn every_stored_row_is_found_again_by_its_columns() {
    let is_left_out = |name: &str| ["lance", "keyless"].iter().any(|word| name.contains(word));
    let mut faults = Vec::new();
    for name in real_tables::names().iter().filter(|name| !is_left_out(name)) {
        let real = RealTable::unpack(name);
        let table = open(&real, settings_of(name)).await;
        let rows = all_rows(&table).await;
        let count = table.read().count().await.unwrap();
        let upserted = table.write(Operation::Upsert, input(rows.clone())).await.map(|commit| commit.inserted);
        let kept = table.read().count().await.unwrap();
        let deleted = table.write(Operation::Delete, input(rows)).await.map(drop);
        let left = table.read().count().await.unwrap();
        if !matches!((&upserted, &deleted, left), (Ok(0), Ok(()), 0)) || kept != count {
            faults
                .push(format!("{name} of {count} rows: inserted {upserted:?}, kept {kept}; {deleted:?}, left {left}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn a_bucket_table_is_not_written_with_another_layout() {
    let real = RealTable::unpack("v8_mor_bucket_index");
    for settings in [&[][..], &[("hoodie.index.type", "BUCKET")]] {
        let table = open(&real, settings).await;
        let error = table.write(Operation::Upsert, input(all_rows(&table).await)).await.unwrap_err();
        assert_mentions(&error, "hoodie.bucket.index.num.buckets");
    }
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn a_schema_history_follows_a_new_column() {
    let real = RealTable::unpack("v8_cow_columns_renamed_and_dropped");
    let table = open(&real, &[]).await;
    let (row, before) = (all_rows(&table).await.remove(0).slice(0, 1), sorted_text(table.read()).await);
    let names: Vec<_> = row.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    let wider = batch_of(names.iter().copied().zip(row.columns().iter().cloned()).chain([("added", texts(["new"]))]));
    let commit = table.write(Operation::Upsert, input([wider])).await.unwrap();
    assert_eq!(sorted_text(table.read().columns(names)).await, before);
    assert_eq!(sorted_text(table.read().columns(["added"])).await[..2], ["new", "null"]);
    let history = real.path().join(format!(".hoodie/.schema/{0}_{0}.schemacommit", commit.instant));
    let versions = drawstring::format::schema_history::parse_history(&std::fs::read(history).unwrap()).unwrap();
    assert_eq!(versions[0].version_id.to_string(), commit.instant);
    assert!(versions.len() > 2 && versions[1..].iter().all(|older| older.max_column_id < versions[0].max_column_id));
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn a_write_yields_to_a_pending_clustering_before_it_starts() {
    let real = RealTable::unpack("v8_cow_clustered");
    let table = open(&real, &[("hoodie.write.num.retries.on.conflict.failures", "0")]).await;
    let before = table.timeline().await.unwrap();
    let error = table.write(Operation::Upsert, input(all_rows(&table).await)).await.unwrap_err();
    assert_eq!((error.kind(), table.timeline().await.unwrap()), (ErrorKind::Conflict, before));
}
