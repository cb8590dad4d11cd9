//! The setup that a seed picks: the shipped defaults for half of them. Thresholds are tiny, so that every service has work within a few commits.

use drawstring_model::meaning::{Isolation, MergeMode, TableType};
use fastrand::Rng;

use super::dense::with_density;
use super::everyday::{with_remembered_deletes, with_shifting_columns, with_users_schema};
use super::hudi::with_hudi;
use super::options::{
    content, options, with_changelog, with_merge_rule, with_old_version, with_partial_upserts, with_partitioned_keys,
};
use crate::schedule::{
    Actor, BUCKET_ENGINE, Concurrency, FILLS_COLUMNS, Index, KEY_GENERATOR, Keys, Lock, Setup, Storage, Timing,
};

pub(super) const WRITER: &str = "writer";
pub(super) const SERVICE: &str = "service";
pub(super) const READER: &str = "reader";

const DEFAULTS_SHARE: f64 = 0.56;
/// The options that only say after how many rows or commits something happens.
const THRESHOLDS: &[&str] = &[
    "hoodie.parquet.small.file.limit",
    "hoodie.parquet.max.file.size",
    "hoodie.log.compaction.blocks.threshold",
    "hoodie.keep.min.commits",
    "hoodie.keep.max.commits",
    "hoodie.timeline.compaction.batch.size",
    "hoodie.parquet.block.size",
    "hoodie.logfile.data.block.max.size",
    "drawstring.memory.budget.bytes",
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
    let setup = if chance(rng, DEFAULTS_SHARE) {
        with_old_version(with_hudi(by_default(rng, isolation), 0.04), 0.04)
    } else {
        let drawn = with_merge_rule(with_partitioned_keys(with_hbase(with_density(with_options(rng, isolation)))));
        with_old_version(with_hudi(with_remembered_deletes(with_changelog(drawn)), 0.32), 0.2)
    };
    with_users_schema(with_shifting_columns(with_partial_upserts(setup)))
}

pub(super) fn has_defaults(setup: &Setup) -> bool {
    let is_threshold = |key: &str| THRESHOLDS.contains(&key) || key.contains(".commits") || key == FILLS_COLUMNS;
    let others = setup.options.iter().filter(|(key, _)| !is_threshold(key)).map(|(_, value)| value);
    others.eq(["inline", "true"])
        && !setup.has_hudi()
        && (setup.index, setup.concurrency) == (Index::Bloom, Concurrency::Optimistic)
}

