"""The data files of one instant, with their markers and write stats: docs/format/writing.md and layout.md."""

import itertools
import shutil
from dataclasses import dataclass

from hudi_reader.slices import DataFile, Slice

from . import logs
from .base_files import base_file
from .schemas import Avro, Row, type_at
from .table import Table
from .timeline import write_stat

TOKEN = "0-1-1"


@dataclass
class Change:
    key: str
    row: Row
    is_delete: bool = False
    is_plain: bool = False  # A delete without an ordering value.


class Files:
    def __init__(self, table: Table, time: str) -> None:
        self.table, self.time = table, time
        self.stats: list[Row] = []
        self.markers = table.root / ".hoodie" / ".temp" / time
        self.numbers = itertools.count()
        self.has_meta_columns = table.properties.get("populate.meta.fields") != "false"

    def stamped(self, change: Change, partition: str) -> Row:
        meta = {"commit_time": self.time, "commit_seqno": f"{self.time}_0_{next(self.numbers)}"}
        meta |= {"record_key": change.key, "partition_path": partition}
        return change.row | {f"_hoodie_{name}": text if self.has_meta_columns else None for name, text in meta.items()}

    def stored(self, schema: Avro) -> Avro:
        """The data columns that files have."""
        is_dropping = self.table.flag("datasource.write.drop.partition.columns")
        dropped = self.table.partition_fields if is_dropping else []
        return schema | {"fields": [field for field in schema["fields"] if field["name"] not in dropped]}

    def put(self, partition: str, name: str, content: bytes, marker_type: str) -> None:
        folder = self.table.root / partition
        folder.mkdir(parents=True, exist_ok=True)
        if not (mark := folder / ".hoodie_partition_metadata").exists():
            depth = len(folder.relative_to(self.table.root).parts)
            mark.write_text(f"commitTime={self.time}\npartitionDepth={depth}\n")
        (self.markers / partition).mkdir(parents=True, exist_ok=True)
        (self.markers / partition / f"{name}.marker.{marker_type}").touch()
        (folder / name).write_bytes(content)

    def remove_markers(self) -> None:
        shutil.rmtree(self.markers, ignore_errors=True)

    def add_base(
        self, partition: str, file_id: str, previous: DataFile | None, schema: Avro, rows: list[Row], **counts: int
    ) -> None:
        name = f"{file_id}_{TOKEN}_{self.time}.parquet"
        content = base_file(self.stored(schema), [row | {"_hoodie_file_name": name} for row in rows])
        self.put(partition, name, content, "MERGE" if previous else "CREATE")
        more = {"prevCommit": previous.time if previous else "null", "numWrites": len(rows)}
        self.stats.append(write_stat(partition, file_id, name, len(content), **more, **counts))

    def add_log(self, files: Slice, base_keys: list[str], schema: Avro, changes: list[Change]) -> None:
        assert files.base
        partition, file_id, is_old = files.partition, files.base.file_id, self.table.version == 6
        updates, deletes = ([c for c in changes if c.is_delete == is_delete] for is_delete in (False, True))
        content = b""
        for entries in filter(None, (updates, deletes)):
            header = logs.usual_header(self.time, self.stored(schema))
            if not is_old and all(change.key in base_keys for change in entries):
                entries.sort(key=lambda change: base_keys.index(change.key))
                header |= logs.positions_header(files.base.time, [base_keys.index(c.key) for c in entries])
            if entries is updates:
                rows = [self.stamped(change, partition) | {"_hoodie_file_name": file_id} for change in updates]
                content += logs.avro_block(header, rows)
            else:
                content += logs.delete_block(header, partition, [(c.key, self.ordering(c, schema)) for c in deletes])
        time, number = (files.base.time, len(files.logs) + 1) if is_old else (self.time, 1)
        name = f".{file_id}_{time}.log.{number}_{TOKEN}"
        self.put(partition, name, content, "APPEND" if is_old else "CREATE")
        more = {"prevCommit": time, "baseFile": files.base.name, "logFiles": [name], "logVersion": number}
        counts = {"numWrites": len(updates), "numUpdateWrites": len(updates), "numDeletes": len(deletes)}
        self.stats.append(write_stat(partition, file_id, name, len(content), **more, **counts))

    def ordering(self, delete: Change, schema: Avro) -> logs.Ordering:
        fields = [] if delete.is_plain else self.table.ordering_fields
        return [(type_at(schema, field), delete.row[field]) for field in fields]
