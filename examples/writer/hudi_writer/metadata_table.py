"""The list of files, which is never compacted here: docs/format/metadata-table.md."""

import json
from pathlib import Path

from . import logs
from .hfile import hfile
from .schemas import Row, datum, mapping, optional, record, with_meta_columns
from .timeline import Timeline, commit_metadata, write_stat

GROUP, FIRST_TIME, HFILE_BLOCK = "files-0000-0", "0" * 17, 4
PARTITION_LIST, FILE_LIST = 1, 2
FILE_INFO = record("HoodieMetadataFileInfo")
FILE_INFO["fields"] = [{"name": "size", "type": "long"}, {"name": "isDeleted", "type": "boolean"}]
RECORD = record("HoodieMetadataRecord")
RECORD["fields"] = [{"name": "key", "type": "string"}, {"name": "type", "type": "int"}]
RECORD["fields"] += optional({"filesystemMetadata": mapping(FILE_INFO)})
STORED = with_meta_columns(RECORD)


def listing(kind: int, sizes: dict[str, int]) -> bytes:
    files = {name: {"size": size, "isDeleted": False} for name, size in sizes.items()}
    return datum(STORED, {"key": "", "type": kind, "filesystemMetadata": files})


def list_of(stats: list[Row]) -> bytes:
    sizes: dict[str, dict[str, int]] = {}
    for stat in stats:
        sizes.setdefault(stat["partitionPath"] or ".", {})[stat["path"].rpartition("/")[2]] = stat["fileSizeInBytes"]
    values = {partition: listing(FILE_LIST, files) for partition, files in sizes.items()}
    values["__all_partitions__"] = listing(PARTITION_LIST, dict.fromkeys(sizes, 0))
    return hfile(values, json.dumps(STORED))


class MetadataTable:
    def __init__(self, root: Path) -> None:
        self.root, self.timeline = root, Timeline(root, 8)
        (root / "files").mkdir()
        (root / "files" / ".hoodie_partition_metadata").write_text(f"commitTime={FIRST_TIME}\npartitionDepth=1\n")
        self.commit(FIRST_TIME, f"{GROUP}_0-0-0_{FIRST_TIME}.hfile", list_of([]))

    def mirror(self, time: str, stats: list[Row]) -> None:
        content = logs.block(HFILE_BLOCK, logs.usual_header(time, RECORD), list_of(stats))
        self.commit(time, f".{GROUP}_{time}.log.1_0-0-0", content)

    def commit(self, time: str, name: str, content: bytes) -> None:
        self.timeline.begin(time, "deltacommit")
        (self.root / "files" / name).write_bytes(content)
        stat = write_stat("files", GROUP, name, len(content), prevCommit=time if name[0] == "." else "null")
        self.timeline.complete(time, "deltacommit", commit_metadata("upsert_prepped", RECORD, [stat]))