/// A table as a user makes it who gives a type, a key, partitions and an ordering field, and no options.
fn by_default(rng: &mut Rng, isolation: Isolation) -> Setup {
    let keys = weighted(rng, &[(6, Keys::NonPartitioned), (8, Keys::Simple), (3, Keys::Complex), (1, Keys::Keyless)]);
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
    set("hoodie.clean.commits.retained", &["1", "1", "2", "3", "10", "10"]);
    Setup {
        table_type: weighted(rng, &[(1, TableType::CopyOnWrite), (1, TableType::MergeOnRead)]),
        merge_mode: if keys == Keys::Keyless { MergeMode::CommitTime } else { drawn.merge_mode },
        actors: actors(rng, Concurrency::Optimistic, drawn.timing),
        concurrency: Concurrency::Optimistic,
        index: Index::Bloom,
        hive_style: false,
        content: content(rng, keys, &options),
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
            (3, Keys::Complex),
            (1, Keys::Timestamp),
            (1, Keys::Custom),
            (u32::from(!is_non_blocking), Keys::Keyless),
        ],
    );
    let has_metadata_table = chance(rng, 0.4);
    let (bucket, moves) = (Index::Bucket { buckets: weighted(rng, &[(2, 1), (1, 2), (1, 3)]) }, chance(rng, 0.7));
    let index = match keys {
        _ if is_non_blocking => bucket,
        Keys::Keyless => Index::Simple,
        _ => weighted(
            rng,
            &[
                (4, Index::Bloom),
                (3, Index::Simple),
                (3, bucket),
                (2, Index::GlobalBloom { moves }),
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
    let is_merge_on_read = is_non_blocking || chance(rng, if index == bucket { 0.7 } else { 0.5 });
    let mut options = options(rng, has_metadata_table, index, keys, concurrency);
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
        merge_mode: if keys == Keys::Keyless || chance(rng, 0.35) {
            MergeMode::CommitTime
        } else {
            MergeMode::EventTime
        },
        content: content(rng, keys, &options),
        has_tiny_sizes: rng.bool(),
        reopens: chance(rng, 0.15),
        stores_nothing: false,
        acquires_by_deciding: chance(rng, 0.8),
        options,
        hive_style: chance(rng, 0.2),
        parallelism: weighted(rng, &[(3, 1), (1, 2)]),
        newest_first: rng.bool(),
        page_size: chance(rng, 0.25).then(|| rng.u8(4..=12)),
        repeats_tasks: chance(rng, 0.15),
        audited: chance(rng, 0.06),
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

/// Gives the HBase index to some of the tables whose other options allow a global one.
fn with_hbase(setup: Setup) -> Setup {
    let rng = &mut Rng::with_seed(setup.entropy.rotate_left(8));
    let may_be_global = setup.keys != Keys::Keyless && !setup.has_virtual_keys() && !setup.deletes_everywhere();
    let fits = may_be_global && matches!(setup.index, Index::Bloom | Index::Simple);
    let index = Index::HBase { moves: rng.bool(), is_split: chance(rng, 0.3) };
    if fits && chance(rng, 0.3) { Setup { index, ..setup } } else { setup }
}

fn actors(rng: &mut Rng, concurrency: Concurrency, timing: Timing) -> Vec<Actor> {
    let is_alone = concurrency == Concurrency::SingleWriter;
    let (writers, services) = if is_alone { (1, 0) } else { (rng.u8(2..=4), 2) };
    let roles = [(WRITER, writers), (SERVICE, services), (READER, rng.u8(1..=2))];
    let names = roles.into_iter().flat_map(|(role, count)| (1..=count).map(move |number| format!("{role}-{number}")));
    let skew_ms = if chance(rng, 0.1) { Timing::UNDECLARED_SKEW_MS } else { timing.max_skew_ms };
    names.map(|name| Actor { name, skew_ms: rng.u32(..skew_ms), is_hudi: false }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why some options are never drawn, and the starts of their names.
    const NOT_DRAWN: &[(&str, &[&str])] = &[
        (
            "The table's spec gives it",
            &[
                "hoodie.table.name",
                "hoodie.table.type",
                "hoodie.table.recordkey.",
                "hoodie.table.partition.fields",
                "hoodie.table.precombine.",
                "hoodie.table.ordering.",
                "hoodie.table.keygenerator.",
                "hoodie.table.timeline.",
            ],
        ),
        (
            "The simulated machine and lock stand in for it",
            &[
                "drawstring.threads",
                "hoodie.memory.spillable.",
                "hoodie.write.lock.storage.",
                "hoodie.write.lock.filesystem.",
                "hoodie.write.lock.zookeeper.",
                "hoodie.write.lock.dynamodb.",
                "hoodie.write.lock.hivemetastore.",
                "hoodie.write.lock.heartbeat_interval_ms",
                "drawstring.lock.",
            ],
        ),
        ("It reaches a catalog, which is not simulated", &["drawstring.sync."]),
        (
            "It is a label, or says again what a drawn one says",
            &["hoodie.database.name", "hoodie.datasource.write.operation", "hoodie.client.heartbeat.tolerable."],
        ),
        (
            "It changes only how a key is printed, which tests compare with Hudi",
            &["hoodie.datasource.write.keygenerator.consistent.", "hoodie.write.complex.keygen.", "drawstring.keys."],
        ),
    ];

    #[test]
    fn half_of_the_seeds_run_the_shipped_defaults() {
        let setups = (0..2000).map(|seed| setup(&mut Rng::with_seed(seed), Isolation::Strict));
        assert!(setups.filter(has_defaults).count() >= 1000);
    }

    #[test]
    fn every_option_is_drawn_or_has_a_reason_not_to_be() {
        let mut drawn = std::collections::BTreeSet::new();
        for seed in 0..10_000 {
            let setup = setup(&mut Rng::with_seed(seed), Isolation::Strict);
            drawn.extend(crate::client::settings(&setup).into_keys());
        }
        for name in drawstring::option_names() {
            let is_excused = NOT_DRAWN.iter().flat_map(|(_, starts)| *starts).any(|start| name.starts_with(start));
            let is_drawn = drawn.iter().any(|key| name.ends_with(key.as_str()));
            assert!(is_drawn != is_excused, "{name}: drawn is {is_drawn}, and listed as not drawn {is_excused}");
        }
    }
}
