//! Finding stored keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow::array::StringArray;
use async_trait::async_trait;
use drawstring::{FileSlice, Index, Operation, Result, TableSpec, TableType};

use crate::support::*;

const INDEX: &str = "hoodie.index.type";
const BUCKETS: &str = "hoodie.bucket.index.num.buckets";
const ONE_ROW_A_FILE: (&str, &str) = ("hoodie.parquet.max.file.size", "1");

#[tokio::test]
async fn the_bloom_index_opens_only_files_that_may_hold_a_key() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[("hoodie.parquet.small.file.limit", "0")]).await;
    for keys in [["a", "z"], ["b", "y"], ["c", "d"]] {
        fixture.upsert(&keys.map(|key| (key, "p", 1, "x"))).await;
    }
    // Only footers are left of the files that lack the key: one by its filter, one by its range.
    for slice in fixture.slices().await {
        let path = fixture.path().join(slice.base.unwrap().path);
        let mut bytes = std::fs::read(&path).unwrap();
        if footer_value(&path, "hoodie_min_record_key").as_deref() != Some("b") {
            let footer_length = u32::from_le_bytes(*bytes[bytes.len() - 8..].first_chunk().unwrap()) as usize;
            let pages_end = bytes.len() - 8 - footer_length;
            bytes[4..pages_end].fill(0xFF);
            std::fs::write(&path, bytes).unwrap();
        }
    }
    assert_eq!(counts(&fixture.upsert(&[("y", "p", 2, "new"), ("m", "p", 2, "new")]).await), (1, 1, 0));
    let simple = fixture.reopen(options(&[(INDEX, "SIMPLE")])).await;
    assert!(simple.write(Operation::Upsert, input([batch(&[("y", "p", 3, "x")])])).await.is_err());
}

#[tokio::test]
async fn key_ranges_are_in_javas_order_and_lose_no_key() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let rows = ["a", "\u{ff21}", "😀"].map(|key| (key, "p", 1, "x"));
    fixture.upsert(&rows).await;
    let path = fixture.path().join(&fixture.data_files()[0]);
    assert_eq!(footer_value(&path, "hoodie_max_record_key").unwrap(), "\u{ff21}");
    for row in rows {
        assert_eq!(counts(&fixture.upsert(&[row]).await), (0, 1, 0));
    }
}

#[tokio::test]
async fn a_global_index_moves_a_row_that_wins() {
    for (table_type, index) in BOTH_TYPES.into_iter().flat_map(|kind| [(kind, "GLOBAL_BLOOM"), (kind, "GLOBAL_SIMPLE")])
    {
        let fixture = Fixture::new(table_type, &[(INDEX, index)]).await;
        fixture.upsert(&[("a", "p", 5, "x"), ("b", "p", 5, "x"), ("c", "q", 5, "first"), ("c", "p", 5, "tie")]).await;
        fixture.upsert(&[("b", "p", 7, "logged")]).await;
        assert_eq!(counts(&fixture.upsert(&[("a", "q", 6, "moved"), ("b", "q", 6, "late")]).await), (1, 0, 1));
        assert_eq!(fixture.rows().await, ["a q 6 moved", "b p 7 logged", "c p 5 tie"]);
        fixture.upsert(&[("a", "p", 6, "back"), ("c", "r", 9, "-")]).await;
        assert_eq!(fixture.rows().await, ["a p 6 back", "b p 7 logged"]);
        fixture.write(Operation::Delete, batch_of([("id", texts(["b"]))])).await;
        assert_eq!(fixture.rows().await, ["a p 6 back"]);
    }
}

#[tokio::test]
async fn a_row_moves_only_if_it_beats_every_copy_of_its_key() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[(INDEX, "GLOBAL_SIMPLE")]).await;
        fixture.write(Operation::Insert, batch(&[("a", "p", 3, "x"), ("a", "p", 1, "y")])).await;
        fixture.upsert(&[("a", "q", 2, "between")]).await;
        assert_eq!(fixture.rows().await, ["a p 1 y", "a p 3 x"]);
        fixture.upsert(&[("a", "q", 4, "above")]).await;
        assert_eq!(fixture.rows().await, ["a q 4 above"]);
    }
}

#[tokio::test]
async fn a_global_index_can_keep_a_row_in_its_first_partition() {
    let settings = [(INDEX, "GLOBAL_BLOOM"), ("hoodie.bloom.index.update.partition.path", "false")];
    let fixture = Fixture::new(TableType::CopyOnWrite, &settings).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.upsert(&[("a", "q", 2, "y")]).await;
    assert_eq!(fixture.columns(&["_hoodie_partition_path", "part", "v"]).await, ["p p y"]);
}

