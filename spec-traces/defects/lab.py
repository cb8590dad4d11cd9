"""What the reproductions share: a local Spark with the bundle in HUDI_BUNDLE, and small tables on a faulty disk."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyspark

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "adapters"))
import spark_session

Row = tuple[Any, ...]

COLUMNS = "part string, key string, ord long, val string"
# The last three are what Hudi's docs ask of several writers. All else that matters has its default.
COMMON = {
    "table.name": "t",
    "datasource.write.recordkey.field": "key",
    "datasource.write.partitionpath.field": "part",
    "datasource.write.precombine.field": "ord",
    "write.concurrency.mode": "OPTIMISTIC_CONCURRENCY_CONTROL",
    "write.lock.provider": "org.apache.hudi.client.transaction.lock.InProcessLockProvider",
    "clean.failed.writes.policy": "LAZY",
}
MERGE_ON_READ = {"datasource.write.table.type": "MERGE_ON_READ", "table.type": "MERGE_ON_READ"}
ONE_BUCKET = {"index.type": "BUCKET", "bucket.index.num.buckets": "1", "bucket.index.hash.field": "key"}
NON_BLOCKING = MERGE_ON_READ | ONE_BUCKET | {"write.concurrency.mode": "NON_BLOCKING_CONCURRENCY_CONTROL"}
BY_HISTORY = "hoodie.schema.on.read.enable"
NO_METADATA_TABLE = {"metadata.enable": "false"}
# Cleaning is off, since it would take files from the writers that a script holds.
SHORT_TIMELINE = {
    "keep.min.commits": "2",
    "keep.max.commits": "3",
    "commits.archival.batch": "1",
    "clean.commits.retained": "1",
    "clean.automatic": "false",
}

scratch = Path(tempfile.mkdtemp(prefix="hudi-defects-"))
atexit.register(shutil.rmtree, scratch, ignore_errors=True)
bundle = Path(os.environ["HUDI_BUNDLE"]).resolve()
IS_1_0 = "-1.0." in bundle.name
hadoop = Path(pyspark.__file__).parent / "jars" / "*"
subprocess.run(["javac", "-proc:none", "-classpath", hadoop, "-d", scratch, HERE / "FaultyDisk.java"], check=True)
settings = {
    "spark.driver.extraClassPath": f"{bundle}{os.pathsep}{scratch}",
    "spark.driver.extraJavaOptions": spark_session.QUICK_START,
    "spark.driver.memory": "3g",
    "spark.hadoop.fs.file.impl": "FaultyDisk",
    "spark.sql.shuffle.partitions": "1",
    "spark.default.parallelism": "1",
}
# A task that is held keeps its core.
spark = spark_session.start(bundle, scratch, 3, settings)
spark.sparkContext.setLogLevel(os.environ.get("SPARK_LOG_LEVEL", "OFF"))
jvm: Any = spark._jvm
hudi = jvm.org.apache.hudi
NOTHING = hudi.common.util.Option.empty()


def prefixed(options: dict[str, str]) -> dict[str, str]:
    return {f"hoodie.{key}": value for key, value in options.items()}


def avro_schema(val: dict[str, Any]) -> str:
    """The usual columns, with this field for the last."""
    kinds = {"part": "string", "key": "string", "ord": "long"}
    fields = [{"name": name, "type": ["null", kind], "default": None} for name, kind in kinds.items()]
    return json.dumps({"type": "record", "name": "t_record", "namespace": "hoodie.t", "fields": [*fields, val]})


class Table:
    """Options are given without their `hoodie.`."""

    def __init__(self, options: dict[str, str] | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(dir=scratch)) / "t"
        self.options = COMMON | (options or {})

    def write(self, *rows: Row, operation: str = "upsert", columns: str = COLUMNS) -> None:
        # From a file, since rows from Python would cost each write a Python worker.
        names = [column.split()[0] for column in columns.split(", ")]
        with tempfile.NamedTemporaryFile("w", dir=scratch, suffix=".json", delete=False) as source:
            source.writelines(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        every = prefixed(self.options | {"datasource.write.operation": operation})
        frame = spark.read.schema(columns).json(source.name)
        frame.write.format("hudi").options(**every).mode("append").save(str(self.path))

    def read(self, options: dict[str, str] | None = None, where: str = "true") -> list[Row]:
        frame = spark.read.format("hudi").options(**(options or {})).load(str(self.path)).where(where)
        names = ["part", *(name for name in frame.columns if name != "part" and not name.startswith("_hoodie"))]
        return sorted((tuple(row) for row in frame.select(*names).collect()), key=repr)

    def read_as_of(self, time: str) -> list[Row]:
        return self.read({"as.of.instant": time})

    def sql(self, statement: str) -> None:
        """Runs a statement, in which the table is called `t`."""
        spark.sql(f"create table t using hudi location '{self.path}'")
        try:
            spark.sql(statement)
        finally:
            # Or the first write of the next table takes its schema from the catalog. The files stay.
            spark.sql("drop table t")

    def rename(self, old: str, new: str) -> None:
        """1.2.0 takes a renaming for a drop, which must be allowed."""
        switches = BY_HISTORY, "hoodie.datasource.write.schema.allow.auto.evolution.column.drop"
        for switch in switches:
            spark.conf.set(switch, "true")
        try:
            self.sql(f"alter table t rename column {old} to {new}")
        finally:
            for switch in switches:
                spark.conf.unset(switch)

    def select(self, *columns: str, where: str = "true") -> list[Row]:
        frame = spark.read.format("hudi").load(str(self.path)).where(where).select(*columns)
        return sorted((tuple(row) for row in frame.collect()), key=repr)

    def read_since(self, since: str, until: str | None = None) -> list[Row]:
        query = {"query.type": "incremental", "read.begin.instanttime": since, "read.end.instanttime": until}
        return self.read({f"hoodie.datasource.{key}": value for key, value in query.items() if value})

    def changes_since(self, since: str) -> list[Row]:
        """The operation of each change: `i`, `u` or `d`."""
        query = {"query.type": "incremental", "query.incremental.format": "cdc", "read.begin.instanttime": since}
        reader = spark.read.format("hudi").options(**{f"hoodie.datasource.{key}": it for key, it in query.items()})
        return sorted((change.op,) for change in reader.load(str(self.path)).collect())

    def commits(self) -> list[tuple[str, str]]:
        """The requested time and the completion time of each active one."""
        names = sorted(file.stem for file in self.path.glob(".hoodie/timeline/*_*.*commit"))
        return [(name.partition("_")[0], name.partition("_")[2]) for name in names]

    @contextmanager
    def client(self, options: dict[str, str] | None = None) -> Iterator[Any]:
        """A SparkRDDWriteClient, for services."""
        context: Any = spark._jsc
        storage = hudi.hadoop.fs.HadoopFSUtils.getStorageConf(context.hadoopConfiguration())
        table = hudi.common.table.HoodieTableMetaClient.builder().setConf(storage).setBasePath(str(self.path)).build()
        resolver = hudi.common.table.TableSchemaResolver(table)
        schema = (resolver.getTableAvroSchema if IS_1_0 else resolver.getTableSchema)(False).toString()
        config = hudi.config.HoodieWriteConfig.newBuilder().withPath(str(self.path)).withSchema(schema)
        config = config.withProps(prefixed(self.options | (options or {}))).build()
        client = hudi.client.SparkRDDWriteClient(hudi.client.common.HoodieSparkEngineContext(context), config)
        try:
            yield client
        finally:
            client.close()

    def plan_compaction(self) -> str:
        with self.client({"compact.inline.max.delta.commits": "1"}) as client:
            return str(client.scheduleCompaction(NOTHING).get())

    def compact(self, plan: str | None = None) -> None:
        with self.client() as client:
            # From 1.1 on nothing commits by itself.
            client.compact(plan or self.plan_compaction(), *([] if IS_1_0 else [True]))

    def compact_logs(self) -> None:
        with self.client({"log.compaction.enable": "true", "log.compaction.blocks.threshold": "2"}) as client:
            client.logCompact(client.scheduleLogCompaction(NOTHING).get(), *([] if IS_1_0 else [True]))

    def cluster(self) -> None:
        with self.client({"clustering.async.max.commits": "1"}) as client:
            client.cluster(client.scheduleClustering(NOTHING).get(), True)

    def clean(self) -> None:
        with self.client() as client:
            client.clean()


class Held:
    """Runs `work` in a thread of its own, up to the last of these requests."""

    def __init__(self, work: Callable[[], object], *requests: str) -> None:
        self.trap = jvm.FaultyDisk.Trap(list(requests), False)
        self.outcome: Future[object] = Future()
        threading.Thread(target=self.run, args=[work], daemon=True).start()
        while not self.trap.hasSprung():
            if wait([self.outcome], timeout=0.05).done:
                self.finish()
                raise RuntimeError(f"the requests {requests} were not made")

    def run(self, work: Callable[[], object]) -> None:
        try:
            self.outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - `finish` raises it
            self.outcome.set_exception(error)

    def finish(self) -> None:
        """Lets the work go on, and raises its error if it has one."""
        self.trap.release()
        self.outcome.result()


@contextmanager
def failing(*requests: str) -> Iterator[None]:
    """The last of these requests fails once, with an IOException."""
    trap = jvm.FaultyDisk.Trap(list(requests), True)
    try:
        yield
    finally:
        trap.release()
    if not trap.hasSprung():
        raise RuntimeError(f"the requests {requests} were not made")


def answer_of(query: Callable[[], list[Row]]) -> list[Row] | str:
    """The rows, or else the class of the error's first cause."""
    try:
        return query()
    except Exception as error:  # noqa: BLE001 - the error is the answer
        return str(re.findall(r"(\w+(?:Exception|Error))(?::|$)", f"{type(error).__name__}: {error}", re.MULTILINE)[-1])


def shows(found: object, right: object, wrong: object) -> None:
    """Fails unless Hudi has given just the wrong answer that the script is about."""
    print(f"    right: {right}\n    Hudi:  {found}", flush=True)
    if found == right or found != wrong:
        raise AssertionError("the answer is right" if found == right else f"the known wrong answer is {wrong}")
