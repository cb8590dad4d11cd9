//! Tables that do not say what their writers agreed on. `tests/interop/test_takeover.py` has Spark make them.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use drawstring::format::instant::InstantTime;

use crate::settings::setting;
use crate::support::{Scratch, text};

const PROPERTIES: &str = "t/.hoodie/hoodie.properties";
const HOUR_MS: i64 = 3_600_000;
/// How Hudi starts the file in a JVM that keeps UTC.
const SAVED_IN_UTC: &str = "#Updated at 2025-07-01T10:00:00.123Z\n#Tue Jul 01 10:00:00 UTC 2025\n";

/// Leaves only what Hudi would have stored.
fn as_hudi_leaves_it(scratch: &Scratch, comments: &str, more: &str) {
    fs::remove_file(scratch.path("t/.hoodie/drawstring.properties")).unwrap();
    let old = fs::read_to_string(scratch.path(PROPERTIES)).unwrap();
    let is_ours = |line: &str| {
        ["#", "index.type", "bucket", "timebased.timezone", "logical", "concurrency"].iter().any(|it| line.contains(it))
    };
    let kept: String = old.lines().filter(|line| !is_ours(line)).map(|line| format!("{line}\n")).collect();
    scratch.save(PROPERTIES, format!("{comments}{kept}{more}"));
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// By how many hours the instant of a new write is ahead of UTC.
fn hours_ahead_of_next_write(scratch: &Scratch) -> i64 {
    let commit = scratch.put("t --json", "id 1").json();
    (InstantTime::of(text(&commit["instant"])).wall_ms().unwrap() - now_ms() + HOUR_MS / 2).div_euclid(HOUR_MS)
}

fn local_table(zone: &str, comments: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.put(&format!("t --key id --set drawstring.timeline.zone={zone}"), "id 1").succeeds();
    as_hudi_leaves_it(&scratch, comments, "");
    scratch
}

fn as_if_copied(scratch: &Scratch) {
    let later = SystemTime::now() + Duration::from_secs(400);
    let timeline =
        scratch.data_files("t/.hoodie/timeline").into_iter().map(|name| format!("t/.hoodie/timeline/{name}"));
    for path in timeline.chain([PROPERTIES.to_owned()]) {
        File::open(scratch.path(&path)).unwrap().set_modified(later).unwrap();
    }
}

#[test]
fn a_local_timeline_is_continued_in_its_own_zone() {
    for (zone, hours) in [("Pacific/Honolulu", -10), ("Asia/Tokyo", 9)] {
        let scratch = local_table(zone, "");
        assert_eq!([(); 2].map(|()| hours_ahead_of_next_write(&scratch)), [hours; 2]);
        assert_eq!(setting(&scratch, "t", "drawstring.timeline.zone"), format!("GMT{hours:+03}:00 inferred"));
    }
}

#[test]
fn a_copy_goes_by_hudis_comment_or_asks() {
    let scratch =
        local_table("Pacific/Honolulu", "#Updated at 2025-07-01T10:00:00.1Z\n#Tue Jul 01 00:00:00 HST 2025\n");
    as_if_copied(&scratch);
    assert_eq!(hours_ahead_of_next_write(&scratch), -10);

    let scratch = local_table("Pacific/Honolulu", "");
    as_if_copied(&scratch);
    let refused = scratch.put("t", "id 2");
    refused.ends(2, &["time ZONE"]);
    scratch.run("savepoint t create").ends(2, &["time ZONE"]);
    assert_eq!(scratch.csv("t"), "1");
    scratch.run(&refused.advice().replace("ZONE", "Pacific/Honolulu")).succeeds();
    assert_eq!(hours_ahead_of_next_write(&scratch), -10);
}

fn bucket_table(options: &str, ids: std::ops::Range<u32>) -> Scratch {
    let scratch = Scratch::new();
    let rows: String = ids.map(|id| format!(" {id},a")).collect();
    let write = format!("t --key id --partition-by p --type mor --set hoodie.index.type=BUCKET {options}");
    scratch.put(&format!("{write} --set hoodie.bucket.index.num.buckets=4"), &format!("id,p{rows}")).succeeds();
    as_hudi_leaves_it(&scratch, SAVED_IN_UTC, "");
    scratch
}

#[test]
fn a_bucket_table_gets_only_bucket_ids() {
    let non_blocking = "--set hoodie.write.concurrency.mode=NON_BLOCKING_CONCURRENCY_CONTROL";
    for options in ["", non_blocking, "--set hoodie.index.bucket.engine=CONSISTENT_HASHING"] {
        let scratch = bucket_table(options, 0..200);
        let refused = scratch.put("t", "id,p 1,new");
        refused.ends(2, &["hoodie.bucket.index.num.buckets=4", options]);
        for write in [
            "--op insert-overwrite",
            "--op insert-overwrite-table",
            "--op bulk-insert",
            "--set hoodie.index.type=BLOOM",
        ] {
            assert_eq!(scratch.put(&format!("t {write}"), "id,p 1,new").advice(), refused.advice());
        }
        assert_eq!(scratch.run("cluster t").advice(), refused.advice());
        scratch.run("alter t --set hoodie.index.type=SIMPLE").ends(2, &["are buckets"]);
        scratch.run(&refused.advice()).succeeds();
        scratch.put("t", "id,p 1,new 1,a").succeeds();
        assert_eq!(scratch.csv("t --where id=1"), "1,a 1,new");
    }
}

#[test]
fn a_number_of_buckets_is_neither_guessed_nor_believed() {
    // This key is in bucket 0 of 2, 4, 5 and many more.
    let scratch = bucket_table("", 1..2);
    scratch.put("t", "id,p 2,a").ends(2, &["hoodie.bucket.index.num.buckets=N"]);
    let scratch = bucket_table("", 0..200);
    let wrong = "--set hoodie.index.type=BUCKET --set hoodie.bucket.index.num.buckets=8";
    scratch.put(&format!("t {wrong}"), "id,p 2,new").ends(2, &["hashes to bucket"]);
    scratch.run(&format!("alter t {wrong}")).ends(2, &["hashes to bucket"]);
}

#[test]
fn each_partition_gets_its_own_number_of_buckets() {
    let scratch = bucket_table("", 0..200);
    let config = r#"{"expressions":"^big,7;\\d+,2","defaultBucketNumber":4,"rule":"regex","version":1}"#;
    scratch.save("t/.hoodie/.bucket_index/partition_bucket_index_meta/configs/00000000000000.hashing_config", config);
    scratch.run(&scratch.put("t", "id,p 1,a").advice()).succeeds();
    let rows: String = (0..100).map(|id| format!(" {id},big1 {id},x1 {id},other")).collect();
    scratch.put("t", &format!("id,p{rows}")).succeeds();
    let buckets = |partition| scratch.report(&format!("files t --partition {partition}")).as_array().unwrap().len();
    assert_eq!(["big1", "x1", "other"].map(buckets), [7, 2, 4]);
}

#[test]
fn the_scope_of_a_key_is_asked_for_only_when_it_matters() {
    for (index, rows) in [("SIMPLE", "1,a,1 1,b,2"), ("GLOBAL_SIMPLE", "1,b,2"), ("RECORD_INDEX", "1,a,2")] {
        let scratch = Scratch::new();
        scratch.put("t --key id --partition-by p", "id,p,v 1,a,0").succeeds();
        as_hudi_leaves_it(&scratch, SAVED_IN_UTC, "");
        scratch.put("t", "id,p,v 1,a,1 2,b,1").succeeds();
        scratch.put("t --op delete", "id,p 1,b").ends(2, &["stored in partition \"a\""]);
        let refused = scratch.put("t", "id,p,v 1,b,2");
        scratch.run(&refused.advice().replace("INDEX", index)).succeeds();
        scratch.put("t", "id,p,v 1,b,2").succeeds();
        assert_eq!(scratch.csv("t --where id=1"), rows);
    }
}

#[test]
fn a_time_is_filed_under_the_date_of_the_zone_that_the_rows_prove() {
    // At 18:00 and 02:00 UTC, which are one day in Los Angeles and in Honolulu. The third is so only in Honolulu.
    let [morning, evening, night] = [1_709_661_600_000_i64, 1_709_690_400_000, 1_709_715_600_000];
    let scratch = Scratch::new();
    let options = "--set hoodie.keygen.timebased.timestamp.type=EPOCHMILLISECONDS \
                   --set hoodie.keygen.timebased.output.dateformat=yyyyMMdd \
                   --set hoodie.keygen.timebased.timezone=America/Los_Angeles";
    scratch
        .put(&format!("t --key id --partition-by at {options}"), &format!("id,at 1,{morning} 2,{evening}"))
        .succeeds();
    as_hudi_leaves_it(&scratch, "", "");
    scratch.put("t", &format!("id,at 2,{evening}")).succeeds();
    let refused = scratch.put("t", &format!("id,at 3,{night}"));
    refused.ends(2, &["drawstring.keys.zone=ZONE"]);
    scratch.run(&refused.advice().replace("ZONE", "UTC")).ends(2, &["20240305"]);
    scratch.run(&refused.advice().replace("ZONE", "America/Los_Angeles")).succeeds();
    scratch.put("t", &format!("id,at 3,{night}")).succeeds();
    assert_eq!(scratch.csv("t --columns id,_hoodie_partition_path"), "1,20240305 2,20240305 3,20240306");
}

#[test]
fn keys_in_two_encodings_stop_upserts_however_few_the_odd_ones_are() {
    let scratch = Scratch::new();
    let write = "t --key id --partition-by p --set hoodie.table.keygenerator.type=COMPLEX";
    (0..12).for_each(|id| _ = scratch.put(write, &format!("id,p {id},p{id}")).succeeds());
    as_hudi_leaves_it(&scratch, SAVED_IN_UTC, "");
    // Only a write that reads no stored key can add one of another form.
    let other = Scratch::new();
    other.put(&format!("{write} --set hoodie.write.complex.keygen.new.encoding=false"), "id,p 5,p5").succeeds();
    let file = |scratch: &Scratch| scratch.data_files("t/p5").into_iter().find(|it| it.ends_with(".parquet")).unwrap();
    fs::copy(other.path(&format!("t/p5/{}", file(&other))), scratch.path(&format!("t/p5/{}", file(&scratch)))).unwrap();
    scratch.run("index drop t files").succeeds();
    scratch.put("t", "id,p 5,p5").ends(2, &["no one way"]);
    scratch.run("write t --op delete --where id=5").succeeds();
    scratch.put("t", "id,p 5,p5 6,p6").succeeds();
    assert_eq!(scratch.run("read t --count").text().trim(), "12");
}

#[test]
fn slash_separated_dates_are_values_with_hyphens() {
    for kind in ["string", "date"] {
        let scratch = Scratch::new();
        let slashes = "hoodie.datasource.write.slash.separated.date.partitioning";
        let write = format!("t --key id --partition-by day --column-type day={kind} --set {slashes}=true");
        scratch.put(&write, "id,day,v 1,2024-03-05,old").succeeds();
        let extractor =
            "hoodie.table.partition_extractor_class=org.apache.hudi.hive.SlashEncodedDayPartitionValueExtractor";
        let properties = fs::read_to_string(scratch.path(PROPERTIES)).unwrap();
        scratch.save(PROPERTIES, properties.replace(&format!("{slashes}=true"), extractor));
        scratch.put("t", "id,day,v 1,2024-03-05,new").succeeds();
        assert_eq!(scratch.csv("t --where day='2024-03-05'"), "1,2024-03-05,new");
        assert!(scratch.data_files("t").iter().all(|path| path.starts_with("2024/03/05/")));
    }
}

#[test]
fn the_delete_marker_deletes_on_both_table_types() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        let marker = "--set hoodie.payload.delete.field=Op --set hoodie.payload.delete.marker=D";
        let write = format!("t --key id --ordering ts --type {kind} --set hoodie.table.version=9 {marker}");
        scratch.put(&write, "id,Op,ts 1,I,5 2,I,5 3,I,5 4,D,5").succeeds();
        scratch.put("t", "id,Op,ts 1,D,6 2,D,4 3,U,6 3,D,7 5,D,6").succeeds();
        scratch.put("t --op insert", "id,Op,ts 6,D,1 7,I,1").succeeds();
        assert_eq!(scratch.csv("t"), "2,I,5 7,I,1", "{kind}");
    }
}

