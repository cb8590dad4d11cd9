"""Drawstring, Spark and hudi-rs behind one interface, so that a test can swap them."""

import json
import os
import subprocess
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from hudi import HudiTableBuilder
from pyspark.sql import SparkSession

Row = dict[str, Any]
Options = Mapping[str, str]

HUDI_VERSION = os.environ["HUDI_BUNDLE"].removesuffix(".jar").rsplit("-", 1)[1]
TABLE_VERSION = 6 if HUDI_VERSION < "1" else 8 if HUDI_VERSION < "1.1" else 9
SPARK_ZONE = os.environ.get("SPARK_ZONE", "UTC")
IDENTITY = ("_hoodie_record_key", "_hoodie_partition_path")
# Without this, a merge-on-read write that also inserts rewrites a small base file and leaves no log.
NEW_FILE_EACH_TIME = {"hoodie.parquet.small.file.limit": "0"}
ORDERS = pa.schema(
    [("id", pa.int64()), ("item", pa.string()), ("price", pa.float64()), ("ts", pa.int32()), ("shop", pa.string())]
)


@dataclass(frozen=True)
class Spec:
    """What both engines are told about a table."""

    kind: str
    schema: pa.Schema = field(default_factory=lambda: ORDERS)
    key: str = "id"
    partition: str = "shop"
    ordering: str = "ts"
    options: Options = field(default_factory=dict)
    metadata_table: bool = os.environ.get("HUDI_METADATA_TABLE") != "false"
    keeps_version_8: bool = True


def orders(ids: Iterable[int], ts: int) -> list[Row]:
    """Rows of ORDERS in two shops, whose values tell which write made them."""
    return [
        {"id": n, "item": f"item {n} of write {ts}", "price": n + ts / 4, "ts": ts, "shop": "ab"[n % 2]} for n in ids
    ]


