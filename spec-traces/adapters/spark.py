"""Conformance adapter for Apache Hudi on a local Spark. Its argument is a hudi-spark3.5-bundle jar.

For `drawstring gate`, a second argument is a folder with the jars of S3A and of the lock's client.
Reads and single writes go through DataFrames. Transactions and services go through SparkRDDWriteClient.
"""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import selection
import spark_session
from py4j.protocol import Py4JJavaError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.functions import col, from_json, lit, unhex

Message = dict[str, Any]

CAPABILITIES = """
    copy_on_write merge_on_read snapshot as_of read_optimized incremental upsert insert bulk_insert delete
    insert_overwrite insert_overwrite_table delete_partition transactions compaction log_compaction clustering
    clean archive restore non_blocking global_index metadata_table version_6 decimal renamed_column
    partial_updates change_capture select filter version_9 nested widened_column merge_rules virtual_keys
    dropped_partition_columns
"""
COLUMNS = ("part", "key", "ord", "val")
CONFLICTS = ("HoodieWriteConflictException", "HoodieClusteringUpdateException", "heartbeat by concurrent writer")
COMPARISONS = {"=": "__eq__", "!=": "__ne__", "<": "__lt__", "<=": "__le__", ">": "__gt__", ">=": "__ge__"}
PAYLOADS = {"event_time": "DefaultHoodieRecordPayload", "commit_time": "OverwriteWithLatestAvroPayload"}


def s3_settings(bundle: Path, jars: Path) -> dict[str, str]:
    """S3A at the gate. It repeats a failed request once, and waits long for one that is held."""
    s3a = {
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
        "endpoint.region": os.environ["AWS_REGION"],
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": os.environ["AWS_ACCESS_KEY_ID"],
        "secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "path.style.access": "true",
        "directory.marker.retention": "keep",
        "fast.upload.buffer": "array",
        "attempts.maximum": "1",
        "retry.limit": "1",
        "retry.interval": "10ms",
        "connection.timeout": "600000",
        # Hudi leaves some streams open, and each keeps its connection for as long as the process lives.
        "connection.maximum": "8000",
    }
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
        "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "spark.driver.extraClassPath": os.pathsep.join(
            str(jar.resolve()) for jar in [bundle, *sorted(jars.glob("*.jar"))]
        ),
    }


def start_spark(bundle: Path, scratch: str, s3_jars: Path | None) -> SparkSession:
    settings = {
        "spark.driver.extraJavaOptions": spark_session.QUICK_START,
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
    }
    spark = spark_session.start(bundle, Path(scratch), 1, settings | (s3_settings(bundle, s3_jars) if s3_jars else {}))
    spark.sparkContext.setLogLevel(os.environ.get("SPARK_LOG_LEVEL", "OFF"))
    return spark


def write_options(created: Message) -> dict[str, str]:
    table = created["table"]
    options = {
        "table.name": "trace",
        "table.type": table["type"].upper(),
        "datasource.write.table.type": table["type"].upper(),
        "datasource.write.recordkey.field": "key",
        "datasource.write.partitionpath.field": "part",
        "datasource.write.precombine.field": "ord",
        "datasource.write.payload.class": f"org.apache.hudi.common.model.{PAYLOADS[table['merge_mode']]}",
        "write.record.merge.mode": f"{table['merge_mode'].upper()}_ORDERING",
        "write.concurrency.mode": "OPTIMISTIC_CONCURRENCY_CONTROL",
        "write.lock.provider": "org.apache.hudi.client.transaction.lock.InProcessLockProvider",
        "clean.failed.writes.policy": "LAZY",
        "metadata.enable": str(table["metadata_table"]).lower(),
        "embed.timeline.server": "false",
        "parquet.small.file.limit": "0",
        "index.bloom.num_entries": "100",
        "clean.automatic": "false",
        "clean.commits.retained": "1",
        "archive.automatic": "false",
        "keep.min.commits": "2",
        "keep.max.commits": "3",
        "commits.archival.batch": "1",
        "log.compaction.blocks.threshold": "2",
        "compact.inline": "false",
        "datasource.compaction.async.enable": "false",
        "compact.inline.max.delta.commits": "1",
        "clustering.async.max.commits": "1",
    }
    if table["control"] == "non_blocking":
        options["write.concurrency.mode"] = "NON_BLOCKING_CONCURRENCY_CONTROL"
        options |= {"index.type": "BUCKET", "bucket.index.num.buckets": "1", "bucket.index.hash.field": "key"}
    elif table["key_scope"] != "partition":
        options["index.type"] = "GLOBAL_SIMPLE"
        options["simple.index.update.partition.path"] = str(table["key_scope"] == "global_moving").lower()
    return {f"hoodie.{key}": value for key, value in options.items()} | dict(created.get("options", {}))


