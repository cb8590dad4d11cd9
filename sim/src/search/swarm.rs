//! The setup that a seed picks: the shipped defaults for half of them. Thresholds are tiny, so that every service has work within a few commits.

use std::collections::BTreeMap;

use drawstring_model::meaning::{Isolation, MergeMode, TableType};
use fastrand::Rng;

use crate::schedule::{Actor, BUCKET_ENGINE, Concurrency, Index, KEY_GENERATOR, Keys, Lock, Setup, Storage, Timing};

pub(super) const WRITER: &str = "writer";
pub(super) const SERVICE: &str = "service";
pub(super) const READER: &str = "reader";

const DEFAULTS_SHARE: f64 = 0.52;
/// The options that only say after how many rows or commits something happens.
const THRESHOLDS: &[&str] = &[
    "hoodie.parquet.small.file.limit",
    "hoodie.parquet.max.file.size",
    "hoodie.log.compaction.blocks.threshold",
    "hoodie.keep.min.commits",
    "hoodie.keep.max.commits",
    "hoodie.timeline.compaction.batch.size",
    "drawstring.ingest.full.checkpoint.commits",
];

/// One of `choices`, each as likely as its weight.
pub(super) fn weighted<T: Clone>(rng: &mut Rng, choices: &[(u32, T)]) -> T {
    let mut ticket = rng.u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
    let is_drawn = |(weight, _): &&(u32, T)| ticket.checked_sub(*weight).map(|rest| ticket = rest).is_none();
    choices.iter().find(is_drawn).expect("the ticket is below the sum of the weights").1.clone()
}

pub(super) fn chance(rng: &mut Rng, probability: f64) -> bool {
    rng.f64() < probability
}

pub(super) fn setup(rng: &mut Rng, isolation: Isolation) -> Setup {
    if chance(rng, DEFAULTS_SHARE) { by_default(rng, isolation) } else { with_options(rng, isolation) }
}

/// A table as a user makes it who gives a type, a key, partitions and an ordering field, and no options.
fn by_default(rng: &mut Rng, isolation: Isolation) -> Setup {
    let keys = weighted(rng, &[(6, Keys::NonPartitioned), (8, Keys::Simple), (2, Keys::Complex), (1, Keys::Keyless)]);
    let drawn = with_options(rng, isolation);
    let mut options = drawn.options.clone();
    options.retain(|key, _| THRESHOLDS.contains(&key.as_str()));
    let mut set =
        |key: &str, values: &[&str]| options.insert(key.to_owned(), values[rng.usize(..values.len())].to_owned());
    // A schedule has these two off unless it says otherwise.
    set("hoodie.metadata.enable", &["true"]);
    set("drawstring.services", &["inline"]);
    set("hoodie.metadata.compact.max.delta.commits", &["2", "4", "10"]);
    set("hoodie.compact.inline.max.delta.commits", &["2", "3", "5"]);
    set("hoodie.clean.commits.retained", &["1", "2", "3"]);
    Setup {
        table_type: weighted(rng, &[(1, TableType::CopyOnWrite), (1, TableType::MergeOnRead)]),
        merge_mode: if keys == Keys::Keyless { MergeMode::CommitTime } else { drawn.merge_mode },
        actors: actors(rng, Concurrency::Optimistic, drawn.timing),
        concurrency: Concurrency::Optimistic,
        index: Index::Bloom,
        hive_style: false,
        keys,
        options,
        ..drawn
    }
}

