"""A write, from its requested file to its completed one: docs/format/writing.md. It takes no lock."""

import uuid
from collections import Counter, defaultdict
from dataclasses import replace

import hudi_reader
from hudi_reader.keys import record_key as stored_key
from hudi_reader.queries import touched
from hudi_reader.rows import SliceReader
from hudi_reader.slices import Slice

from . import keys
from .files import Change, Files
from .schemas import Avro, Row
from .table import Table
from .timeline import PLAN, commit_metadata, container

REPLACING = ("insert_overwrite", "insert_overwrite_table", "delete_partition")


class Conflict(Exception):
    """Another commit has changed a partition of this write."""


class Snapshot:
    def __init__(self, table: Table) -> None:
        self.table = hudi_reader.Table(table.root)
        view = self.table.view()
        self.slices, self.commits = view.slices(), view.commits
        self.reader = SliceReader(view, self.table.properties, self.table.schema(view))

    def rows(self, files: Slice) -> dict[str, Row]:
        """By key: this writer never puts one twice into a group."""
        return {stored_key(row, self.table.properties, self.reader.schema.data): row for row in self.reader.rows(files)}


class Write:
    def __init__(self, table: Table, operation: str, plan: bytes = b"") -> None:
        self.table, self.operation, self.time = table, operation, table.timeline.new_time()
        self.action = "deltacommit" if table.is_merge_on_read else "commit"
        self.action = "replacecommit" if operation in REPLACING else "compaction" if plan else self.action
        table.timeline.begin(self.time, self.action, plan)
        self.snapshot, self.files = Snapshot(table), Files(table, self.time)
        self.schema: Avro = None
        self.partitions: set[str] = set()
        self.replaced: dict[str, list[str]] = {}

    def wins(self, later: Change, earlier: Row) -> bool:
        if later.is_plain or self.table.properties["record.merge.mode"] == "COMMIT_TIME_ORDERING":
            return True
        new, old = ([row[field] for field in self.table.ordering_fields] for row in (later.row, earlier))
        return new >= old

    def add(self, schema: Avro, rows: list[Row]) -> None:
        self.schema = schema
        changes: dict[str, dict[str, Change]] = defaultdict(dict)
        for row in rows:
            is_plain = self.operation == "delete"
            change = Change(keys.record_key(row, self.table, schema), row, is_plain, is_plain)
            change.is_delete |= row.get("_hoodie_is_deleted") is True
            by_key = changes[keys.partition_path(row, self.table, schema)]
            if change.key not in by_key or self.wins(change, by_key[change.key].row):
                by_key[change.key] = change
        if self.operation == "insert_overwrite":
            self.replace(list(changes))
        elif self.operation == "insert_overwrite_table":
            self.replace([partition for partition, _ in self.snapshot.slices])
        for partition, by_key in changes.items():
            self.partitions.add(partition)
            self.add_to(partition, list(by_key.values()))

    def replace(self, partitions: list[str]) -> None:
        self.partitions.update(partitions)
        for partition, file_id in self.snapshot.slices:
            if partition in partitions:
                self.replaced.setdefault(partition, []).append(file_id)

    def add_to(self, partition: str, changes: list[Change]) -> None:
        slices = {file_id: files for (path, file_id), files in self.snapshot.slices.items() if path == partition}
        slices = {} if self.operation in REPLACING else slices
        homes = {key: file_id for file_id, files in slices.items() for key in self.snapshot.rows(files)}
        homes = homes if self.operation in ("upsert", "delete") else {}
        groups, new_id = defaultdict(list), f"{uuid.uuid4()}-0"
        for change in changes:
            if change.key in homes:
                groups[homes[change.key]].append(change)
            elif not change.is_delete:
                prefix = f"{keys.bucket(change.key, self.table.buckets):08}" if self.table.buckets else new_id[:8]
                groups[next((old for old in slices if old.startswith(prefix)), prefix + new_id[8:])].append(change)
        for file_id, own in groups.items():
            files = slices.get(file_id)
            if files and self.table.is_merge_on_read:
                self.files.add_log(files, list(self.snapshot.rows(replace(files, logs=[]))), self.schema, own)
            else:
                self.rewrite(partition, file_id, files, own)

    def rewrite(self, partition: str, file_id: str, files: Slice | None, changes: list[Change]) -> None:
        rows = self.snapshot.rows(files) if files else {}
        counts: Counter[str] = Counter()
        for change in changes:
            if change.key in rows and not self.wins(change, rows[change.key]):
                continue
            if change.is_delete:
                counts["numDeletes"] += 1
                del rows[change.key]
            else:
                counts["numUpdateWrites" if change.key in rows else "numInserts"] += 1
                rows[change.key] = self.files.stamped(change, partition)
        self.files.add_base(partition, file_id, files.base if files else None, self.schema, [*rows.values()], **counts)

    def commit(self) -> None:
        """Stricter than it need be: any other commit in one of its partitions is a conflict."""
        for time, other in Snapshot(self.table).commits.items():
            if time not in self.snapshot.commits and any(path in self.partitions for path, _ in touched(other)):
                raise Conflict(f"{time} has committed meanwhile")
        metadata = commit_metadata(self.operation, self.schema, self.files.stats)
        if self.action == "replacecommit":
            metadata["partitionToReplaceFileIds"] = self.replaced
        if self.table.metadata_table:
            self.table.metadata_table.mirror(self.time, self.files.stats)
        self.table.timeline.complete(self.time, self.action, metadata)
        self.files.remove_markers()

    @classmethod
    def compact(cls, table: Table, schema: Avro) -> None:
        slices = [(files, files.base) for files in Snapshot(table).slices.values() if files.logs and files.base]
        if not slices:
            return
        operations = [
            {"partitionPath": files.partition, "fileId": base.file_id, "baseInstantTime": base.time, "metrics": {}}
            | {"dataFilePath": base.name, "deltaFilePaths": [log.name for log in files.logs]}
            for files, base in slices
        ]
        compaction = cls(table, "compact", container(PLAN, {"operations": operations, "version": 2}))
        compaction.schema = schema
        for files, base in slices:
            compaction.rewrite(files.partition, base.file_id, files, [])
        compaction.commit()
