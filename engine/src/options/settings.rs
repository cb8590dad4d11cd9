//! Every option that the engine implements, with its type and default. docs/options.md describes them.

use super::value::{Value, choices};
use super::{CatalogName, Options, Servers};
use crate::zone::Zone;
use crate::{Error, Result};

choices! {
    Isolation { Strict = "strict", Hudi = "hudi" }
    Concurrency {
        Optimistic = "OPTIMISTIC_CONCURRENCY_CONTROL",
        NonBlocking = "NON_BLOCKING_CONCURRENCY_CONTROL",
        SingleWriter = "SINGLE_WRITER",
    }
    FailedWrites { Lazy = "LAZY", Eager = "EAGER" }
    LockProvider {
        Default = "default" | "os-file",
        InProcess = "in-process" | "org.apache.hudi.client.transaction.lock.InProcessLockProvider",
        FileSystem = "file-system" | "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider",
        Lease = "storage" | "org.apache.hudi.client.transaction.lock.StorageBasedLockProvider",
        ZooKeeper = "zookeeper" | "org.apache.hudi.client.transaction.lock.ZookeeperBasedLockProvider",
        ZooKeeperByPath = "zookeeper-by-path"
            | "org.apache.hudi.client.transaction.lock.ZookeeperBasedImplicitBasePathLockProvider",
        DynamoDb = "dynamodb" | "org.apache.hudi.aws.transaction.lock.DynamoDBBasedLockProvider",
        DynamoDbByPath = "dynamodb-by-path"
            | "org.apache.hudi.aws.transaction.lock.DynamoDBBasedImplicitPartitionKeyLockProvider",
        HiveMetastore = "hive-metastore" | "org.apache.hudi.hive.transaction.lock.HiveMetastoreBasedLockProvider",
    }
    IndexType {
        Bloom = "BLOOM" | "RECORD_LEVEL_INDEX",
        Simple = "SIMPLE",
        GlobalBloom = "GLOBAL_BLOOM",
        GlobalSimple = "GLOBAL_SIMPLE" | "FLINK_STATE",
        Bucket = "BUCKET",
        Record = "RECORD_INDEX" | "GLOBAL_RECORD_LEVEL_INDEX",
        HBase = "HBASE",
    }
    BucketEngine { Simple = "SIMPLE", ConsistentHashing = "CONSISTENT_HASHING" }
    SingleField { Bare = "bare", Named = "named" }
    TimestampForm { Number = "number", Millis = "millis", Exact = "exact" }
    Codec { Snappy = "snappy", Zstd = "zstd", Gzip = "gzip", None = "none" | "uncompressed" }
    LogBlockFormat { Avro = "avro", Parquet = "parquet" }
    BulkSort {
        None = "NONE" | "PARTITION_PATH_REPARTITION" | "PARTITION_PATH_REPARTITION_AND_SORT",
        Global = "GLOBAL_SORT",
        Partition = "PARTITION_SORT",
    }
    ServiceMode { Inline = "inline", Background = "background", Off = "off" }
    CompactionTrigger {
        Commits = "NUM_COMMITS",
        Time = "TIME_ELAPSED",
        CommitsAndTime = "NUM_AND_TIME",
        CommitsOrTime = "NUM_OR_TIME",
    }
    ClusterLayout { Linear = "LINEAR", ZOrder = "ZORDER" | "z-order", Hilbert = "HILBERT" }
    ClusterUpdates {
        Reject = "reject" | "org.apache.hudi.client.clustering.update.strategy.SparkRejectUpdateStrategy",
        Allow = "allow" | "org.apache.hudi.client.clustering.update.strategy.SparkAllowUpdateStrategy",
    }
    CleanPolicy {
        Commits = "KEEP_LATEST_COMMITS",
        FileVersions = "KEEP_LATEST_FILE_VERSIONS",
        Hours = "KEEP_LATEST_BY_HOURS",
    }
}

pub(crate) struct Declared {
    pub key: &'static str,
    pub aliases: &'static [&'static str],
    /// Empty if the option has no fixed default.
    pub default: &'static str,
}

