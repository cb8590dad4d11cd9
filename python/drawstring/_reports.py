"""What calls report. Times are instant times, such as "20240305060708000"."""

import json
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Report = TypeVar("Report", bound="DataclassInstance")


@dataclass(frozen=True)
class Commit:
    """A write. `instant` is its requested time, and `completion` is when it became visible.

    A write that changes nothing is not `committed`, and has the times of the table's newest commit. `warnings` say what
    kept the services after it from their work.
    """

    instant: str
    completion: str
    inserted: int
    updated: int
    deleted: int
    replaced_file_groups: int
    committed: bool
    warnings: list[str] = field(hash=False)


@dataclass(frozen=True)
class ServiceReport:
    """What a service did or would do: the files that it rewrites, deletes or protects, and the instants it moves."""

    instant: str | None
    completion: str | None
    files: list[str]
    instants: list[str]


@dataclass(frozen=True)
class Instant:
    """One action on the timeline. `state` is "requested", "inflight" or "completed"."""

    time: str
    action: str
    state: str
    completion: str | None
    archived: bool


@dataclass(frozen=True)
class HistoryEntry:
    """A completed write, compaction or clustering. `files` and `bytes` are what it wrote, and `metadata` its writer's.

    `timestamp` is `completion` as a moment, or None if the table does not say which time zone its timeline is in.
    """

    instant: str
    completion: str
    timestamp: datetime | None
    action: str
    operation: str
    inserted: int
    updated: int
    deleted: int
    files: int
    bytes: int
    replaced_file_groups: int
    metadata: dict[str, str]


@dataclass(frozen=True)
class Extent:
    """The size of what a query reads."""

    partitions: int
    file_groups: int
    logs: int
    bytes: int


@dataclass(frozen=True)
class Explanation:
    """What a query reads, what it would read without its filter, and its files relative to the table."""

    read: Extent
    unfiltered: Extent
    files: list[str]


@dataclass(frozen=True)
class Erasure:
    """The rows and older files erased, the time before which no history is left, and where a value may be `left`."""

    rows: int
    files: list[str]
    history_ends: str | None
    left: list[str]


@dataclass(frozen=True)
class Synced:
    """What a sync did under one name in a catalog. `manifest_files` is set if BigQuery's manifest was written."""

    name: str
    created: bool
    altered: bool
    partitions_added: int
    partitions_dropped: int
    manifest_files: int | None


@dataclass(frozen=True)
class Remedy:
    """What is wrong, what a repair does about it and which rows that costs, and the files that it sets aside."""

    fault: str
    action: str
    files: list[str]


@dataclass(frozen=True)
class Index:
    """A partition of the metadata table. It is `ready` once its build has ended."""

    name: str
    columns: list[str]
    function: str | None
    ready: bool


@dataclass(frozen=True)
class Savepoint:
    instant: str
    comment: str


@dataclass(frozen=True)
class PendingWork:
    """An instant that has not ended. `status` is "running", "failed", "waiting" or "unknown"."""

    instant: str
    action: str
    status: str


@dataclass(frozen=True)
class Setting:
    """`origin` is "option", "stored", "properties", "inferred", "default" or "unknown"."""

    value: str
    origin: str


@dataclass(frozen=True)
class Description:
    """A table's layout, sizes, pending work and settings. `notices` say what needs attention, and what to run."""

    name: str
    location: str
    table_type: str
    version: int
    key: list[str]
    partition_by: list[str]
    ordering: list[str]
    schema: pa.Schema
    partitions: int
    file_groups: int
    base_bytes: int
    log_files: int
    log_bytes: int
    older_bytes: int
    active_commits: int
    pending: list[PendingWork]
    settings: dict[str, Setting]
    notices: list[str]


@dataclass(frozen=True)
class Finding:
    """One thing that an audit found, with the rule of the specification that it concerns."""

    severity: str
    cause: str
    rule: str
    message: str
    files: list[str]
    instants: list[str]
    remedy: str


@dataclass(frozen=True)
class CheckReport:
    """An audit. It is true if the table is healthy; `rows` is None after a quick one."""

    healthy: bool
    rows: int | None
    findings: list[Finding]

    def __bool__(self) -> bool:
        return self.healthy


def build(kind: type[Report], members: dict[str, Any]) -> Report:
    return kind(**{each.name: members[each.name] for each in fields(kind)})


def history_entry(text: str) -> HistoryEntry:
    members = json.loads(text)
    moment = members["timestamp"] and datetime.fromisoformat(members["timestamp"].replace("Z", "+00:00"))
    return build(HistoryEntry, members | {"timestamp": moment})


def parse(kind: type[Report], text: str) -> Report:
    return build(kind, json.loads(text))