/// Begins an instant as Hudi does by default, with empty files and no heartbeat.
fn begin_as_hudi(scratch: &Scratch, age_ms: i64) -> String {
    let time = InstantTime::at(now_ms() - age_ms).to_string();
    ["requested", "inflight"]
        .iter()
        .for_each(|state| scratch.save(&format!("t/.hoodie/timeline/{time}.deltacommit.{state}"), ""));
    time
}

#[test]
fn a_write_without_a_heartbeat_is_neither_raced_nor_rolled_back() {
    let scratch = Scratch::new();
    scratch.put("t --key id --type mor", "id 1").succeeds();
    scratch.put("t", "id 1").succeeds();
    let time = begin_as_hudi(&scratch, 0);
    let refused = scratch.put("t", "id 2");
    refused.ends(3, &["keeps no heartbeat", &time]);
    scratch.put("t --set hoodie.write.concurrency.mode=SINGLE_WRITER", "id 2").ends(3, &[&time]);
    scratch.run("compact t").ends(3, &[&time]);
    scratch.run("clean t").ends(3, &[&time]);
    scratch.run("rollback t").ends(0, &[&time]);
    assert_eq!(scratch.report("describe t")["pending"][0]["status"], "unknown");
    scratch.run(&refused.advice()).succeeds();
    scratch.put("t", "id 2").succeeds();

    let old = begin_as_hudi(&scratch, 25 * HOUR_MS);
    scratch.put("t", "id 3").ends(0, &[&old]);
    scratch.run("clean t").succeeds();
    assert!(scratch.timeline("t").contains(&"deltacommit inflight".to_owned()));
}