def record(row: list[Any]) -> Message:
    """A delete needs an ordering value to pass Hudi's input checks, though it does not use it."""
    return {"part": row[0], "key": row[1], "ord": row[2] or 0, "val": row[3], "_hoodie_is_deleted": row[3] is None}


def predicate(frame: DataFrame, path: str, comparison: str, *operands: Any) -> Column:
    column, kind = col(path), frame.select(path).schema[0].dataType
    values = [unhex(lit(it)) if kind.typeName() == "binary" else lit(it).cast(kind) for it in operands]
    if comparison in COMPARISONS:
        return cast(Column, getattr(column, COMPARISONS[comparison])(*values))
    return (
        column.isin(values)
        if comparison == "in"
        else column.isNull()
        if comparison == "is null"
        else column.isNotNull()
    )


class Adapter:
    """Has one method for each request, named after it."""

    def __init__(self, bundle: Path, scratch: str, s3_jars: Path | None) -> None:
        self.release = bundle.stem.rsplit("-", 1)[1]
        self.scratch = Path(scratch)
        self.spark = start_spark(bundle, scratch, s3_jars)
        self.is_shared = s3_jars is not None
        self.jvm: Any = self.spark._jvm
        self.context: Any = self.spark._jsc
        self.hudi = self.jvm.org.apache.hudi
        self.created: Message = {}
        self.clients: list[Any] = []
        self.transactions: dict[str, Message] = {}
        self.plan: str | None = None
        self.finishing: Callable[[], object] | None = None
        self.nothing = self.hudi.common.util.Option.empty()
        self.is_1_0 = self.release.startswith("1.0.")
        # This class knows its schema by identity. If an equal one is cached first, no commit of the process succeeds.
        self.jvm.java.lang.Class.forName("org.apache.hudi.metadata.HoodieMetadataPayload")

    def hello(self, request: Message) -> Message:
        capabilities = [name for name in CAPABILITIES.split() if not (self.is_1_0 and name == "version_9")]
        return {"name": f"Apache Hudi {self.release} on Spark", "capabilities": capabilities}

    def load(self, request: Message) -> DataFrame:
        query, prefix = request["query"], "hoodie.datasource."
        kind = "incremental" if "since" in query else "read_optimized" if "read_optimized" in query else "snapshot"
        options = {
            f"{prefix}query.type": kind,
            f"{prefix}read.begin.instanttime": query.get("since"),
            f"{prefix}read.end.instanttime": query.get("until"),
            f"{prefix}query.incremental.format": "cdc" if "changes" in query else None,
            "as.of.instant": query.get("as_of"),
            "hoodie.schema.on.read.enable": "true" if any(Path(request["path"]).glob(".hoodie/.schema/*")) else None,
        }
        reader = self.spark.read.format("hudi").options(**{key: value for key, value in options.items() if value})
        return reader.load(request["path"])

    def select(self, request: Message) -> Message:
        frame = self.load(request)
        if image := request["query"].get("changes"):
            schema = self.load(request | {"query": {}}).schema
            frame = frame.where(f"{image} != 'null'").select(from_json(image, schema).alias("row")).select("row.*")
        for condition in request.get("filter", []):
            frame = frame.where(predicate(frame, *condition))
        frame = frame.select(*(f"`{name}`" for name in selection.chosen(request, frame.columns)))
        return {"rows": selection.rows_of(frame._collect_as_arrow())}

    def read(self, request: Message) -> Message:
        frame = self.load(request)
        if image := request["query"].get("changes"):
            rows = [json.loads(change[image]) for change in frame.collect() if change[image]]
        else:
            rows = [row.asDict() for row in frame.select(*COLUMNS).collect()]
        return {"rows": [[row[name] for name in COLUMNS] for row in rows]}

    def create(self, request: Message) -> None:
        """The table itself appears with the first write."""
        self.close_clients()
        self.created, self.transactions, self.plan = request, {}, None

    open = create

    def close_clients(self) -> None:
        while self.clients:
            with contextlib.suppress(Py4JJavaError):
                self.clients.pop().close()

    def write(self, request: Message) -> None:
        if "txn" in request:
            return self.write_in(self.transactions[request["txn"]], request)
        table, rows = self.created["table"], request["rows"]
        options = write_options(self.created) | {"hoodie.datasource.write.operation": request["operation"]}
        if request["operation"] == "delete_partition":
            options["hoodie.datasource.write.partitions.to.delete"] = ",".join(row[0] for row in rows)
        source = self.scratch / "input.json"
        source.write_text("\n".join(json.dumps(record(row)) for row in rows))
        schema = f"part string, key string, ord {table['ordering_type']}, val long, _hoodie_is_deleted boolean"
        frame = self.spark.read.schema(schema).json(str(source))
        frame.write.format("hudi").options(**options).mode("append").save(request["path"])

    def client(self, auto_commit: bool = True, extra: dict[str, str] | None = None) -> Any:
        options = write_options(self.created) | {"hoodie.auto.commit": str(auto_commit).lower()} | (extra or {})
        options["hoodie.compaction.payload.class"] = options["hoodie.datasource.write.payload.class"]
        options["hoodie.payload.ordering.field"] = "ord"
        builder = self.hudi.config.HoodieWriteConfig.newBuilder().withPath(self.created["path"])
        config = builder.withSchema(self.created["schema"]).withProps(options).build()
        engine = self.hudi.client.common.HoodieSparkEngineContext(self.context)
        self.clients.append(self.hudi.client.SparkRDDWriteClient(engine, config))
        return self.clients[-1]

    def meta_client(self) -> Any:
        storage = self.hudi.hadoop.fs.HadoopFSUtils.getStorageConf(self.context.hadoopConfiguration())
        builder = self.hudi.common.table.HoodieTableMetaClient.builder()
        return builder.setConf(storage).setBasePath(self.created["path"]).build()

    def choose_time(self, request: Message) -> None:
        """In 1.0 `startCommit` is `createNewInstantTime` and then `startCommitWithTime`. Later it cannot be split."""
        if self.is_1_0:
            self.transactions[request["txn"]] = {"time": self.client().createNewInstantTime()}

    def begin(self, request: Message) -> None:
        action = "commit" if self.created["table"]["type"] == "copy_on_write" else "deltacommit"
        action = "replacecommit" if request["operation"] == "insert_overwrite" else action
        client = self.client(auto_commit=False)
        if time := self.transactions.get(request["txn"], {}).get("time"):
            client.startCommitWithTime(time, action)
        else:
            time = client.startCommit(action, self.meta_client())
        self.transactions[request["txn"]] = {"client": client, "action": action, "time": time, "replaced": {}}

    def hoodie_record(self, row: list[Any]) -> Any:
        avro, model = self.jvm.org.apache.avro, self.hudi.common.model
        schema = avro.Schema.Parser().parse(self.created["schema"])
        types = {field["name"]: field["type"][1] for field in json.loads(self.created["schema"])["fields"]}
        tagged = {name: None if value is None else {types[name]: value} for name, value in record(row).items()}
        decoder = avro.io.DecoderFactory.get().jsonDecoder(schema, json.dumps(tagged))
        datum = avro.generic.GenericDatumReader(schema).read(None, decoder)
        payload = getattr(model, PAYLOADS[self.created["table"]["merge_mode"]])(datum, row[2])
        return model.HoodieAvroRecord(model.HoodieKey(row[1], row[0]), payload)

    def write_in(self, transaction: Message, request: Message) -> None:
        client, time, operation = transaction["client"], transaction["time"], request["operation"]
        if operation == "delete":
            keys = [self.hudi.common.model.HoodieKey(row[1], row[0]) for row in request["rows"]]
            statuses = client.delete(self.context.parallelize(keys, 1), time)
        else:
            records = self.context.parallelize([self.hoodie_record(row) for row in request["rows"]], 1)
            if operation == "insert_overwrite":
                result = client.insertOverwrite(records, time)
                statuses, transaction["replaced"] = result.getWriteStatuses(), result.getPartitionToReplaceFileIds()
            else:
                statuses = getattr(client, operation)(records, time)
        # Spark is lazy, and the files must be written in this step.
        statuses.count()
        transaction["statuses"] = statuses

    def commit(self, request: Message) -> None:
        it = self.transactions[request["txn"]]
        it["client"].commit(it["time"], it["statuses"], self.nothing, it["action"], it["replaced"])

    def schedule_compaction(self, _: Message) -> None:
        self.plan = self.client().scheduleCompaction(self.nothing).orElse(None)

    def compact(self, request: Message) -> None:
        if self.is_shared:
            pending = self.meta_client().getActiveTimeline().filterPendingCompactionTimeline().firstInstant()
            self.plan = pending.get().requestedTime() if pending.isPresent() else None
        if self.plan is None:
            self.schedule_compaction(request)
        plan, self.plan = self.plan, None
        if plan is not None:
            # From 1.1 on nothing commits by itself.
            self.client().compact(*([plan] if self.is_1_0 else [plan, True]))

    def compact_logs(self, _: Message) -> None:
        client = self.client(extra={"hoodie.log.compaction.enable": "true"})
        if plan := client.scheduleLogCompaction(self.nothing).orElse(None):
            client.logCompact(*([plan] if self.is_1_0 else [plan, True]))

    def cluster(self, _: Message) -> None:
        """Beside other processes it first runs the pending plans, as inline clustering and `run_clustering` do."""
        client = self.client()
        if self.is_shared:
            for pending in self.meta_client().getActiveTimeline().filterPendingClusteringTimeline().getInstants():
                client.cluster(pending.requestedTime(), True)
        if plan := client.scheduleClustering(self.nothing).orElse(None):
            client.cluster(plan, True)

    def start_compaction(self, request: Message) -> None:
        self.schedule_compaction(request)
        client, plan = self.client(auto_commit=False), self.plan
        result = client.compact(plan)
        result.getWriteStatuses().count()
        outcome = result.getCommitMetadata().get() if self.is_1_0 else result
        self.finishing = lambda: client.commitCompaction(plan, outcome, self.nothing)

    def start_clustering(self, _: Message) -> None:
        client = self.client(auto_commit=False)
        plan = client.scheduleClustering(self.nothing).get()
        result = client.cluster(plan, False)
        result.getWriteStatuses().count()
        outcome = result.getCommitMetadata().get() if self.is_1_0 else result
        self.finishing = lambda: self.complete_clustering(client, outcome, plan)

    def complete_clustering(self, client: Any, outcome: Any, plan: str) -> None:
        """Makes the call that `cluster(plan, True)` ends with, which is private."""
        services = self.jvm.java.lang.Class.forName("org.apache.hudi.client.BaseHoodieTableServiceClient")
        name = "completeClustering" if self.is_1_0 else "commitClustering"
        method = next(method for method in services.getDeclaredMethods() if method.getName() == name)
        method.setAccessible(True)
        arguments = self.jvm.java.util.ArrayList()
        table = self.hudi.table.HoodieSparkTable.create(client.getConfig(), client.getEngineContext())
        for argument in (outcome, table, plan):
            arguments.add(argument)
        method.invoke(client.getTableServiceClient(), arguments.toArray())

    def finish(self, _: Message) -> None:
        finishing, self.finishing = self.finishing, None
        if finishing:
            finishing()

    def clean(self, _: Message) -> None:
        self.client().clean()

    def archive(self, _: Message) -> None:
        self.client().archive()

    def savepoint(self, _: Message) -> None:
        self.client().savepoint("trace", "")

    def restore(self, _: Message) -> None:
        self.client().restoreToSavepoint()

    def was_undone(self, request: Message) -> bool:
        """A write whose instant has been rolled back fails with no particular exception."""
        time = self.transactions.get(request.get("txn", ""), {}).get("time")
        return time is not None and not any(Path(request["path"]).glob(f".hoodie/timeline/{time}*"))

    def answer(self, request: Message) -> Message:
        # Hudi interrupts a job whose lease or heartbeat has lapsed. The next job on that thread must not inherit this.
        if self.is_shared and self.jvm.java.lang.Thread.interrupted():
            print("An interrupt was left over from an earlier request.", file=sys.stderr)
        try:
            return getattr(self, request["do"])(request) or {}
        except Exception as error:  # noqa: BLE001 - a refusal is an answer, and the runner judges it
            causes, cause = [], error.java_exception if isinstance(error, Py4JJavaError) else None
            while cause is not None:
                causes.append(cause.toString())
                cause = cause.getCause()
            is_conflict = any(name in text for name in CONFLICTS for text in causes) or self.was_undone(request)
            return {"conflict" if is_conflict else "error": (causes[-1] if causes else repr(error))[:400]}
        finally:
            # A job that has ended sends no more heartbeats.
            if self.is_shared:
                self.close_clients()


def main(kind: type[Adapter] = Adapter) -> None:
    # The JVM inherits standard output, and must not write among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as scratch:
        adapter = kind(Path(sys.argv[1]), scratch, Path(sys.argv[2]) if sys.argv[2:] else None)
        for line in sys.stdin:
            print(json.dumps(adapter.answer(json.loads(line)), default=int), file=replies, flush=True)


if __name__ == "__main__":
    main()
