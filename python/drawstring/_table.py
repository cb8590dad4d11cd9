"""The handle on a table, and the audit."""

import json
import os
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._alter import Alterer
from ._errors import DrawstringError, InputError
from ._input import Options, names, texts
from ._query import Origin, Snapshot
from ._reports import (
    CheckReport,
    Commit,
    Description,
    Finding,
    HistoryEntry,
    PendingWork,
    Setting,
    build,
    history_entry,
    parse,
)
from ._services import Services
from ._transaction import Transaction
from ._writes import Terms, Writes, under

if TYPE_CHECKING:
    from typing_extensions import Unpack

Location = str | os.PathLike[str]
Validator = Callable[[Snapshot, Snapshot], object]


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


class Table(Writes[Commit], Services):
    """A Hudi table at a path or URL. It holds no snapshot: each call sees the table as it is then.

    `options` have Hudi's names. Each of `validators` is called with the table before and after a write, and rejects
    it by raising or by returning false. Calls release the GIL, and threads can share a table.

    Each write is one commit, which is tried again after a conflict, and takes the keyword arguments in `Terms`. For
    rows that follow from a read, use `begin`.
    """

    def __init__(
        self, location: Location, options: Options | None = None, validators: Iterable[Validator] = ()
    ) -> None:
        origin = os.fspath(location), texts(options)
        self._adopt(_native.Table.open(*origin, [_callback(each, origin) for each in validators]), origin[1])

    def _adopt(self, native: _native.Table, options: dict[str, str]) -> None:
        super().__init__(native.query(), (native.location(), options))
        self._table = native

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
        origin = os.fspath(location), texts(options)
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
        return self._table.properties()

    @property
    def alter(self) -> Alterer:
        """Changes columns, as in `alter.add_columns(...)`, or stored settings, as in `alter(set={...})`."""
        return Alterer(self._table)

    def describe(self) -> Description:
        """The layout, sizes, pending work and settings, and in `notices` why the table is slow and what to run."""
        found = json.loads(self._table.describe())
        found["schema"] = self.schema
        found["pending"] = [PendingWork(**work) for work in found["pending"]]
        found["settings"] = {each["key"]: Setting(each["value"], each["origin"]) for each in found["settings"]}
        return build(Description, found)

    def history(self, limit: int | None = None) -> list[HistoryEntry]:
        """The commits with their counts and metadata, the newest first."""
        return [history_entry(each) for each in self._table.history({"limit": limit})]

    def check(self, *, quick: bool = False, global_keys: bool = False) -> CheckReport:
        """Audits the table without changing it. A `quick` audit reads no rows."""
        return check(*self._origin, quick=quick, global_keys=global_keys)

    def _change(self, kind: str, given: dict[str, Any], terms: Terms) -> Commit:
        return parse(Commit, under(self._table, terms).change(kind, given))

    def begin(self, *, serializable: bool = False, **terms: "Unpack[Terms]") -> Transaction:
        """Starts a transaction. If `serializable`, it also conflicts with a write that changes what it has read."""
        return Transaction(under(self._table, terms, serializable), self._origin, terms)

    def transaction_version(self, app_id: str) -> int | None:
        """The last `app_version` that was committed with this `app_id`."""
        return self._table.app_version(app_id)

    def ingest(self, source: "Table | Location", name: str | None = None, **terms: "Unpack[Terms]") -> Commit | None:
        """Commits what has changed in another table since the last call, deletes included, exactly once.

        The position is kept under `name`, by default the source's location. Gives None if there is no new commit.
        """
        source = source if isinstance(source, Table) else Table(source)
        done = under(self._table, terms).ingest(source._table, name or source.location)
        return None if done is None else parse(Commit, done)

    def __repr__(self) -> str:
        return f"drawstring.Table({self.location!r})"


def check(
    location: Location, options: Options | None = None, *, quick: bool = False, global_keys: bool = False
) -> CheckReport:
    """Audits any Hudi table without changing it, as `drawstring check` does."""
    text, healthy = _native.check(os.fspath(location), texts(options), quick, global_keys)
    report = json.loads(text)
    return CheckReport(healthy, report["rows"], [build(Finding, each) for each in report["findings"]])