def plain(value: Any) -> Any:
    """Removes the differences between PySpark's and PyArrow's Python values."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return bytes(value) if isinstance(value, bytearray) else value


def canonical(rows: Iterable[Row], meta: Sequence[str] = ()) -> list[Row]:
    """The rows in a fixed order, with only those meta columns that `meta` names."""
    kept = (
        {k: plain(v) for k, v in row.items() if k in meta or k == "_hoodie_is_deleted" or not k.startswith("_hoodie_")}
        for row in rows
    )
    return sorted(kept, key=lambda row: json.dumps(row, sort_keys=True, default=str))


def latest(*writes: list[Row]) -> list[Row]:
    """What upserting `writes` in order leaves."""
    return canonical({row["id"]: row for rows in writes for row in rows}.values())


class Peer:
    def __init__(self, path: Path, spec: Spec) -> None:
        self.path, self.spec = path, spec

    def stage(self, rows: list[Row], schema: pa.Schema | None = None) -> Path:
        """Both engines take their input from the same kind of file."""
        file = self.path.parent / f"input-{uuid.uuid4()}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, schema or self.spec.schema), file)
        return file

    def write_options(self, options: Options | None) -> dict[str, str]:
        metadata = {} if self.spec.metadata_table else {"hoodie.metadata.enable": "false"}
        return {"hoodie.compact.inline": "false", **metadata, **self.spec.options, **(options or {})}


class Drawstring(Peer):
    def command(self, name: str, *arguments: object, options: Options | None = None) -> list[str]:
        settings = [f"--set={key}={value}" for key, value in (options or {}).items()]
        return [os.environ["DRAWSTRING_BIN"], name, str(self.path), *map(str, arguments), *settings]

    @staticmethod
    def run(command: list[str]) -> bytes:
        done = subprocess.run(command, capture_output=True, timeout=120, check=False)
        assert done.returncode == 0, (
            f"{' '.join(command)}\n{done.stdout.decode(errors='replace')}{done.stderr.decode()}"
        )
        return done.stdout

    def report(self, name: str, *arguments: object, options: Options | None = None) -> Any:
        return json.loads(self.run(self.command(name, *arguments, "--json", options=options)))

    def write_command(self, file: Path, op: str = "upsert", options: Options | None = None) -> list[str]:
        spec = self.spec
        layout = {"--type": spec.kind, "--key": spec.key, "--partition-by": spec.partition, "--ordering": spec.ordering}
        layout["--set"] = "hoodie.table.version=6" if TABLE_VERSION == 6 and spec.keeps_version_8 else ""
        flags = [] if self.path.exists() else [f"{flag}={value}" for flag, value in layout.items() if value]
        return self.command("write", file, f"--op={op}", *flags, options=self.write_options(options))

    def write(
        self, rows: list[Row], op: str = "upsert", options: Options | None = None, schema: pa.Schema | None = None
    ) -> None:
        self.run(self.write_command(self.stage(rows, schema), op, options))

    def drop_partition(self, partition: str) -> None:
        self.report("drop-partition", partition, options=self.write_options(None))

    def read(self, *flags: str, meta: Sequence[str] = ()) -> list[Row]:
        stream = self.run(self.command("read", "--format=arrow", "--meta", *flags))
        return canonical(pa.ipc.open_stream(stream).read_all().to_pylist(maps_as_pydicts="strict"), meta)

    def instants(self, action: str | None = None, state: str = "completed") -> list[Row]:
        """The active and archived instants in a state, oldest first."""
        found = self.report("timeline")
        return [it for it in found if it["state"] == state and action in (None, it["action"])]

    def pending(self) -> list[Row]:
        return [it for it in self.report("timeline") if it["state"] != "completed"]

    def check(self) -> None:
        self.run(self.command("check"))


class Spark(Peer):
    def __init__(self, path: Path, spec: Spec, session: SparkSession) -> None:
        super().__init__(path, spec)
        self.session = session

    def table_options(self) -> dict[str, str]:
        spec = self.spec
        layout = {
            "hoodie.table.name": self.path.name,
            "hoodie.datasource.write.table.type": {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}[spec.kind],
            "hoodie.datasource.write.recordkey.field": spec.key,
            "hoodie.datasource.write.partitionpath.field": spec.partition,
            "hoodie.datasource.write.precombine.field": spec.ordering,
            "hoodie.embed.timeline.server": "false",
            "hoodie.datasource.compaction.async.enable": "false",
        }
        if HUDI_VERSION == "1.2.0" and self.spec.keeps_version_8:
            layout |= {"hoodie.write.table.version": "8", "hoodie.write.auto.upgrade": "false"}
        return {key: value for key, value in layout.items() if value}

    def write(
        self, rows: list[Row], op: str = "upsert", options: Options | None = None, schema: pa.Schema | None = None
    ) -> None:
        settings = self.table_options() | self.write_options(options)
        settings["hoodie.datasource.write.operation"] = op.replace("-", "_")
        frame = self.session.read.parquet(str(self.stage(rows, schema)))
        frame.write.format("hudi").options(**settings).mode("append").save(str(self.path))

    def drop_partition(self, partition: str) -> None:
        self.write([], "delete-partition", {"hoodie.datasource.write.partitions.to.delete": partition})

    def read(self, options: Options | None = None, meta: Sequence[str] = (), where: str = "true") -> list[Row]:
        frame = self.session.read.format("hudi").options(**(options or {})).load(str(self.path)).where(where)
        return canonical((row.asDict(recursive=True) for row in frame.collect()), meta)

    def sql(self, statement: str, options: Options | None = None) -> list[Row]:
        """Runs a statement, in which `{table}` stands for the table, under `options`."""
        name = f"t{uuid.uuid4().hex}"
        settings = {"hoodie.embed.timeline.server": "false"} | self.write_options(options)
        for key, value in settings.items():
            self.session.conf.set(key, value)
        try:
            self.session.sql(f"create table {name} using hudi location '{self.path}'")
            return [row.asDict() for row in self.session.sql(statement.format(table=name)).collect()]
        finally:
            for key in settings:
                self.session.conf.unset(key)

    def call(self, procedure: str, options: Options | None = None, **arguments: str | int | bool) -> list[Row]:
        listed = "".join(f", {key} => {value!r}" for key, value in arguments.items())
        return self.sql(f"call {procedure}(table => '{{table}}'{listed})", options)


def read_with_hudi_rs(path: Path) -> list[Row]:
    batches = HudiTableBuilder.from_base_uri(str(path)).build().read()
    return canonical(row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))


@dataclass
class Tables:
    session: SparkSession
    folder: Path

    def new(self, spec: Spec, name: str = "orders") -> tuple[Drawstring, Spark]:
        """Both engines' handles on one table, which the first write creates."""
        return Drawstring(self.folder / name, spec), Spark(self.folder / name, spec, self.session)


def assert_both_read(ours: Drawstring, spark: Spark, expected: list[Row]) -> None:
    """Both engines find the expected rows, and agree on each one's key, partition and commit time."""
    meta = (*IDENTITY, "_hoodie_commit_time")
    our_rows = ours.read(meta=meta)
    assert canonical(our_rows) == canonical(expected)
    assert spark.read(meta=meta) == our_rows