fn with_options(rng: &mut Rng, isolation: Isolation) -> Setup {
    let concurrency =
        weighted(rng, &[(14, Concurrency::Optimistic), (6, Concurrency::NonBlocking), (1, Concurrency::SingleWriter)]);
    let is_non_blocking = concurrency == Concurrency::NonBlocking;
    let keys = weighted(
        rng,
        &[
            (6, Keys::NonPartitioned),
            (8, Keys::Simple),
            (2, Keys::Complex),
            (1, Keys::Timestamp),
            (1, Keys::Custom),
            (u32::from(!is_non_blocking), Keys::Keyless),
        ],
    );
    let has_metadata_table = chance(rng, 0.12);
    let (bucket, moves) = (Index::Bucket { buckets: weighted(rng, &[(2, 1), (1, 2), (1, 3)]) }, rng.bool());
    let index = match keys {
        _ if is_non_blocking => bucket,
        Keys::Keyless => Index::Simple,
        _ => weighted(
            rng,
            &[
                (4, Index::Bloom),
                (3, Index::Simple),
                (2, bucket),
                (1, Index::GlobalBloom { moves }),
                (1, Index::GlobalSimple { moves }),
                (5 * u32::from(has_metadata_table), Index::Record { moves }),
            ],
        ),
    };
    let (lock, storage) = weighted(
        rng,
        &[
            (5, (Lock::OperatingSystem, Storage::Disk)),
            (4, (Lock::Lease, Storage::ObjectStore)),
            (1, (Lock::Lease, Storage::Hdfs)),
        ],
    );
    let lease_ms = weighted(rng, &[(1, 4000), (1, 20_000)]);
    let patience_ms = weighted(rng, &[(1, 300), (3, 10 * lease_ms)]);
    let timing = Timing {
        max_skew_ms: weighted(rng, &[(1, 1), (1, 200)]),
        heartbeat_ms: weighted(rng, &[(1, 3000), (1, 10_000)]),
        lease_ms,
        patience_ms,
        is_watched: lock == Lock::Lease && patience_ms > lease_ms && chance(rng, 0.7),
    };
    let is_merge_on_read = is_non_blocking || chance(rng, 0.55);
    let mut options = options(rng, has_metadata_table, index);
    let mut set = |pairs: &[(&str, &str)]| options.extend(pairs.iter().map(|&(key, value)| (key.into(), value.into())));
    match index {
        Index::Bucket { .. } if is_merge_on_read && !is_non_blocking && rng.bool() => {
            // Every bucket is large enough to split, or else small enough to merge.
            let threshold = if chance(rng, 0.7) { "0.00000001" } else { "1000000" };
            set(&[
                (BUCKET_ENGINE, "CONSISTENT_HASHING"),
                ("hoodie.bucket.index.min.num.buckets", "1"),
                ("hoodie.bucket.index.max.num.buckets", "5"),
                ("hoodie.bucket.index.split.threshold", threshold),
                ("hoodie.bucket.index.merge.threshold", threshold),
            ]);
        }
        Index::Bloom | Index::Simple if keys != Keys::Keyless && chance(rng, 0.15) => {
            set(&[(KEY_GENERATOR, "GLOBAL_DELETE")]);
        }
        _ => {}
    }
    Setup {
        entropy: rng.u64(..1 << 48),
        table_type: if is_merge_on_read { TableType::MergeOnRead } else { TableType::CopyOnWrite },
        merge_mode: if keys == Keys::Keyless || rng.bool() { MergeMode::CommitTime } else { MergeMode::EventTime },
        options,
        hive_style: chance(rng, 0.2),
        parallelism: weighted(rng, &[(3, 1), (1, 2)]),
        newest_first: rng.bool(),
        page_size: chance(rng, 0.15).then(|| rng.u8(4..=16)),
        repeats_tasks: chance(rng, 0.15),
        audited: chance(rng, 0.125),
        actors: actors(rng, concurrency, timing),
        keys,
        index,
        concurrency,
        isolation,
        lock,
        storage,
        timing,
    }
}

fn actors(rng: &mut Rng, concurrency: Concurrency, timing: Timing) -> Vec<Actor> {
    let is_alone = concurrency == Concurrency::SingleWriter;
    let (writers, services) = if is_alone { (1, 0) } else { (rng.u8(2..=4), 2) };
    let roles = [(WRITER, writers), (SERVICE, services), (READER, rng.u8(1..=2))];
    let names = roles.into_iter().flat_map(|(role, count)| (1..=count).map(move |number| format!("{role}-{number}")));
    let skew_ms = if chance(rng, 0.1) { Timing::UNDECLARED_SKEW_MS } else { timing.max_skew_ms };
    names.map(|name| Actor { name, skew_ms: rng.u32(..skew_ms) }).collect()
}

