"""A table that is put together file by file, with PyArrow and fastavro, for bytes that no writer gives on demand."""

import base64
import io
import json
import struct
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from cases import PAYLOADS, Case, needs_of

META = [f"_hoodie_{name}" for name in ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")]
GROUP = "5f0d7c1e-8a52-4b6f-9c3d-2e7a1b4c6d80-0"
BRANCHES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
BRANCHES += ["date", "decimal", "time", {"type": "long", "logicalType": "timestamp-micros"}]


def optional(name, kind):
    return {"name": name, "type": ["null", kind], "default": None}


def record(name, fields, **more):
    return {"type": "record", "name": name, "fields": fields, **more}


def array(items):
    return {"type": "array", "items": items}


def mapping(values):
    return {"type": "map", "values": values}


FIELDS = [optional("id", "long"), optional("ts", "long"), optional("item", "string"), optional("note", "string")]
COUNTS = ["numWrites", "numDeletes", "numUpdateWrites", "numInserts", "totalWriteErrors", "totalLogRecords"]
COUNTS += ["totalLogFiles", "totalUpdatedRecordsCompacted", "totalLogBlocks", "totalCorruptLogBlock"]
STAT = [optional(name, "string") for name in ("fileId", "path", "prevCommit", "partitionPath", "baseFile")]
STAT += [optional(name, "long") for name in ("totalWriteBytes", "fileSizeInBytes", "logOffset", *COUNTS)]
COMMIT = [
    optional(
        "partitionToWriteStats",
        mapping(array(record("HoodieWriteStat", [*STAT, optional("logFiles", array("string"))]))),
    ),
    optional("compacted", "boolean"),
    optional("extraMetadata", mapping("string")),
    optional("operationType", "string"),
]


def at(second):
    return f"202403050600{round(second * 1000):05}"


def row(id, ts, item, note=None):
    return {"id": id, "ts": ts, "item": item, "note": note}


def datum(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def container(name, fields, value):
    out = io.BytesIO()
    fastavro.writer(out, record(name, fields, namespace="org.apache.hudi.avro.model"), [value])
    return out.getvalue()


def sized(content):
    return struct.pack(">i", len(content)) + content


def positions(base, *numbers):
    """The header entries that give a block's rows in the base file of a time."""
    bitmap = struct.pack(f"<QIIIHHI{len(numbers)}H", 1, 0, 12346, 1, 0, len(numbers) - 1, 16, *numbers)
    return {5: base64.b64encode(bitmap).decode(), 8: at(base)}


class ByBytes(Case):
    """A table, which is unpartitioned until `enter` is called. A time is given as a number of seconds."""

    def __init__(self, name, about, rules, needs="", kind="mor", version=8, fields=FIELDS, properties=None):
        super().__init__(name, about, rules, needs_of(kind, version, needs), "a script, with PyArrow and fastavro")
        self.version, self.fields, self.stats, self.extra = version, fields, {}, {}
        self.partition = ""
        self.action = {"cow": "commit", "mor": "deltacommit"}[kind]
        self.timeline = self.path / (".hoodie" if version == 6 else ".hoodie/timeline")
        self.timeline.mkdir(parents=True)
        self.properties = {
            "table.name": "orders",
            "table.checksum": zlib.crc32(b".orders"),
            "table.type": {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}[kind],
            "table.version": version,
            "timeline.layout.version": 1 if version == 6 else 2,
            "table.recordkey.fields": "id",
            "table.precombine.field": "ts",
            "table.keygenerator.class": "org.apache.hudi.keygen.NonpartitionedKeyGenerator",
            "compaction.payload.class": PAYLOADS + "DefaultHoodieRecordPayload",
        }
        if version > 6:
            self.properties["record.merge.mode"] = "EVENT_TIME_ORDERING"
            self.properties["record.merge.strategy.id"] = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"
        self.properties |= properties or {}
        self.put(".hoodie/hoodie.properties", "".join(f"hoodie.{k}={v}\n" for k, v in self.properties.items()))
        self.put(".hoodie_partition_metadata", f"commitTime={at(1)}\npartitionDepth=0\n")

    def put(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode("latin-1") if isinstance(content, str) else content)

    def enter(self, partition):
        """Makes a partition, in which the next files will lie."""
        (self.path / ".hoodie_partition_metadata").unlink(missing_ok=True)
        self.partition, depth = partition, partition.count("/") + 1
        self.put(self.placed(".hoodie_partition_metadata"), f"commitTime={at(1)}\npartitionDepth={depth}\n")

    def placed(self, name):
        return f"{self.partition}/{name}" if self.partition else name

    def schema(self, fields=None, meta=()):
        return record(
            "orders", [*(optional(name, "string") for name in meta), *(fields or self.fields)], doc="Pâté, 餐"
        )

    def with_meta(self, time, rows):
        values = ([at(time), f"{at(time)}_0_{n}", str(row["id"]), self.partition, GROUP] for n, row in enumerate(rows))
        return [dict(zip(META, meta, strict=True)) | row for meta, row in zip(values, rows, strict=True)]

    def parquet(self, time, rows, schema=None, **options):
        types = {"long": pa.int64(), "int": pa.int32(), "string": pa.string(), "boolean": pa.bool_()}
        columns = schema or [(field["name"], types[field["type"][1]]) for field in self.fields]
        table = pa.Table.from_pylist(
            self.with_meta(time, rows), pa.schema([*((n, pa.string()) for n in META), *columns])
        )
        out = io.BytesIO()
        pq.write_table(table, out, store_schema=False, **options)
        return out.getvalue()

    def note(self, time, name, group, offset, size):
        stat = {"fileId": group, "path": self.placed(name), "partitionPath": self.partition}
        stat |= {"prevCommit": "null", "logOffset": offset}
        stat |= dict.fromkeys(COUNTS, 0) | {"totalWriteBytes": size, "fileSizeInBytes": offset + size, "numWrites": 1}
        self.stats.setdefault(time, []).append(stat | ({"logFiles": [name]} if ".log." in name else {}))

    def base(self, time, rows, group=GROUP, token="0-1-1", **options):
        name, content = f"{group}_{token}_{at(time)}.parquet", self.parquet(time, rows, **options)
        self.put(self.placed(name), content)
        self.note(time, name, group, 0, len(content))

    def log(self, time, *blocks, number=1, slice=1, group=GROUP, token="0-1-1"):
        """Appends to a log. `slice` names it in version 6."""
        name = f".{group}_{at(slice if self.version == 6 else time)}.log.{number}" + (f"_{token}" if token else "")
        file = self.path / self.placed(name)
        before = file.read_bytes() if file.exists() else b""
        self.put(self.placed(name), before + b"".join(blocks))
        self.note(time, name, group, len(before), sum(map(len, blocks)))

    def block(self, kind, time, content, header=None, fields=None):
        header = (header or {}) | {2: json.dumps(self.schema(fields, META), ensure_ascii=False), 0: at(time)}
        entries = b"".join(struct.pack(">i", key) + sized(text.encode()) for key, text in header.items())
        body = (
            struct.pack(">iii", 1, kind, len(header)) + entries + struct.pack(">q", len(content)) + content + bytes(4)
        )
        return b"#HUDI#" + struct.pack(">q", len(body) + 8) + body + struct.pack(">q", len(body) + 14)

    def records(self, time, *rows, header=None, fields=None):
        datums = (sized(datum(self.schema(fields, META), row)) for row in self.with_meta(time, rows))
        return self.block(3, time, struct.pack(">ii", 3, len(rows)) + b"".join(datums), header, fields)

    def deletes(self, time, *entries, header=None):
        """Each entry is an id, the type of its ordering value, and that value."""
        listed = datum("long", len(entries)) if entries else b""
        for id, kind, value in entries:
            listed += datum(["null", "string"], str(id)) + datum(["null", "string"], self.partition)
            listed += datum("int", BRANCHES.index(kind)) + datum(kind, value)
        return self.block(1, time, struct.pack(">i", 3) + sized(listed + b"\0"), header)

    def rollback(self, time, target):
        return self.block(0, time, b"", {1: at(target), 3: "0"})

    def metadata(self, time, operation="UPSERT", schema=None):
        stats = {}
        for stat in self.stats.get(time, []):
            stats.setdefault(stat["partitionPath"], []).append(stat)
        extra = {"schema": json.dumps(self.schema()) if schema is None else schema} | self.extra
        commit = {"partitionToWriteStats": stats, "compacted": operation == "COMPACT", "extraMetadata": extra}
        commit["operationType"] = operation
        if self.version == 6:
            return json.dumps(commit).encode()
        return container("HoodieCommitMetadata", COMMIT, commit)

    def begin(self, time):
        (self.timeline / f"{at(time)}.{self.action}.requested").touch()
        (self.timeline / f"{at(time)}.{self.action}.inflight".replace(".commit", "")).touch()

    def commit(self, time, completed=None, operation="UPSERT", schema=None):
        if operation != "COMPACT":
            self.begin(time)
        completion = "" if self.version == 6 else "_" + at(completed or time)[:-3] + "500"
        action = "commit" if operation == "COMPACT" else self.action
        (self.timeline / f"{at(time)}{completion}.{action}").write_bytes(self.metadata(time, operation, schema))

    def start(self, *rows, **options):
        self.base(1, rows, **options)
        self.commit(1)

    def write(self, time, *blocks, **options):
        self.log(time, *blocks, **options)
        self.commit(time)

    def history_file(self, *instants, level=0):
        """Stores commits, each a requested and a completion time, and gives the file's entry for a manifest."""
        rows = [
            {"instantTime": at(time), "completionTime": at(done)[:-3] + "500", "action": self.action}
            | {"metadata": self.metadata(time), "plan": None, "version": 1}
            for time, done in instants
        ]
        table = pa.Table.from_pylist(rows)
        table = table.cast(table.schema.set(4, pa.field("plan", pa.binary())).set(5, pa.field("version", pa.int32())))
        file = self.timeline / "history" / f"{at(instants[0][0])}_{at(instants[-1][0])}_{level}.parquet"
        file.parent.mkdir(exist_ok=True)
        pq.write_table(table, file, store_schema=False)
        return {"fileName": file.name, "fileLen": file.stat().st_size}

    def manifest(self, number, *files):
        (self.timeline / "history" / f"manifest_{number}").write_text(json.dumps({"files": files}))
        (self.timeline / "history" / "_version_").write_text(str(number))
