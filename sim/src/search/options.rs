//! The options and the columns that a seed picks. Thresholds are tiny, so that every service has work within a few commits.

use std::collections::BTreeMap;

use drawstring_model::meaning::{MergeMode, TableType};
use fastrand::Rng;

use super::dense::is_dense;
use super::swarm::{chance, weighted};
use crate::rows::{DELETE_MARKER, Merging, PARTIAL_UPDATE_MODE, PAYLOAD, UNAVAILABLE_VALUE};
use crate::schedule::{
    CHANGELOG, Concurrency, Content, HudiZone, Index, KeyValues, Keys, OrderingValues, PARTITIONED_KEYS,
    PartitionValues, Setup, TIMELINE_ZONE, Type,
};

const DROPS_PARTITIONS: &str = "hoodie.datasource.write.drop.partition.columns";
const ESCAPES: &str = "hoodie.datasource.write.partitionpath.urlencode";
const SLASH_DATES: &str = "hoodie.datasource.write.slash.separated.date.partitioning";

struct Drawn<'a> {
    rng: &'a mut Rng,
    options: BTreeMap<String, String>,
}

pub(super) fn options(
    rng: &mut Rng,
    has_metadata_table: bool,
    index: Index,
    keys: Keys,
    concurrency: Concurrency,
) -> BTreeMap<String, String> {
    let mut drawn = Drawn { rng, options: BTreeMap::new() };
    if has_metadata_table {
        drawn.metadata_table(index);
    }
    drawn.table(index, keys, concurrency);
    drawn.writes(index, keys, concurrency);
    drawn.services(index);
    drawn.retention();
    drawn.options
}

