//! The Avro schemas of timeline payloads. Java resolves records and fields by these names.

use serde_json::{Value, json};

use crate::format::avro::{array, boolean, int, long, map, nullable, record, string};

type Field = (&'static str, Value);

fn version() -> Field {
    ("version", json!(["int", "null"]))
}

fn extra_metadata() -> Field {
    ("extraMetadata", nullable(map(string())))
}

fn metrics() -> Field {
    ("metrics", nullable(map("double".into())))
}

fn text(name: &'static str) -> Field {
    (name, nullable(string()))
}

fn texts(name: &'static str) -> Field {
    (name, nullable(array(string())))
}

fn counter(name: &'static str) -> Field {
    (name, nullable(long()))
}

fn sizes(name: &'static str) -> Field {
    (name, nullable(map(long())))
}

fn write_stat() -> Value {
    let runtime = record("HoodieRuntimeStats", ["totalScanTime", "totalCreateTime", "totalUpsertTime"].map(counter));
    let fields = [
        text("fileId"),
        text("path"),
        text("prevCommit"),
        counter("numWrites"),
        counter("numDeletes"),
        counter("numUpdateWrites"),
        counter("totalWriteBytes"),
        counter("totalWriteErrors"),
        text("partitionPath"),
        counter("totalLogRecords"),
        counter("totalLogFiles"),
        counter("totalUpdatedRecordsCompacted"),
        counter("numInserts"),
        counter("totalLogBlocks"),
        counter("totalCorruptLogBlock"),
        counter("totalRollbackBlocks"),
        counter("fileSizeInBytes"),
        ("logVersion", nullable(int())),
        counter("logOffset"),
        text("baseFile"),
        texts("logFiles"),
        sizes("cdcStats"),
        text("prevBaseFile"),
        counter("minEventTime"),
        counter("maxEventTime"),
        ("runtimeStats", nullable(runtime)),
        counter("totalLogFilesCompacted"),
        counter("totalLogReadTimeMs"),
        counter("totalLogSizeCompacted"),
        text("tempPath"),
        counter("numUpdates"),
    ];
    record("HoodieWriteStat", fields)
}

fn commit_fields(write_stat: Value) -> [Field; 5] {
    [
        ("partitionToWriteStats", nullable(map(array(write_stat)))),
        ("compacted", nullable(boolean())),
        extra_metadata(),
        version(),
        text("operationType"),
    ]
}

pub(super) fn commit_metadata() -> Value {
    record("HoodieCommitMetadata", commit_fields(write_stat()))
}

pub(super) fn replace_commit_metadata() -> Value {
    replace_commit_with(write_stat())
}

fn replace_commit_with(write_stat: Value) -> Value {
    let replaced = ("partitionToReplaceFileIds", nullable(map(array(string()))));
    record("HoodieReplaceCommitMetadata", commit_fields(write_stat).into_iter().chain([replaced]))
}

fn strategy(name: &str, class_field: &'static str) -> Field {
    let fields = [text(class_field), ("strategyParams", nullable(map(string()))), version()];
    ("strategy", nullable(record(name, fields)))
}

pub(super) fn compaction_plan() -> Value {
    let operation = [
        text("baseInstantTime"),
        texts("deltaFilePaths"),
        text("dataFilePath"),
        text("fileId"),
        text("partitionPath"),
        metrics(),
        text("bootstrapFilePath"),
    ];
    let plan = [
        ("operations", nullable(array(record("HoodieCompactionOperation", operation)))),
        extra_metadata(),
        version(),
        strategy("HoodieCompactionStrategy", "compactorClassName"),
        ("preserveHoodieMetadata", json!(["boolean", "null"])),
        texts("missingSchedulePartitions"),
    ];
    record("HoodieCompactionPlan", plan)
}

pub(super) fn requested_replace_metadata() -> Value {
    let slice = [
        text("dataFilePath"),
        texts("deltaFilePaths"),
        text("fileId"),
        text("partitionPath"),
        text("bootstrapFilePath"),
        version(),
    ];
    let group = [
        ("slices", nullable(array(record("HoodieSliceInfo", slice)))),
        metrics(),
        ("numOutputFileGroups", json!(["int", "null"])),
        extra_metadata(),
        version(),
    ];
    let plan = [
        ("inputGroups", nullable(array(record("HoodieClusteringGroup", group)))),
        strategy("HoodieClusteringStrategy", "strategyClassName"),
        extra_metadata(),
        version(),
        ("preserveHoodieMetadata", nullable(boolean())),
        texts("missingSchedulePartitions"),
    ];
    let plan = ("clusteringPlan", nullable(record("HoodieClusteringPlan", plan)));
    record("HoodieRequestedReplaceMetadata", [text("operationType"), plan, extra_metadata(), version()])
}

fn index_partitions() -> Field {
    let fields = [version(), text("metadataPartitionPath"), text("indexUptoInstant"), extra_metadata()];
    ("indexPartitionInfos", nullable(array(record("HoodieIndexPartitionInfo", fields))))
}

pub(super) fn index_plan() -> Value {
    record("HoodieIndexPlan", [version(), index_partitions()])
}

pub(super) fn index_commit_metadata() -> Value {
    record("HoodieIndexCommitMetadata", [version(), text("operationType"), index_partitions()])
}

fn instant_info() -> Value {
    record("HoodieInstantInfo", [("commitTime", string()), ("action", string())])
}

pub(super) fn rollback_plan() -> Value {
    let request = [
        ("partitionPath", string()),
        text("fileId"),
        text("latestBaseInstant"),
        ("filesToBeDeleted", array(string())),
        sizes("logBlocksToBeDeleted"),
    ];
    let requests = ("RollbackRequests", nullable(array(record("HoodieRollbackRequest", request))));
    record("HoodieRollbackPlan", [("instantToRollback", nullable(instant_info())), requests, version()])
}

pub(super) fn rollback_metadata() -> Value {
    let partition = [
        ("partitionPath", string()),
        ("successDeleteFiles", array(string())),
        ("failedDeleteFiles", array(string())),
        sizes("rollbackLogFiles"),
        sizes("logFilesFromFailedCommit"),
    ];
    let fields = [
        ("startRollbackTime", string()),
        ("timeTakenInMillis", long()),
        ("totalFilesDeleted", int()),
        ("commitsRollback", array(string())),
        ("partitionMetadata", map(record("HoodieRollbackPartitionMetadata", partition))),
        version(),
        ("instantsRollback", array(instant_info())),
    ];
    record("HoodieRollbackMetadata", fields)
}

pub(super) fn savepoint_metadata() -> Value {
    let partition = [("partitionPath", string()), ("savepointDataFile", array(string()))];
    let fields = [
        ("savepointedBy", string()),
        ("savepointedAt", long()),
        ("comments", string()),
        ("partitionMetadata", map(record("HoodieSavepointPartitionMetadata", partition))),
        version(),
    ];
    record("HoodieSavepointMetadata", fields)
}

pub(super) fn restore_plan() -> Value {
    let instants = ("instantsToRollback", array(instant_info()));
    record("HoodieRestorePlan", [instants, version(), text("savepointToRestoreTimestamp")])
}

pub(super) fn restore_metadata() -> Value {
    let fields = [
        ("startRestoreTime", string()),
        ("timeTakenInMillis", long()),
        ("instantsToRollback", array(string())),
        ("hoodieRestoreMetadata", map(array(nullable(rollback_metadata())))),
        version(),
        ("restoreInstantInfo", array("HoodieInstantInfo".into())),
    ];
    record("HoodieRestoreMetadata", fields)
}

pub(super) fn cleaner_plan() -> Value {
    let instant = record("HoodieActionInstant", ["timestamp", "action", "state"].map(|name| (name, string())));
    let file = record("HoodieCleanFileInfo", [text("filePath"), ("isBootstrapBaseFile", nullable(boolean()))]);
    let fields = [
        ("earliestInstantToRetain", nullable(instant)),
        ("lastCompletedCommitTimestamp", string()),
        ("policy", string()),
        ("filesToBeDeletedPerPartition", nullable(map(array(string())))),
        version(),
        ("filePathsToBeDeletedPerPartition", nullable(map(array(file)))),
        texts("partitionsToBeDeleted"),
        extra_metadata(),
    ];
    record("HoodieCleanerPlan", fields)
}

pub(super) fn clean_metadata() -> Value {
    let partition = [
        ("partitionPath", string()),
        ("policy", string()),
        ("deletePathPatterns", array(string())),
        ("successDeleteFiles", array(string())),
        ("failedDeleteFiles", array(string())),
        ("isPartitionDeleted", nullable(boolean())),
    ];
    let fields = [
        ("startCleanTime", string()),
        ("timeTakenInMillis", long()),
        ("totalFilesDeleted", int()),
        ("earliestCommitToRetain", string()),
        ("lastCompletedCommitTimestamp", string()),
        ("partitionMetadata", map(record("HoodieCleanPartitionMetadata", partition))),
        version(),
        ("bootstrapPartitionMetadata", nullable(map("HoodieCleanPartitionMetadata".into()))),
        extra_metadata(),
    ];
    record("HoodieCleanMetadata", fields)
}

/// With only the fields that we fill. Java takes the others for null.
pub(crate) fn archived_entry() -> Value {
    let fields = [
        ("hoodieCommitMetadata", nullable(commit_metadata())),
        ("hoodieCleanMetadata", nullable(clean_metadata())),
        ("hoodieRollbackMetadata", nullable(rollback_metadata())),
        text("commitTime"),
        text("actionType"),
        ("hoodieCompactionPlan", nullable(compaction_plan())),
        text("actionState"),
        ("hoodieReplaceCommitMetadata", nullable(replace_commit_with("HoodieWriteStat".into()))),
        text("stateTransitionTime"),
    ];
    record("HoodieArchivedMetaEntry", fields)
}
