//! A run's setup, as the engine's options.

use std::collections::BTreeMap;

use drawstring_model::meaning::{Isolation, MergeMode};

use crate::rows::PAYLOAD;
use crate::schedule::{Concurrency, FILLS_COLUMNS, Index, Keys, Setup};

pub(crate) fn settings(setup: &Setup) -> BTreeMap<String, String> {
    let pick = |holds: bool, yes, no| if holds { yes } else { no };
    let mode = match setup.concurrency {
        Concurrency::Optimistic => "OPTIMISTIC_CONCURRENCY_CONTROL",
        Concurrency::NonBlocking => "NON_BLOCKING_CONCURRENCY_CONTROL",
        Concurrency::SingleWriter => "SINGLE_WRITER",
    };
    let is_event_time = setup.merge_mode == MergeMode::EventTime;
    let (index, own) = match setup.index {
        Index::Simple => ("SIMPLE", None),
        Index::Bloom => ("BLOOM", None),
        Index::Bucket { buckets } => ("BUCKET", Some(("bucket.index.num.buckets", buckets.to_string()))),
        Index::GlobalSimple { moves } => {
            ("GLOBAL_SIMPLE", Some(("simple.index.update.partition.path", moves.to_string())))
        }
        Index::GlobalBloom { moves } => {
            ("GLOBAL_BLOOM", Some(("bloom.index.update.partition.path", moves.to_string())))
        }
        Index::HBase { moves, .. } => ("HBASE", Some(("hbase.index.update.partition.path", moves.to_string()))),
        Index::Record { moves } => ("RECORD_INDEX", Some(("record.index.update.partition.path", moves.to_string()))),
    };
    let always = [
        ("drawstring.services", "off"),
        ("hoodie.metadata.enable", "false"),
        (FILLS_COLUMNS, "true"),
        ("hoodie.write.num.retries.on.conflict.failures", "2"),
        ("drawstring.isolation", pick(setup.isolation == Isolation::Strict, "strict", "hudi")),
        ("hoodie.record.merge.mode", pick(is_event_time, "EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING")),
        ("hoodie.write.concurrency.mode", mode),
        ("hoodie.datasource.write.hive_style_partitioning", pick(setup.hive_style, "true", "false")),
        ("hoodie.index.type", index),
    ];
    let by_day = [
        ("hoodie.keygen.timebased.timestamp.type", "UNIX_TIMESTAMP"),
        ("hoodie.keygen.timebased.output.dateformat", "yyyy-MM-dd"),
        ("hoodie.keygen.timebased.timezone", "UTC"),
    ];
    let hbase = [("drawstring.index.hbase.url", "simulated"), ("hoodie.index.hbase.table", "keys")];
    let timing = [
        ("hoodie.time.generator.max_expected_clock_skew_ms", setup.timing.max_skew_ms),
        ("hoodie.client.heartbeat.interval_in_ms", setup.timing.heartbeat_ms),
        ("hoodie.write.lock.wait_time_ms", setup.timing.patience_ms),
    ];
    let is_implied = |key: &str| key == "hoodie.record.merge.mode" && setup.option(PAYLOAD).is_some();
    let always = always.into_iter().filter(|(key, _)| !is_implied(key));
    let always = always.chain(hbase.into_iter().filter(|_| index == "HBASE"));
    let always = always.chain(setup.has_hudi().then_some(("hoodie.write.lock.provider", "zookeeper")));
    let texts = always.chain(by_day.into_iter().filter(|_| matches!(setup.keys, Keys::Timestamp | Keys::Custom)));
    (texts.map(|(key, value)| (key.to_owned(), value.to_owned())))
        .chain(timing.map(|(key, millis)| (key.to_owned(), millis.to_string())))
        .chain(own.map(|(key, value)| (format!("hoodie.{key}"), value)))
        .chain(setup.options.clone())
        .collect()
}