impl Drawn<'_> {
    /// With some probability, sets an option to one of `values`.
    fn draw(&mut self, probability: f64, key: &str, values: &[&'static str]) -> Option<&'static str> {
        let value = chance(self.rng, probability).then(|| values[self.rng.usize(..values.len())]);
        self.options.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        value
    }

    fn metadata_table(&mut self, index: Index) {
        self.draw(1.0, "hoodie.metadata.enable", &["true"]);
        self.draw(1.0, "hoodie.metadata.compact.max.delta.commits", &["1", "2", "4"]);
        self.draw(0.3, "hoodie.metadata.index.bloom.filter.enable", &["true"]);
        self.draw(0.5, "hoodie.bloom.index.use.metadata", &["true"]);
        if self.draw(0.3, "hoodie.metadata.index.column.stats.enable", &["false"]).is_some() {
            self.draw(1.0, "hoodie.metadata.index.partition.stats.enable", &["false"]);
        }
        self.draw(0.15, "hoodie.metadata.index.column.stats.column.list", &["value,c0.f0,c0,added", "key,ordering"]);
        self.draw(0.15, "hoodie.metadata.index.column.stats.max.columns.to.index", &["2", "4"]);
        self.draw(0.2, "hoodie.metadata.index.column.stats.file.group.count", &["2", "3"]);
        let share = if matches!(index, Index::Record { .. }) { 1.0 } else { 0.55 };
        self.draw(share, "hoodie.metadata.record.index.enable", &["true"]);
        self.draw(1.0, "hoodie.metadata.record.index.min.filegroup.count", &["1", "2"]);
    }

    /// What is fixed when the table is created.
    fn table(&mut self, index: Index, keys: Keys, concurrency: Concurrency) {
        self.draw(0.25, "hoodie.table.version", &["9"]);
        self.draw(0.1, TIMELINE_ZONE, &HudiZone::ALL.map(|zone| zone.name));
        if self.draw(0.1, DELETE_MARKER[0], &["op"]).is_some() {
            self.draw(1.0, DELETE_MARKER[1], &["D"]);
        }
        if matches!(keys, Keys::Simple | Keys::Complex) {
            self.draw(0.2, DROPS_PARTITIONS, &["true"]);
            if self.draw(0.2, ESCAPES, &["true"]).is_none() && keys == Keys::Simple {
                self.draw(0.1, SLASH_DATES, &["true"]);
            }
        }
        let may_be_virtual = matches!(keys, Keys::Simple | Keys::NonPartitioned | Keys::Complex)
            && matches!(index, Index::Simple | Index::Bloom)
            && concurrency != Concurrency::NonBlocking;
        if self.draw(if may_be_virtual { 0.25 } else { 0.0 }, "hoodie.populate.meta.fields", &["false"]).is_none()
            && self.draw(0.5, "hoodie.table.cdc.enabled", &["true"]).is_some()
        {
            self.draw(0.5, "hoodie.table.cdc.supplemental.logging.mode", &["OP_KEY_ONLY", "DATA_BEFORE"]);
        }
    }

    fn writes(&mut self, index: Index, keys: Keys, concurrency: Concurrency) {
        // Without small-file filling every insert opens a file group, and with tiny files so does every row.
        self.draw(0.45, "hoodie.parquet.small.file.limit", &["0"]);
        self.draw(0.3, "hoodie.parquet.max.file.size", &["1", "4000", "6000"]);
        self.draw(0.1, "hoodie.copyonwrite.record.size.estimate", &["1", "60000000"]);
        self.draw(0.25, "hoodie.parquet.block.size", &["1"]);
        self.draw(0.1, "hoodie.parquet.compression.codec", &["zstd", "gzip", "none"]);
        self.draw(0.15, "hoodie.index.bloom.fpp", &["0.5"]);
        self.draw(0.15, "hoodie.logfile.data.block.format", &["parquet"]);
        self.draw(0.35, "hoodie.logfile.data.block.max.size", &["1", "60", "150", "400"]);
        self.draw(0.5, "drawstring.memory.budget.bytes", &["1", "1", "3000", "6000", "12000", "24000"]);
        self.draw(0.3, "drawstring.cache.disk.bytes", &["9000", "400000"]);
        self.draw(0.3, "hoodie.bulkinsert.sort.mode", &["GLOBAL_SORT", "PARTITION_SORT"]);
        self.draw(0.1, "hoodie.combine.before.insert", &["true"]);
        self.draw(0.1, "drawstring.schema.widen", &["true"]);
        self.draw(0.05, "hoodie.enable.data.skipping", &["false"]);
        self.draw(0.15, "hoodie.write.concurrency.early.conflict.detection.enable", &["true"]);
        self.draw(0.5, "drawstring.ingest.full.checkpoint.commits", &["2", "3"]);
        if concurrency == Concurrency::SingleWriter {
            self.draw(0.3, "hoodie.clean.failed.writes.policy", &["LAZY"]);
        }
        if matches!(index, Index::Bucket { .. }) {
            self.draw(if keys == Keys::Complex { 0.5 } else { 0.0 }, "hoodie.bucket.index.hash.field", &["parity"]);
            self.draw(0.15, "hoodie.bucket.index.partition.expressions", &["0,4;1,2"]);
        }
    }

    fn services(&mut self, index: Index) {
        if self.draw(0.3, "drawstring.services", &["inline", "inline", "background"]).is_some() {
            self.draw(0.05, "hoodie.table.services.enabled", &["false"]);
            self.draw(0.1, "hoodie.clean.automatic", &["false"]);
            self.draw(0.1, "hoodie.archive.automatic", &["false"]);
            self.draw(0.15, "hoodie.compact.inline", &["false"]);
            self.draw(0.15, "hoodie.compact.schedule.inline", &["true"]);
            self.draw(1.0, "hoodie.compact.inline.max.delta.commits", &["1", "2", "3", "5"]);
            let strategies = ["TIME_ELAPSED", "NUM_AND_TIME", "NUM_OR_TIME"];
            if self.draw(0.3, "hoodie.compact.inline.trigger.strategy", &strategies).is_some() {
                self.draw(1.0, "hoodie.compact.inline.max.delta.seconds", &["1", "600"]);
            }
            self.draw(0.3, "hoodie.log.compaction.inline", &["true"]);
            if !matches!(index, Index::Bucket { .. }) {
                self.draw(0.3, "hoodie.clustering.inline", &["true"]);
                self.draw(0.1, "hoodie.clustering.schedule.inline", &["true"]);
            }
            self.draw(1.0, "hoodie.clustering.inline.max.commits", &["2", "3"]);
        }
        self.draw(1.0, "hoodie.log.compaction.blocks.threshold", &["2"]);
        self.draw(0.2, "hoodie.compaction.target.io", &["0.000001"]);
        self.draw(0.3, "hoodie.clustering.updates.strategy", &["allow"]);
        self.draw(0.05, "hoodie.clustering.plan.strategy.small.file.limit", &["3500"]);
        self.draw(0.1, "hoodie.clustering.plan.strategy.target.file.max.bytes", &["3000"]);
        self.draw(0.25, "hoodie.clustering.plan.strategy.max.bytes.per.group", &["8000"]);
        self.draw(0.1, "hoodie.clustering.plan.strategy.max.num.groups", &["1"]);
        if self.draw(0.3, "hoodie.clustering.plan.strategy.sort.columns", &["value", "value,ordering"]).is_some() {
            self.draw(0.5, "hoodie.layout.optimize.strategy", &["ZORDER", "HILBERT"]);
        }
    }

    fn retention(&mut self) {
        let policies = ["KEEP_LATEST_FILE_VERSIONS", "KEEP_LATEST_FILE_VERSIONS", "KEEP_LATEST_BY_HOURS"];
        match self.draw(0.4, "hoodie.clean.policy", &policies) {
            Some("KEEP_LATEST_BY_HOURS") => self.draw(1.0, "hoodie.clean.hours.retained", &["1"]),
            Some(_) => self.draw(1.0, "hoodie.clean.fileversions.retained", &["1", "2"]),
            None => self.draw(1.0, "hoodie.clean.commits.retained", &["1", "1", "2", "3", "10"]),
        };
        let most = if self.draw(1.0, "hoodie.keep.min.commits", &["1", "1", "2"]) == Some("1") { "2" } else { "3" };
        self.draw(1.0, "hoodie.keep.max.commits", &[most, most, "4"]);
        self.draw(0.5, "hoodie.timeline.compaction.batch.size", &["2"]);
    }
}

/// Gives some of the tables with keys a payload class or a partial-update mode.
pub(super) fn with_merge_rule(mut setup: Setup) -> Setup {
    let mut drawn = Drawn { rng: &mut Rng::with_seed(setup.entropy), options: setup.options.clone() };
    if setup.keys == Keys::Keyless || !chance(drawn.rng, 0.28) {
        return setup;
    }
    let (may_blend, is_version_9) = (may_blend(&setup), setup.option("hoodie.table.version").is_some());
    let classes = [
        (1, "AWSDms"),
        (u32::from(!is_version_9), "FirstValue"),
        (2 * u32::from(may_blend), "PartialUpdate"),
        (u32::from(may_blend), "OverwriteNonDefaultsWithLatest"),
    ];
    if may_blend && chance(drawn.rng, 0.3) {
        drawn.draw(1.0, "hoodie.table.version", &["9"]);
        if drawn.draw(1.0, PARTIAL_UPDATE_MODE, &["IGNORE_DEFAULTS", "FILL_UNAVAILABLE"]) == Some("FILL_UNAVAILABLE") {
            drawn.draw(1.0, UNAVAILABLE_VALUE, &["unavailable"]);
        }
    } else {
        let class = weighted(drawn.rng, &classes);
        drawn.options.insert(PAYLOAD.to_owned(), format!("org.apache.hudi.common.model.{class}AvroPayload"));
        drawn.options.retain(|key, _| !DELETE_MARKER.contains(&key.as_str()));
    }
    setup.options = drawn.options;
    let merging = Merging::of(&setup);
    setup.merge_mode = if merging.mode.is_ordered() { MergeMode::EventTime } else { MergeMode::CommitTime };
    // In the model an ordering value is never a gap.
    if merging.blends() && setup.content.ordering == OrderingValues::Sparse {
        setup.content.ordering = OrderingValues::Plain;
    }
    setup
}

fn may_blend(setup: &Setup) -> bool {
    let moves = matches!(
        setup.index,
        Index::GlobalBloom { moves: true }
            | Index::GlobalSimple { moves: true }
            | Index::Record { moves: true }
            | Index::HBase { moves: true, .. }
    );
    // The judge finds the commit time of a virtual key by the row's value, which is the winner's alone.
    !moves && !setup.has_virtual_keys()
}

/// Gives partial upserts to some of the tables that merge by one of the two modes.
pub(super) fn with_partial_upserts(mut setup: Setup) -> Setup {
    let has_mode = setup.option(PAYLOAD).or(setup.option(PARTIAL_UPDATE_MODE)).is_none();
    let looks_up = setup.keys != Keys::Keyless && setup.concurrency != Concurrency::NonBlocking;
    let is_drawn =
        chance(&mut Rng::with_seed(setup.entropy.rotate_left(32)), if is_dense(&setup) { 0.4 } else { 0.22 });
    setup.content.has_omitted_column = has_mode && looks_up && may_blend(&setup) && is_drawn;
    setup
}

/// Makes a changelog of some of the merge-on-read tables.
pub(super) fn with_changelog(mut setup: Setup) -> Setup {
    if setup.table_type == TableType::MergeOnRead && chance(&mut Rng::with_seed(setup.entropy.rotate_left(16)), 0.2) {
        setup.options.insert(CHANGELOG.to_owned(), "true".to_owned());
    }
    setup
}

/// Partitions half of the record indexes of tables whose keys are unique by partition.
pub(super) fn with_partitioned_keys(mut setup: Setup) -> Setup {
    let is_local = matches!(setup.index, Index::Simple | Index::Bloom | Index::Bucket { .. });
    if is_local && setup.is_on("hoodie.metadata.record.index.enable") && setup.entropy % 2 == 1 {
        let options = [(PARTITIONED_KEYS, "true"), ("hoodie.table.version", "9")];
        setup.options.extend(options.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    setup
}

/// Gives version 6 to a `share` of the tables that it has room for.
pub(super) fn with_old_version(mut setup: Setup, share: f64) -> Setup {
    // In that version Hudi ranks two logged records by the ordering field under any payload class.
    let is_unordered_class = setup.merge_mode == MergeMode::CommitTime && setup.option(PAYLOAD).is_some();
    let has_own_merge = setup.table_type == TableType::MergeOnRead && is_unordered_class;
    let fits = setup.concurrency != Concurrency::NonBlocking && !has_own_merge;
    if fits && chance(&mut Rng::with_seed(!setup.entropy), share) {
        setup.options.entry("hoodie.table.version".to_owned()).or_insert_with(|| "6".to_owned());
    }
    setup
}

pub(super) fn content(rng: &mut Rng, keys: Keys, options: &BTreeMap<String, String>) -> Content {
    use {OrderingValues as O, PartitionValues as P};
    let is_escaped = options.contains_key(ESCAPES);
    let has_one_level = matches!(keys, Keys::Simple | Keys::Keyless);
    let partitions = [
        (4, P::Plain),
        (2, P::Awkward),
        (u32::from(!options.contains_key(DROPS_PARTITIONS)), P::Empty),
        (1, P::Numbers),
        (1, P::Dates),
        (u32::from(has_one_level), P::Nested),
        (8 * u32::from(is_escaped), P::Unsafe),
    ];
    let orderings = [O::Doubles, O::Floats, O::Decimals, O::Texts, O::Dates, O::Timestamps].map(|values| (1, values));
    // These have the values that a delete block takes for none.
    let orderings = [[(3, O::Sparse), (3, O::Ints)].as_slice(), &orderings].concat();
    Content {
        columns: (0..weighted(rng, &[(3, 0), (3, 1), (3, 2), (1, 4)])).map(|_| column_type(rng, 2)).collect(),
        keys: weighted(
            rng,
            &[
                (3, KeyValues::Plain),
                (if keys == Keys::Complex { 6 } else { 2 }, KeyValues::Awkward),
                (1, KeyValues::Numbers),
                (1, KeyValues::Dates),
                (1, KeyValues::Lengthy),
            ],
        ),
        partitions: if options.contains_key(SLASH_DATES) { P::Dates } else { weighted(rng, &partitions) },
        ordering: if chance(rng, 0.35) { O::Plain } else { weighted(rng, &orderings) },
        varies_form: chance(rng, 0.5),
        ..Content::default()
    }
}

fn column_type(rng: &mut Rng, depth: u8) -> Type {
    match rng.u8(..if depth == 0 { 12 } else { 17 }) {
        0 => Type::Boolean,
        1 | 2 => Type::Int,
        3 => Type::Long,
        4 => Type::Float,
        5 => Type::Double,
        6 => weighted(rng, &[(1, Type::Decimal(9, 2)), (1, Type::Decimal(18, 0)), (1, Type::Decimal(38, 10))]),
        7 | 8 => Type::Text,
        9 => Type::Binary,
        10 => Type::Date,
        11 => Type::Timestamp,
        12 => Type::List(column_type(rng, depth - 1).into()),
        13 => Type::Map(column_type(rng, depth - 1).into()),
        _ => Type::Struct((0..rng.u8(1..=2)).map(|_| column_type(rng, depth - 1)).collect()),
    }
}