fn options(rng: &mut Rng, has_metadata_table: bool, index: Index) -> BTreeMap<String, String> {
    let mut options = BTreeMap::new();
    let mut draw = |probability: f64, key: &str, values: &[&'static str]| {
        let value = chance(rng, probability).then(|| values[rng.usize(..values.len())]);
        options.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        value
    };
    if has_metadata_table {
        draw(1.0, "hoodie.metadata.enable", &["true"]);
        draw(1.0, "hoodie.metadata.compact.max.delta.commits", &["1", "2", "4"]);
        draw(0.3, "hoodie.metadata.index.bloom.filter.enable", &["true"]);
        if draw(0.6, "hoodie.metadata.index.column.stats.enable", &["false"]).is_some() {
            draw(1.0, "hoodie.metadata.index.partition.stats.enable", &["false"]);
        }
    }
    if matches!(index, Index::Record { .. }) {
        draw(1.0, "hoodie.metadata.record.index.enable", &["true"]);
        draw(1.0, "hoodie.metadata.record.index.min.filegroup.count", &["1", "2"]);
    }
    // Without small-file filling every insert opens a file group, and with tiny files so does every row.
    draw(0.5, "hoodie.parquet.small.file.limit", &["0"]);
    draw(0.15, "hoodie.parquet.max.file.size", &["1"]);
    draw(0.15, "hoodie.logfile.data.block.format", &["parquet"]);
    draw(0.1, "hoodie.logfile.data.block.max.size", &["1"]);
    draw(0.1, "drawstring.memory.budget.bytes", &["1"]);
    draw(0.3, "hoodie.bulkinsert.sort.mode", &["GLOBAL_SORT", "PARTITION_SORT"]);
    draw(0.1, "hoodie.table.version", &["9"]);
    draw(0.1, "hoodie.write.concurrency.early.conflict.detection.enable", &["true"]);
    if draw(0.1, "hoodie.table.cdc.enabled", &["true"]).is_some() {
        draw(0.7, "hoodie.table.cdc.supplemental.logging.mode", &["OP_KEY_ONLY", "DATA_BEFORE"]);
    }
    if draw(0.2, "drawstring.services", &["inline", "background"]).is_some() {
        draw(1.0, "hoodie.compact.inline.max.delta.commits", &["1", "2", "3"]);
        draw(0.2, "hoodie.log.compaction.inline", &["true"]);
        draw(0.3, "hoodie.clustering.inline", &["true"]);
        draw(1.0, "hoodie.clustering.inline.max.commits", &["2", "3"]);
    }
    draw(1.0, "hoodie.log.compaction.blocks.threshold", &["2"]);
    draw(0.2, "hoodie.compaction.target.io", &["0.000001"]);
    draw(0.3, "hoodie.clustering.updates.strategy", &["allow"]);
    if draw(0.3, "hoodie.clustering.plan.strategy.sort.columns", &["value", "value,ordering"]).is_some() {
        draw(0.5, "hoodie.layout.optimize.strategy", &["ZORDER", "HILBERT"]);
    }
    match draw(0.3, "hoodie.clean.policy", &["KEEP_LATEST_FILE_VERSIONS"]) {
        Some(_) => draw(1.0, "hoodie.clean.fileversions.retained", &["1", "2"]),
        None => draw(1.0, "hoodie.clean.commits.retained", &["1", "1", "2", "3"]),
    };
    let most = if draw(1.0, "hoodie.keep.min.commits", &["1", "1", "2"]) == Some("1") { "2" } else { "3" };
    draw(1.0, "hoodie.keep.max.commits", &[most]);
    draw(0.5, "hoodie.timeline.compaction.batch.size", &["2"]);
    draw(0.5, "drawstring.ingest.full.checkpoint.commits", &["2", "3"]);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_seeds_run_the_shipped_defaults() {
        let is_default = |setup: &Setup| {
            let is_threshold = |key: &str| THRESHOLDS.contains(&key) || key.contains(".commits");
            let others: Vec<_> = setup.options.iter().filter(|(key, _)| !is_threshold(key)).map(|(_, it)| it).collect();
            others == ["inline", "true"] && (setup.index, setup.concurrency) == (Index::Bloom, Concurrency::Optimistic)
        };
        let setups = (0..2000).map(|seed| setup(&mut Rng::with_seed(seed), Isolation::Strict));
        assert!(setups.filter(is_default).count() >= 1000);
    }
}
