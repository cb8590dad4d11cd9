"""Instants and their payloads: docs/format/timeline.md."""

import io
import json
import os
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import fastavro

from .schemas import Avro, Row, array, mapping, record

COUNTS = ["numWrites", "numInserts", "numUpdateWrites", "numDeletes", "totalWriteErrors", "totalLogRecords"]
COUNTS += ["totalLogFiles", "totalLogBlocks", "totalUpdatedRecordsCompacted", "totalCorruptLogBlock"]
COUNTS += ["totalRollbackBlocks", "totalWriteBytes", "fileSizeInBytes", "logOffset"]
TEXTS = dict.fromkeys(["fileId", "path", "prevCommit", "partitionPath", "baseFile"], "string")
STAT = record("HoodieWriteStat", **TEXTS, **dict.fromkeys(COUNTS, "long"), logVersion="int", logFiles=array("string"))
FIELDS = {"partitionToWriteStats": mapping(array(STAT)), "compacted": "boolean", "extraMetadata": mapping("string")}
FIELDS["operationType"] = "string"
COMMIT = record("HoodieCommitMetadata", **FIELDS)
REPLACE = record("HoodieReplaceCommitMetadata", **FIELDS, partitionToReplaceFileIds=mapping(array("string")))
SLICE = dict.fromkeys(["baseInstantTime", "dataFilePath", "fileId", "partitionPath"], "string")
OPERATION = record("HoodieCompactionOperation", **SLICE, deltaFilePaths=array("string"), metrics=mapping("double"))
PLAN = record("HoodieCompactionPlan", operations=array(OPERATION), version="int")


def container(schema: Avro, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.writer(out, schema, [value])
    return out.getvalue()


def write_stat(partition: str, file_id: str, name: str, size: int, **more: Any) -> Row:
    stat = {"partitionPath": partition, "fileId": file_id, "path": f"{partition}/{name}" if partition else name}
    sizes = {"fileSizeInBytes": size, "totalWriteBytes": size}
    return dict.fromkeys(COUNTS, 0) | stat | sizes | more


def commit_metadata(operation: str, schema: Avro, stats: list[Row]) -> Row:
    by_partition: dict[str, list[Row]] = {}
    for stat in stats:
        by_partition.setdefault(stat["partitionPath"], []).append(stat)
    extra = {"schema": json.dumps(schema)} if schema else {}
    commit = {"partitionToWriteStats": by_partition, "extraMetadata": extra}
    return commit | {"operationType": operation.upper(), "compacted": operation == "compact"}


class Timeline:
    def __init__(self, root: Path, version: int) -> None:
        self.version = version
        self.folder = root / ".hoodie" if version == 6 else root / ".hoodie" / "timeline"
        self.folder.mkdir(parents=True)

    def new_time(self) -> str:
        """The clock's, unless that is not above every time on the timeline (T1, T2)."""
        newest = max(re.findall(r"\d{17}", " ".join(os.listdir(self.folder))), default="")
        moment = datetime.now(timezone.utc)
        while (time := moment.strftime("%Y%m%d%H%M%S%f")[:17]) <= newest:
            moment += timedelta(milliseconds=1)
        return time

    def begin(self, time: str, action: str, plan: bytes = b"") -> None:
        (self.folder / f"{time}.{action}.requested").write_bytes(plan)
        (self.folder / (f"{time}.inflight" if action == "commit" else f"{time}.{action}.inflight")).touch()

    def complete(self, time: str, action: str, metadata: Row) -> None:
        action = "commit" if action == "compaction" else action
        if self.version == 6:
            name, content = f"{time}.{action}", json.dumps(metadata).encode()
        else:
            name = f"{time}_{self.new_time()}.{action}"
            content = container(REPLACE if action == "replacecommit" else COMMIT, metadata)
        # A link appears whole, and overwrites nothing.
        draft = self.folder / f".{name}.draft"
        draft.write_bytes(content)
        os.link(draft, self.folder / name)
        draft.unlink()
