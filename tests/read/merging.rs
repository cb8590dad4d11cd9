//! Which version of a record a merge-on-read table shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StructArray, TimestampMillisecondArray};
use drawstring::ErrorKind;
use drawstring::format::hfile::{Codec, HFileWriter};
use drawstring::format::log::OrderingValue::{self, Long, Plain};
use drawstring::format::log::{Block, BlockKind, encode_positions};
use drawstring_sim::Rule;

use crate::forge::{Forge, batch, ints, longs, named, texts};
use crate::support::{NO_MEMORY, column, rows, sorted, without_rule};

const COMMIT_TIME: (&str, &str) = ("record.merge.mode", "COMMIT_TIME_ORDERING");

fn table_of(settings: &[(&str, &str)], base: &[(i32, i64, &str)]) -> Forge {
    let mut forge = Forge::new(8, settings);
    forge.commit_bases(&[("", named(base))]);
    forge
}

fn delete(forge: &mut Forge, deletes: &[(i32, OrderingValue)]) {
    forge.commit_log(|write| vec![write.deletes(deletes)]);
}

/// The `name` column, which spilling must not change.
async fn names(forge: &Forge) -> String {
    let in_memory = column(forge.open(&[]).await.read(), "name").await;
    assert_eq!(column(forge.open(&[NO_MEMORY]).await.read(), "name").await, in_memory);
    in_memory
}

#[tokio::test]
async fn the_merge_mode_decides_between_a_late_record_and_the_base_row() {
    for (settings, expected) in [(&[][..], "a1 b2 c2"), (&[COMMIT_TIME], "a2 b2 c3")] {
        let mut forge = table_of(settings, &[(1, 5, "a1"), (2, 5, "b1")]);
        forge.commit_records(&named(&[(1, 4, "a2"), (2, 5, "b2"), (3, 9, "c2")]));
        forge.commit_records(&named(&[(3, 8, "c3")]));
        assert_eq!(names(&forge).await, expected);
    }
}

#[tokio::test]
async fn a_delete_competes_only_if_it_has_an_ordering_value() {
    let mut forge = table_of(&[], &[(1, 50, "stale"), (2, 50, "tie"), (3, 50, "plain"), (4, 50, "zero")]);
    delete(&mut forge, &[(1, Long(40)), (2, Long(50)), (3, Plain), (4, Long(0))]);
    delete(&mut forge, &[(3, Long(1))]);
    assert_eq!(names(&forge).await, "stale zero");
    let careless = without_rule(&forge.open(&[]).await, Rule::StaleDeleteWins).await;
    assert_eq!(column(careless.read(), "name").await, "");
}

#[tokio::test]
async fn no_ordering_value_is_not_zero() {
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", batch([("id", ints(&[1])), ("ts", longs(&[None])), ("name", texts(&["null"]))]))]);
    forge.commit_records(&named(&[(1, -5, "updated"), (2, 7, "first")]));
    delete(&mut forge, &[(2, Plain)]);
    forge.commit_records(&named(&[(2, -1, "again")]));
    assert_eq!(names(&forge).await, "again updated");
}

#[tokio::test]
async fn milliseconds_are_compared_with_milliseconds() {
    let at = |millis: i64| Arc::new(TimestampMillisecondArray::from(vec![millis; 2]).with_timezone("UTC")) as ArrayRef;
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", batch([("id", ints(&[1, 2])), ("ts", at(1_709_618_828_000))]))]);
    forge.commit_records(&batch([("id", ints(&[1, 2])), ("ts", at(1_709_618_829_000))]));
    let micros = OrderingValue::TimestampMicros;
    delete(&mut forge, &[(1, micros(1_709_618_828_500_000)), (2, micros(1_709_618_829_500_000))]);
    assert_eq!(column(forge.open(&[]).await.read(), "ts").await, "2024-03-05T06:07:09.000000");
}

#[tokio::test]
async fn several_ordering_fields_compare_left_to_right_and_may_be_nested() {
    let versions = |major: &[i32], minor: &[Option<i64>], name: &str| {
        let version = StructArray::from(batch([("major", ints(major))]));
        batch([("id", ints(&[1, 2, 3])), ("v", Arc::new(version)), ("ts", longs(minor)), ("name", texts(&[name; 3]))])
    };
    let mut forge = Forge::new(9, &[("table.ordering.fields", "v.major,ts")]);
    forge.commit_bases(&[("", versions(&[2, 2, 2], &[Some(5); 3], "old"))]);
    forge.commit_records(&versions(&[1, 2, 3], &[Some(9), Some(6), Some(0)], "new"));
    let pair = |major, minor| OrderingValue::Array(vec![OrderingValue::Int(major), Long(minor)]);
    delete(&mut forge, &[(2, pair(2, 5)), (3, pair(3, 1))]);
    assert_eq!(names(&forge).await, "new old");
}

