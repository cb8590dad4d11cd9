"""The table's schema, and that of each file: docs/format/schemas.md."""

import json
from dataclasses import dataclass

from .keys import partition_fields
from .properties import Properties
from .slices import View
from .timeline import FILE_NAME, Instant
from .types import Field, Type, from_avro, from_history

META_COLUMNS = [
    f"_hoodie_{name}" for name in ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
]
OPERATION = "_hoodie_operation"


@dataclass
class Schema:
    data: Type  # A record of the data columns.
    versions: dict[int, Type]  # The schema history.

    def version_at(self, time: str) -> Type | None:
        earlier = [version for version in self.versions if version <= int(time)]
        return self.versions[max(earlier)] if earlier else None


def table_schema(view: View, properties: Properties) -> Schema:
    in_past = view.limit is not None
    commits = [commit for commit in view.commits.values() if commit.extra("schema")]
    commits = commits or [commit for commit in view.timeline.commits.values() if commit.extra("schema")]
    newest = max(commits, key=lambda c: (c.is_write, c.completion if in_past else c.time), default=None)
    created = from_avro(json.loads(properties.get("table.create.schema", '{"type": "record", "fields": []}')))
    if newest:
        time, completion = newest.time, newest.completion
        for other in commits:
            if other.is_write and (other.time < time) == (other.completion > completion) and extends(other, newest):
                newest = other
    record = from_avro(json.loads(newest.extra("schema"))) if newest else created
    versions = {}
    if newest and newest.extra("latest_schema"):
        current = json.loads(newest.extra("latest_schema"))
        record = from_history(current)
        versions = {number: version for number, version in history(view).items() if number <= current["version_id"]}

    fields = [field for field in record.fields if field.name not in (*META_COLUMNS, OPERATION)]
    if properties.flag("datasource.write.drop.partition.columns"):
        absent = [name for name in partition_fields(properties) if not record.find(name)]
        fields += [Field(name, created.find(name) or Type("string")) for name in absent]
    return Schema(Type("record", fields), versions)


def extends(commit: Instant, other: Instant) -> bool:
    own, theirs = (from_avro(json.loads(one.extra("schema"))).leaves() for one in (commit, other))
    versions = [json.loads(one.extra("latest_schema") or "{}").get("version_id", -1) for one in (commit, other)]
    if (max(versions) >= 0 and versions[0] <= versions[1]) or not own.keys() >= theirs.keys():
        return False
    is_wider = any(own[path].is_wider_than(theirs[path]) for path in theirs)
    return len(own) > len(theirs) or (is_wider and not any(theirs[path].is_wider_than(own[path]) for path in theirs))


def history(view: View) -> dict[int, Type]:
    files = []
    for file in (view.root / ".hoodie" / ".schema").glob("*.schemacommit"):
        if name := FILE_NAME.fullmatch(file.name):
            files.append((name[1] in view.timeline.commits, name[1], file))
    schemas = json.loads(max(files)[2].read_bytes())["schemas"] if files else []
    return {schema["version_id"]: from_history(schema) for schema in schemas}