macro_rules! settings {
    ($($field:ident: $type:ty = $key:literal $(| $alias:literal)*, $default:literal;)*) => {
        #[derive(Clone, Debug)]
        #[cfg_attr(not(all(feature = "zookeeper", feature = "dynamodb", feature = "hive", feature = "glue")), allow(dead_code))]
        pub(crate) struct Settings {
            $(pub $field: $type,)*
        }

        pub(crate) const DECLARED: &[Declared] =
            &[$(Declared { key: $key, aliases: &[$($alias),*], default: $default },)*];

        impl Settings {
            fn read<'a>(find: impl Fn(&str) -> Option<&'a str>) -> Result<Self> {
                Ok(Self {
                    $($field: {
                        let text = find($key).unwrap_or($default).trim();
                        Value::parse(text).map_err(|expected| wrong_value($key, text, &expected))?
                    },)*
                })
            }
        }
    };
}

settings! {
    memory_budget: usize = "drawstring.memory.budget.bytes", "268435456";
    threads: Option<usize> = "drawstring.threads", "";
    spill_folder: Option<String> = "hoodie.memory.spillable.map.path", "";
    disk_cache_bytes: usize = "drawstring.cache.disk.bytes", "0";
    data_skipping: bool = "hoodie.enable.data.skipping", "true";

    timeline_zone: Option<Zone> = "drawstring.timeline.zone", "";
    operation: Option<String> = "hoodie.datasource.write.operation", "";

    isolation: Isolation = "drawstring.isolation", "strict";
    concurrency: Concurrency = "hoodie.write.concurrency.mode", "OPTIMISTIC_CONCURRENCY_CONTROL";
    failed_writes: Option<FailedWrites> = "hoodie.clean.failed.writes.policy" | "hoodie.cleaner.policy.failed.writes", "";
    conflict_retries: u32 = "hoodie.write.num.retries.on.conflict.failures", "20";
    early_conflict_detection: bool = "hoodie.write.concurrency.early.conflict.detection.enable", "false";
    heartbeat_interval_ms: u64 = "hoodie.client.heartbeat.interval_in_ms", "60000";
    heartbeat_misses: u64 = "hoodie.client.heartbeat.tolerable.misses", "2";
    clock_skew_ms: Option<u64> = "hoodie.time.generator.max_expected_clock_skew_ms", "";

    lock_provider: LockProvider = "hoodie.write.lock.provider", "default";
    lock_wait_ms: u64 = "hoodie.write.lock.wait_time_ms", "600000";
    lease_validity_secs: u64 = "hoodie.write.lock.storage.validity.timeout.secs", "300";
    lease_renewal_secs: u64 =
        "hoodie.write.lock.storage.heartbeat.poll.secs" | "hoodie.write.lock.storage.renew.interval.secs", "30";
    lock_folder: Option<String> = "hoodie.write.lock.filesystem.path", "";
    lock_expiry_minutes: u32 = "hoodie.write.lock.filesystem.expire", "0";
    zookeeper_url: Option<String> = "hoodie.write.lock.zookeeper.url", "";
    zookeeper_port: u32 = "hoodie.write.lock.zookeeper.port", "2181";
    zookeeper_base_path: Option<String> = "hoodie.write.lock.zookeeper.base_path", "";
    zookeeper_lock_key: Option<String> = "hoodie.write.lock.zookeeper.lock_key", "";
    zookeeper_session_ms: u32 = "hoodie.write.lock.zookeeper.session_timeout_ms", "60000";
    zookeeper_connection_ms: u32 = "hoodie.write.lock.zookeeper.connection_timeout_ms", "15000";
    dynamodb_table: String = "hoodie.write.lock.dynamodb.table", "hudi_locks";
    dynamodb_key: Option<String> = "hoodie.write.lock.dynamodb.partition_key", "";
    dynamodb_region: Option<String> = "hoodie.write.lock.dynamodb.region", "";
    dynamodb_endpoint: Option<String> = "hoodie.write.lock.dynamodb.endpoint_url", "";
    dynamodb_lease_ms: u32 = "drawstring.lock.dynamodb.lease.ms", "60000";
    metastore_uris: Servers = "hoodie.write.lock.hivemetastore.uris", "";
    metastore_database: Option<String> = "hoodie.write.lock.hivemetastore.database", "";
    metastore_table: Option<String> = "hoodie.write.lock.hivemetastore.table", "";
    lock_heartbeat_ms: u64 = "hoodie.write.lock.heartbeat_interval_ms", "60000";

    sync_to: Vec<CatalogName> = "drawstring.sync.to", "";
    sync_timeout_ms: u64 = "drawstring.sync.timeout.ms", "20000";
    glue_region: Option<String> = "drawstring.sync.glue.region", "";

    index_type: IndexType = "hoodie.index.type", "BLOOM";
    bucket_engine: BucketEngine = "hoodie.index.bucket.engine", "SIMPLE";
    bucket_count: u32 = "hoodie.bucket.index.num.buckets", "256";
    bucket_count_min: Option<u32> = "hoodie.bucket.index.min.num.buckets", "";
    bucket_count_max: Option<u32> = "hoodie.bucket.index.max.num.buckets", "";
    bucket_split_threshold: f64 = "hoodie.bucket.index.split.threshold", "2.0";
    bucket_merge_threshold: f64 = "hoodie.bucket.index.merge.threshold", "0.2";
    bucket_patterns: Option<String> = "hoodie.bucket.index.partition.expressions", "";
    bucket_hash_fields: Vec<String> = "hoodie.bucket.index.hash.field", "";
    bloom_index_moves_records: bool = "hoodie.bloom.index.update.partition.path", "true";
    simple_index_moves_records: bool = "hoodie.simple.index.update.partition.path", "true";
    record_index_moves_records: bool = "hoodie.record.index.update.partition.path", "false";
    hbase_index_moves_records: bool = "hoodie.hbase.index.update.partition.path", "false";
    hbase_table: Option<String> = "hoodie.index.hbase.table", "";
    hbase_url: Option<String> = "drawstring.index.hbase.url", "";
    bloom_false_positives: f64 = "hoodie.index.bloom.fpp", "0.000000001";

    max_file_size: u64 = "hoodie.parquet.max.file.size", "125829120";
    small_file_limit: u64 = "hoodie.parquet.small.file.limit", "104857600";
    row_group_size: u64 = "hoodie.parquet.block.size", "125829120";
    record_size_estimate: Option<u64> = "hoodie.copyonwrite.record.size.estimate", "";
    codec: Codec = "hoodie.parquet.compression.codec", "snappy";
    log_block_format: LogBlockFormat = "hoodie.logfile.data.block.format", "avro";
    log_block_size: u64 = "hoodie.logfile.data.block.max.size", "268435456";
    combine_before_insert: bool = "hoodie.combine.before.insert", "false";
    deletes_hours: u32 = "drawstring.deletes.retained.hours", "0";
    widen_columns: bool = "drawstring.schema.widen", "false";
    is_changelog: bool = "hoodie.allow.operation.metadata.field", "false";
    fill_missing_columns: bool = "hoodie.write.set.null.for.missing.columns", "false";
    bulk_sort: BulkSort = "hoodie.bulkinsert.sort.mode", "NONE";
    // Checked here, and read by the key generators together with the table's own properties.
    _logical_timestamp_keys: bool = "hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled", "false";
    _complex_key_bare: Option<bool> = "hoodie.write.complex.keygen.new.encoding", "";
    key_single_field: Option<SingleField> = "drawstring.keys.single.field", "";
    key_timestamps: Option<TimestampForm> = "drawstring.keys.timestamps", "";
    key_zone: Option<Zone> = "drawstring.keys.zone", "";

    ingest_checkpoint_commits: usize = "drawstring.ingest.full.checkpoint.commits", "100";

    metadata_enable: bool = "hoodie.metadata.enable", "true";
    metadata_compact_after_commits: usize = "hoodie.metadata.compact.max.delta.commits", "10";
    column_stats_index: bool = "hoodie.metadata.index.column.stats.enable", "true";
    stats_columns: Vec<String> = "hoodie.metadata.index.column.stats.column.list", "";
    stats_max_columns: usize = "hoodie.metadata.index.column.stats.max.columns.to.index", "32";
    column_stats_groups: usize = "hoodie.metadata.index.column.stats.file.group.count", "1";
    partition_stats_index: bool = "hoodie.metadata.index.partition.stats.enable", "true";
    bloom_filter_index: bool = "hoodie.metadata.index.bloom.filter.enable", "false";
    bloom_index_uses_metadata: bool = "hoodie.bloom.index.use.metadata", "false";
    record_index: bool = "hoodie.metadata.record.index.enable" | "hoodie.metadata.global.record.level.index.enable", "false";
    partitioned_record_index: bool = "hoodie.metadata.record.level.index.enable", "false";
    record_index_groups: usize = "hoodie.metadata.record.index.min.filegroup.count", "4";

    services: ServiceMode = "drawstring.services", "inline";
    services_enabled: bool = "hoodie.table.services.enabled", "true";
    compact_inline: bool = "hoodie.compact.inline", "true";
    compact_schedule_inline: bool = "hoodie.compact.schedule.inline", "false";
    compact_trigger: CompactionTrigger = "hoodie.compact.inline.trigger.strategy", "NUM_COMMITS";
    compact_after_commits: usize = "hoodie.compact.inline.max.delta.commits", "5";
    compact_after_seconds: u64 = "hoodie.compact.inline.max.delta.seconds", "3600";
    compact_target_io_mb: f64 = "hoodie.compaction.target.io", "512000";
    log_compact_inline: bool = "hoodie.log.compaction.inline", "false";
    log_compact_threshold: usize = "hoodie.log.compaction.blocks.threshold", "5";
    cluster_inline: bool = "hoodie.clustering.inline", "false";
    cluster_schedule_inline: bool = "hoodie.clustering.schedule.inline", "false";
    cluster_after_commits: usize = "hoodie.clustering.inline.max.commits" | "hoodie.clustering.async.max.commits", "4";
    cluster_small_file_limit: u64 = "hoodie.clustering.plan.strategy.small.file.limit", "314572800";
    cluster_target_file_size: u64 = "hoodie.clustering.plan.strategy.target.file.max.bytes", "1073741824";
    cluster_group_size: u64 = "hoodie.clustering.plan.strategy.max.bytes.per.group", "2147483648";
    cluster_max_groups: usize = "hoodie.clustering.plan.strategy.max.num.groups", "30";
    cluster_sort_columns: Vec<String> = "hoodie.clustering.plan.strategy.sort.columns", "";
    cluster_layout: ClusterLayout = "hoodie.layout.optimize.strategy", "LINEAR";
    cluster_updates: ClusterUpdates = "hoodie.clustering.updates.strategy", "reject";
    clean_automatic: bool = "hoodie.clean.automatic", "true";
    clean_policy: CleanPolicy = "hoodie.clean.policy" | "hoodie.cleaner.policy", "KEEP_LATEST_COMMITS";
    clean_commits: usize = "hoodie.clean.commits.retained" | "hoodie.cleaner.commits.retained", "10";
    clean_versions: usize = "hoodie.clean.fileversions.retained" | "hoodie.cleaner.fileversions.retained", "3";
    clean_hours: u32 = "hoodie.clean.hours.retained" | "hoodie.cleaner.hours.retained", "24";
    archive_automatic: bool = "hoodie.archive.automatic", "true";
    keep_min_commits: usize = "hoodie.keep.min.commits", "20";
    keep_max_commits: usize = "hoodie.keep.max.commits", "30";
    history_merge_size: usize = "hoodie.timeline.compaction.batch.size", "10";
}