#[tokio::test]
async fn a_marked_log_row_is_a_delete() {
    let marked = |ts: i64, deleted: [bool; 3], ops: &[&str]| {
        let is_deleted = Arc::new(BooleanArray::from(deleted.to_vec()));
        batch([
            ("id", ints(&[1, 2, 3])),
            ("ts", longs(&[Some(ts); 3])),
            ("name", texts(ops)),
            ("_hoodie_is_deleted", is_deleted),
        ])
    };
    let field = ("record.merge.property.hoodie.payload.delete.field", "name");
    let mut forge = Forge::new(9, &[field, ("record.merge.property.hoodie.payload.delete.marker", "D")]);
    forge.commit_bases(&[("", marked(1, [false; 3], &["I"; 3]))]);
    forge.commit_records(&marked(2, [true, false, false], &["U", "D", "U"]));
    assert_eq!(column(forge.open(&[]).await.read(), "id").await, "3");
}

#[tokio::test]
async fn partial_updates_lie_over_each_other_and_show_whole_in_an_incremental_query() {
    let mut forge = Forge::new(8, &[]);
    let (id, ts) = (|| ("id", ints(&[1])), |ts| ("ts", longs(&[Some(ts)])));
    let loaded =
        forge.commit_bases(&[("", batch([id(), ts(1), ("a", ints(&[1])), ("b", ints(&[1])), ("c", ints(&[1]))]))]);
    forge.commit_log(|write| vec![write.partial_records(&batch([id(), ts(5), ("a", ints(&[2]))]))]);
    forge.commit_log(|write| vec![write.partial_records(&batch([id(), ts(3), ("a", ints(&[3])), ("b", ints(&[3]))]))]);
    for options in [&[][..], &[NO_MEMORY]] {
        let table = forge.open(options).await;
        for read in [table.read(), table.read().since(&loaded)] {
            assert_eq!(sorted(read).await.unwrap(), [r#"{"a":2,"b":3,"c":1,"id":1,"ts":5}"#]);
        }
    }
}

#[tokio::test]
async fn positions_tell_duplicates_apart_only_in_the_base_file_that_they_were_taken_from() {
    for (is_current, expected) in [(true, "first new other"), (false, "new new other")] {
        let mut forge = table_of(&[], &[(2, 1, "other"), (1, 1, "first"), (1, 1, "second")]);
        let base_time = forge.open(&[]).await.timeline().await.unwrap()[0].time.clone();
        forge.commit_log(|write| {
            let mut block = write.records(&named(&[(1, 2, "new")]));
            block.header.record_positions = Some(encode_positions([2]));
            block.header.positions_base_instant_time = Some(if is_current { base_time } else { "1".to_owned() });
            vec![block]
        });
        assert_eq!(names(&forge).await, expected);
    }
}

#[tokio::test]
async fn a_log_compaction_takes_the_place_of_the_blocks_that_it_supersedes() {
    let mut forge = table_of(&[COMMIT_TIME], &[(1, 1, "base")]);
    let mut superseded = String::new();
    forge.commit_log(|write| {
        superseded = write.time.clone();
        vec![write.records(&named(&[(1, 1, "early"), (2, 1, "superseded")]))]
    });
    forge.commit_records(&named(&[(1, 1, "concurrent")]));
    forge.commit_log(|write| {
        let mut block = write.records(&named(&[(1, 1, "early"), (2, 1, "compacted")]));
        block.header.compacted_block_times = vec![superseded];
        vec![block]
    });
    assert_eq!(names(&forge).await, "compacted concurrent");
}

#[tokio::test]
async fn keys_come_from_the_key_fields_where_the_table_stores_none() {
    let mut forge = Forge::new(8, &[("populate.meta.fields", "false")]);
    let mut write = forge.begin();
    let base = named(&[(1, 1, "a1"), (2, 1, "b1"), (3, 1, "c1")]);
    write.set_schema(&base);
    let mut file = parquet::arrow::ArrowWriter::try_new(Vec::new(), base.schema(), None).unwrap();
    file.write(&base).unwrap();
    forge.add_base_file(&mut write, "", "parquet", &file.into_inner().unwrap());
    forge.complete(write);
    forge.commit_log(|write| vec![write.records(&named(&[(1, 2, "a2")])), write.deletes(&[(2, Plain)])]);
    assert_eq!(names(&forge).await, "a2 c1");
}

#[tokio::test]
async fn parquet_blocks_and_hfile_base_files_merge_like_any() {
    let mut forge = Forge::new(8, &[("table.base.file.format", "HFILE")]);
    let mut write = forge.begin();
    let mut file = HFileWriter::new(Codec::Gzip, 1 << 16);
    for id in [1, 2] {
        let block = write.records(&named(&[(id, 1, "base")]));
        // After the block's version, its count and the record's length comes the bare datum.
        file.push(id.to_string().as_bytes(), &block.content[12..]).unwrap();
    }
    let schema = write.records(&named(&[])).header.schema.unwrap();
    forge.add_base_file(&mut write, "", "hfile", &file.finish(&[("schema", schema.as_bytes())], &[]).unwrap());
    forge.complete(write);
    forge.commit_log(|write| {
        let rows = named(&[(2, 2, "logged")]);
        vec![Block { kind: BlockKind::Parquet, content: write.parquet("", &rows, 1).into(), ..write.records(&rows) }]
    });
    assert_eq!(names(&forge).await, "base logged");
}

#[tokio::test]
async fn what_only_java_can_merge_is_refused_by_name() {
    let mut kryo = table_of(&[], &[(1, 1, "a")]);
    kryo.commit_log(|write| {
        vec![Block { kind: BlockKind::Delete, content: vec![0, 0, 0, 2, 0, 0, 0, 0].into(), ..write.deletes(&[]) }]
    });
    let with = |setting| table_of(&[setting], &[(1, 1, "a")]);
    let mut custom = with(("compaction.payload.class", "com.example.Mine"));
    custom.commit_log(|write| vec![write.deletes(&[])]);
    let tables = [(kryo, "Kryo"), (custom, "com.example.Mine"), (with(("table.base.file.format", "ORC")), "ORC")];
    for (forge, name) in tables {
        let error = rows(forge.open(&[]).await.read()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(name), "{error}");
    }
}

#[tokio::test]
async fn logs_beyond_the_memory_budget_spill_and_merge_to_the_same_rows() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut expected: BTreeMap<i32, i64> = (0..30_000).map(|id| (id, 50)).collect();
    let mut forge = Forge::new(8, &[]);
    forge.rows_per_group = 12_000;
    forge.commit_bases(&[("", named(&expected.iter().map(|(id, ts)| (*id, *ts, "base")).collect::<Vec<_>>()))]);
    let padding = "x".repeat(400);
    for _ in 0..2 {
        let records: Vec<_> =
            (0..24_000).map(|_| (random.i32(0..40_000), random.i64(0..100), padding.as_str())).collect();
        // More than a window of the log is in blocks that each end inside one.
        forge.commit_log(|write| records.chunks(9_000).map(|chunk| write.records(&named(chunk))).collect());
        for (id, ts, _) in records {
            expected.entry(id).and_modify(|newest| *newest = ts.max(*newest)).or_insert(ts);
        }
    }
    delete(&mut forge, &(0..40_000).step_by(7).map(|id| (id, Plain)).collect::<Vec<_>>());
    expected.retain(|id, _| id % 7 != 0);

    let small_budget = ("drawstring.memory.budget.bytes", "4000000");
    for options in [&[][..], &[small_budget]] {
        let found = rows(forge.open(options).await.read()).await.unwrap();
        let mut found: Vec<_> =
            found.iter().map(|row| (row["id"].as_i64().unwrap() as i32, row["ts"].as_i64().unwrap())).collect();
        found.sort_unstable();
        assert!(found.into_iter().eq(expected.clone()), "wrong rows with {options:?}");
    }
    let nowhere = forge.path("no such folder");
    let table = forge.open(&[small_budget, ("hoodie.memory.spillable.map.path", nowhere.to_str().unwrap())]).await;
    assert!(rows(table.read()).await.unwrap_err().to_string().contains("cannot spill"));
}
