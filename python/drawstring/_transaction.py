"""Transactions."""

from collections.abc import Iterable
from types import TracebackType
from typing import TYPE_CHECKING

from . import _native
from ._input import Data, Operation, input_for, names
from ._query import Origin, Snapshot
from ._reports import Commit, parse

if TYPE_CHECKING:
    from typing_extensions import Self


class Transaction(Snapshot):
    """Reads and one write on one snapshot. Reads do not see the write.

    The commit raises `ConflictError` if another write has changed what this one changes. As a context manager it
    commits what the block wrote, or aborts if the block raises.
    """

    def __init__(self, table: _native.Table, origin: Origin) -> None:
        self._table, self._native = table, table.begin()
        super().__init__(self._native.query(), origin)
        self._has_work = False
        self.committed: Commit | None = None

    def write(self, data: Data, operation: Operation = "upsert") -> None:
        stream = input_for(self._table, operation, data)
        self._has_work = True
        self._native.write(operation, stream)

    def delete_where(self, where: str) -> None:
        self._has_work = True
        self._native.delete_where(where)

    def drop_partitions(self, paths: str | Iterable[str]) -> None:
        self._has_work = True
        self._native.drop_partitions(names(paths))

    def set_metadata(self, key: str, value: str) -> None:
        """Records a value in the commit's extra metadata."""
        self._has_work = True
        self._native.set_metadata(key, value)

    def if_unchanged_since(self, time: str) -> None:
        """Also conflicts with writes that completed after `time`, such as the checkpoint of an earlier query."""
        self._native.if_unchanged_since(time)

    def commit(self) -> Commit:
        self._has_work = False
        self.committed = parse(Commit, self._native.commit())
        return self.committed

    def abort(self) -> None:
        self._has_work = False
        self._native.abort()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if error is None and self._has_work:
            self.commit()
        else:
            self.abort()
