"""What calls report. Times are instant times, such as "20240305060708000"."""

import json
from dataclasses import dataclass, fields
from typing import Any, TypeVar

Report = TypeVar("Report", "Commit", "ServiceReport", "Instant", "Savepoint", "Finding")


@dataclass(frozen=True)
class Commit:
    """A write. `instant` is its requested time, and `completion` is when it became visible."""

    instant: str
    completion: str
    inserted: int
    updated: int
    deleted: int
    replaced_file_groups: int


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
class Savepoint:
    instant: str
    comment: str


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
    return kind(**{field.name: members[field.name] for field in fields(kind)})


def parse(kind: type[Report], text: str) -> Report:
    return build(kind, json.loads(text))