fn wrong_value(key: &str, text: &str, expected: &str) -> Error {
    // A URL may hold a secret.
    let given = if text.contains("://") { String::new() } else { format!(", not {text:?}") };
    Error::invalid(format!("option {key} must be {expected}{given}"))
}

impl Options {
    /// `drawstring.memory.budget.bytes`, as it is given or by default.
    pub fn memory_budget(&self) -> Result<usize> {
        Ok(Settings::read(|key| self.get(key).filter(|_| key == MEMORY_BUDGET))?.memory_budget)
    }
}

const MEMORY_BUDGET: &str = "drawstring.memory.budget.bytes";
pub(crate) const SORT_COLUMNS: &str = "hoodie.clustering.plan.strategy.sort.columns";

impl Settings {
    /// Checks each value alone, since the table may store others that go with it. `options` have their canonical names.
    pub(crate) fn parse(options: &Options) -> Result<Self> {
        Self::read(|key| options.get(key))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let positive = [
            ("hoodie.client.heartbeat.interval_in_ms", self.heartbeat_interval_ms),
            ("hoodie.write.lock.storage.heartbeat.poll.secs", self.lease_renewal_secs),
            ("hoodie.write.lock.zookeeper.session_timeout_ms", self.zookeeper_session_ms.into()),
            ("drawstring.lock.dynamodb.lease.ms", self.dynamodb_lease_ms.into()),
            ("hoodie.write.lock.heartbeat_interval_ms", self.lock_heartbeat_ms),
            ("drawstring.sync.timeout.ms", self.sync_timeout_ms),
            ("hoodie.bucket.index.num.buckets", self.bucket_count.into()),
            ("hoodie.parquet.max.file.size", self.max_file_size),
            ("hoodie.parquet.block.size", self.row_group_size),
            ("hoodie.copyonwrite.record.size.estimate", self.record_size_estimate.unwrap_or(1)),
            ("hoodie.clustering.plan.strategy.target.file.max.bytes", self.cluster_target_file_size),
            ("hoodie.clean.commits.retained", self.clean_commits as u64),
            ("hoodie.clean.fileversions.retained", self.clean_versions as u64),
            ("hoodie.keep.min.commits", self.keep_min_commits as u64),
        ];
        if let Some((key, _)) = positive.iter().find(|(_, value)| *value == 0) {
            return Err(wrong_value(key, "0", "at least 1"));
        }
        let requirements = [
            (self.heartbeat_misses >= 2, "hoodie.client.heartbeat.tolerable.misses must be at least 2"),
            (self.history_merge_size >= 2, "hoodie.timeline.compaction.batch.size must be at least 2"),
            (
                self.bloom_false_positives > 0.0 && self.bloom_false_positives < 1.0,
                "hoodie.index.bloom.fpp must be between 0 and 1",
            ),
            (
                self.keep_max_commits > self.keep_min_commits,
                "hoodie.keep.max.commits must be above hoodie.keep.min.commits",
            ),
            (
                self.lease_validity_secs > self.lease_renewal_secs,
                "hoodie.write.lock.storage.validity.timeout.secs must be above the renewal interval",
            ),
        ];
        requirements.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, message)| Err(Error::invalid(message)))
    }

    pub(crate) fn has_default_retention(&self) -> bool {
        self.clean_policy == CleanPolicy::Commits && self.clean_commits == 10
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.isolation == Isolation::Strict
    }

    /// Whether a starting write rolls back every pending one, as the only writer may.
    pub(crate) fn rolls_back_eagerly(&self) -> bool {
        self.concurrency == Concurrency::SingleWriter && self.failed_writes != Some(FailedWrites::Lazy)
    }

    pub(crate) fn heartbeat_timeout_ms(&self) -> i64 {
        self.heartbeat_interval_ms.saturating_mul(self.heartbeat_misses).min(i64::MAX as u64 / 2) as i64
    }
}

impl IndexType {
    /// Whether a key is unique in the whole table, and not only in its partition.
    pub(crate) fn is_global(self) -> bool {
        matches!(self, Self::GlobalBloom | Self::GlobalSimple | Self::Record | Self::HBase)
    }
}