#[test]
fn a_compaction_without_a_heartbeat_is_not_taken_over() {
    let scratch = Scratch::new();
    scratch.put("t --key id --type mor --set hoodie.write.lock.provider=file-system", "id 1").succeeds();
    scratch.put("t", "id 1").succeeds();
    let time = text(&scratch.report("compact t --schedule-only")[0]["instant"]).to_owned();
    scratch.save(&format!("t/.hoodie/timeline/{time}.compaction.inflight"), "");
    scratch.put("t", "id 1").ends(0, &["keeps no heartbeat"]);
    scratch.run("compact t").ends(3, &["keeps no heartbeat"]);
    assert!(scratch.timeline("t").contains(&"compaction inflight".to_owned()));
}

#[test]
fn a_live_writer_is_waited_for_unless_the_lock_is_shared() {
    let scratch = Scratch::new();
    scratch.put("t --key id --type mor", "id 1").succeeds();
    scratch.save(&format!("t/.hoodie/.heartbeat/{}", begin_as_hudi(&scratch, 0)), "");
    let refused = scratch.put("t --set hoodie.write.num.retries.on.conflict.failures=1", "id 2");
    refused.ends(3, &["no lock that both take"]);
    scratch.run(&refused.advice().replace("PROVIDER", "file-system")).succeeds();
    scratch.put("t", "id 2").succeeds();
}

#[test]
fn a_write_that_has_lost_a_conflict_under_a_shared_lock_stops_nobody() {
    let scratch = Scratch::new();
    scratch.put("t --key id --type mor --set hoodie.write.lock.provider=file-system", "id 1").succeeds();
    let time = begin_as_hudi(&scratch, 0);
    scratch.put("t", "id 2").ends(3, &["keeps no heartbeat"]);
    let heartbeat = format!("t/.hoodie/.heartbeat/{time}");
    scratch.save(&heartbeat, "");
    scratch.put("t", "id 2").succeeds();
    std::fs::remove_file(scratch.path(&heartbeat)).unwrap();
    scratch.put("t", "id 3").succeeds();
    assert!(scratch.timeline("t").contains(&"deltacommit inflight".to_owned()));
}
