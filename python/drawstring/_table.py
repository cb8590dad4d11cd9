"""The handle on a table, and the audit."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from . import _native
from ._errors import DrawstringError, InputError
from ._input import Data, Operation, input_for, names
from ._query import Origin, Snapshot
from ._reports import (
    CheckReport,
    Commit,
    Description,
    Finding,
    Instant,
    PendingWork,
    Savepoint,
    ServiceReport,
    Setting,
    build,
    parse,
)
from ._transaction import Transaction

Location = str | os.PathLike[str]
Options = Mapping[str, str | int | float | bool]
Validator = Callable[[Snapshot, Snapshot], object]
PlannedService = Literal["compaction", "log_compaction", "clustering", "clean"]


def _texts(options: Options | None) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in (options or {}).items()
    }


def _callback(validator: Validator, origin: Origin) -> "_native._Validator":
    name = getattr(validator, "__name__", repr(validator))

    def call(before: _native.Query, after: _native.Query) -> tuple[str, str] | None:
        try:
            verdict = validator(Snapshot(before, origin), Snapshot(after, origin))
        except DrawstringError as error:
            return error.kind, str(error)
        except Exception as error:  # noqa: BLE001 (whatever a validator raises is its objection)
            return "rejected", f"the validator {name} rejects the write: {error!r}"
        return None if verdict is None or verdict else ("rejected", f"the validator {name} rejects the write")

    return call


class Table(Snapshot):
    """A Hudi table at a path or URL. It holds no snapshot: each call sees the table as it is then.

    `options` have Hudi's names. Each of `validators` is called with the table before and after a write, and rejects
    it by raising or by returning false. Calls release the GIL, and threads can share a table.
    """

    def __init__(
        self, location: Location, options: Options | None = None, validators: Iterable[Validator] = ()
    ) -> None:
        origin = os.fspath(location), _texts(options)
        self._adopt(_native.Table.open(*origin, [_callback(each, origin) for each in validators]), origin[1])

    def _adopt(self, native: _native.Table, options: dict[str, str]) -> None:
        super().__init__(native.query(), (native.location(), options))
        self._native = native

    @classmethod
    def open(cls, location: Location, options: Options | None = None, validators: Iterable[Validator] = ()) -> "Table":
        return cls(location, options, validators)

    @classmethod
    def create(
        cls,
        location: Location,
        *,
        key: str | Iterable[str] = (),
        partition_by: str | Iterable[str] = (),
        ordering: str | None = None,
        type: Literal["cow", "mor"] = "cow",
        name: str | None = None,
        exist_ok: bool = False,
        options: Options | None = None,
        validators: Iterable[Validator] = (),
    ) -> "Table":
        """Creates an empty table, copy-on-write or merge-on-read, whose first write gives it its columns.

        Without a `key` rows can only be added. Between versions of a record the greater `ordering` value wins, or else
        the later write. With `exist_ok` an existing table is opened, whatever its layout.
        """
        if type not in ("cow", "mor"):
            raise InputError(f"a table's type is cow or mor, not {type!r}", "invalid_input")
        origin = os.fspath(location), _texts(options)
        folder = re.sub(r"\W|^(?=\d)", "_", os.path.basename(origin[0].rstrip("/")), flags=re.ASCII)
        layout = {
            "name": name or folder or "table",
            "is_merge_on_read": type == "mor",
            "key": names(key),
            "partition_by": names(partition_by),
            "ordering": ordering,
            "exist_ok": exist_ok,
        }
        callbacks = [_callback(each, origin) for each in validators]
        table = cls.__new__(cls)
        table._adopt(_native.Table.create(origin[0], layout, origin[1], callbacks), origin[1])
        return table

    @property
    def location(self) -> str:
        return self._origin[0]

    @property
    def properties(self) -> dict[str, str]:
        """`hoodie.properties` as it was when the table was opened."""
        return self._native.properties()

    def alter(self, set: Options | None = None, unset: str | Iterable[str] = ()) -> None:
        """Changes the settings that the table stores, for every later call of every process."""
        self._native.alter(_texts(set), names(unset))

    def describe(self) -> Description:
        found = json.loads(self._native.describe())
        found["schema"] = self.read().schema
        found["pending"] = [PendingWork(**work) for work in found["pending"]]
        found["settings"] = {each["key"]: Setting(each["value"], each["origin"]) for each in found["settings"]}
        return build(Description, found)

    def write(self, data: Data, operation: Operation = "upsert") -> Commit:
        """Writes `data` in one commit, again after a conflict. For rows that follow from a read, use `begin`."""
        return parse(Commit, self._native.write(operation, input_for(self._native, operation, data)))

    def delete_where(self, where: str) -> Commit:
        return parse(Commit, self._native.delete_where(where))

    def drop_partitions(self, paths: str | Iterable[str]) -> Commit:
        return parse(Commit, self._native.drop_partitions(names(paths)))

    def begin(self) -> Transaction:
        return Transaction(self._native, self._origin)

    def timeline(self, *, archived: bool = True) -> list[Instant]:
        """The instants in order of requested time."""
        return [parse(Instant, each) for each in self._native.timeline(archived)]

    def check(self, *, quick: bool = False, global_keys: bool = False) -> CheckReport:
        return check(*self._origin, quick=quick, global_keys=global_keys)

    def _service(self, step: str, name: str, instant: str | None = None, comment: str = "") -> list[ServiceReport]:
        return [parse(ServiceReport, each) for each in self._native.service(step, name, instant, comment)]

    def _run(self, name: str, dry_run: bool, instant: str | None = None, comment: str = "") -> list[ServiceReport]:
        return self._service("preview" if dry_run else "run", name, instant, comment)

    def compact(self, *, logs_only: bool = False, dry_run: bool = False) -> list[ServiceReport]:
        """Like every service, it gives one report for each piece of work, so none if there was nothing to do."""
        return self._run("log_compaction" if logs_only else "compaction", dry_run)

    def cluster(self, *, dry_run: bool = False) -> list[ServiceReport]:
        return self._run("clustering", dry_run)

    def clean(self, *, dry_run: bool = False) -> list[ServiceReport]:
        return self._run("clean", dry_run)

    def archive(self, *, dry_run: bool = False) -> list[ServiceReport]:
        return self._run("archive", dry_run)

    def rollback(self, instant: str | None = None, *, dry_run: bool = False) -> list[ServiceReport]:
        """Undoes a pending instant, or every pending write whose heartbeat has expired."""
        return self._run("rollback", dry_run, instant)

    def savepoint(self, instant: str | None = None, comment: str = "", *, dry_run: bool = False) -> ServiceReport:
        """Protects the snapshot at a commit, by default the newest."""
        return self._run("savepoint", dry_run, instant, comment)[0]

    def savepoints(self) -> list[Savepoint]:
        return [parse(Savepoint, each) for each in self._native.savepoints()]

    def delete_savepoint(self, instant: str, *, dry_run: bool = False) -> ServiceReport:
        return self._run("delete_savepoint", dry_run, instant)[0]

    def restore(self, savepoint: str, *, dry_run: bool = False) -> ServiceReport:
        """Undoes every commit after the savepoint."""
        return self._run("restore", dry_run, savepoint)[0]

    def schedule(self, service: PlannedService) -> ServiceReport | None:
        """Publishes a plan for any process to `execute`."""
        return next(iter(self._service("schedule", service)), None)

    def execute(self, service: PlannedService) -> list[ServiceReport]:
        return self._service("execute", service)

    def wait_for_services(self) -> None:
        """Waits for the services that commits started in the background."""
        self._native.wait_for_services()

    def __repr__(self) -> str:
        return f"drawstring.Table({self.location!r})"


def check(
    location: Location, options: Options | None = None, *, quick: bool = False, global_keys: bool = False
) -> CheckReport:
    """Audits any Hudi table without changing it, as `drawstring check` does."""
    text, healthy = _native.check(os.fspath(location), _texts(options), quick, global_keys)
    report = json.loads(text)
    return CheckReport(healthy, report["rows"], [build(Finding, each) for each in report["findings"]])