#[tokio::test]
async fn the_global_delete_generator_needs_no_partition() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("a", "q", 1, "x"), ("b", "q", 1, "x")]).await;
    let generator = ("hoodie.datasource.write.keygenerator.class", "org.apache.hudi.keygen.GlobalDeleteKeyGenerator");
    let table = fixture.reopen(options(&[generator])).await;
    table.write(Operation::Delete, input([batch_of([("id", texts(["a"]))])])).await.unwrap();
    assert_eq!(fixture.rows().await, ["b q 1 x"]);

    fixture.upsert(&[("b", "p", 2, "x")]).await;
    table.delete_where(drawstring::Filter::parse("ts = 2").unwrap()).await.unwrap();
    assert_eq!(fixture.rows().await, ["b q 1 x"]);
}

#[tokio::test]
async fn a_key_always_lands_in_hudis_bucket() {
    // Java: ("10:15".hashCode() + 31) % 8 is 6, and for "10:45" it is 3.
    let rows = batch_of([("a", texts(["p,q", "p,q"])), ("b", texts(["10:15", "10:45"]))]);
    for table_type in BOTH_TYPES {
        let settings = [(INDEX, "BUCKET"), (BUCKETS, "8"), ("hoodie.bucket.index.hash.field", "b"), ONE_ROW_A_FILE];
        let fixture =
            Fixture::of(&TableSpec::new("t").table_type(table_type).key(["a", "b"]), options(&settings)).await;
        fixture.write(Operation::BulkInsert, rows.clone()).await;
        let forgetful = fixture.reopen(options(&[])).await;
        assert_eq!(counts(&forgetful.write(Operation::Upsert, input([rows.clone()])).await.unwrap()), (0, 2, 0));
        let places = fixture.columns(&["b", "_hoodie_file_name"]).await;
        assert_eq!(places.iter().map(|place| &place[..14]).collect::<Vec<_>>(), ["10:15 00000006", "10:45 00000003"]);
    }
}

#[tokio::test]
async fn a_buckets_log_takes_new_keys_and_they_are_found_there() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[(INDEX, "BUCKET"), (BUCKETS, "1")]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    assert_eq!(counts(&fixture.upsert(&[("b", "p", 1, "x")]).await), (1, 0, 0));
    assert_eq!(counts(&fixture.write(Operation::Insert, batch(&[("b", "p", 2, "y")])).await), (0, 1, 0));
    assert_eq!(counts(&fixture.write(Operation::Delete, batch(&[("b", "p", 0, "?")])).await), (0, 0, 1));
    assert_eq!(fixture.slices().await.iter().map(|slice| slice.logs.len()).collect::<Vec<_>>(), [3]);
    assert_eq!(fixture.rows().await, ["a p 1 x"]);
}

/// Remembers the keys of each file group.
#[derive(Debug, Default)]
struct Remembering {
    groups: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

#[async_trait]
impl Index for Remembering {
    fn is_global(&self) -> bool {
        true
    }

    async fn may_hold(&self, keys: &StringArray, slices: &[&FileSlice]) -> Result<Vec<bool>> {
        let groups = self.groups.lock().unwrap();
        Ok(slices.iter().map(|slice| keys.iter().flatten().any(|key| groups[&slice.file_id].contains(key))).collect())
    }

    async fn add(&self, _partition: &str, file_id: &str, keys: &StringArray) -> Result<()> {
        self.groups
            .lock()
            .unwrap()
            .entry(file_id.to_owned())
            .or_default()
            .extend(keys.iter().flatten().map(String::from));
        Ok(())
    }
}

#[tokio::test]
async fn an_index_of_ones_own_is_told_of_keys_and_believed() {
    let index = Arc::new(Remembering::default());
    let fixture = Fixture::of(&spec(TableType::CopyOnWrite), options(&[ONE_ROW_A_FILE]).index(index.clone())).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x"), ("c", "p", 1, "x")]).await;
    assert_eq!(index.groups.lock().unwrap().values().map(BTreeSet::len).collect::<Vec<_>>(), [1, 1, 1]);
    assert_eq!(counts(&fixture.upsert(&[("b", "p", 2, "y"), ("c", "q", 2, "y")]).await), (1, 1, 1));
    index.groups.lock().unwrap().values_mut().for_each(BTreeSet::clear);
    assert_eq!(counts(&fixture.upsert(&[("a", "p", 2, "y")]).await), (1, 0, 0));
}
