"""The writes that a table and a transaction share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypedDict

from . import _native
from ._errors import InputError
from ._input import Data, Operation, Quarantine, input_for, names
from ._merge import Merger, Result, column_name
from ._query import Snapshot
from ._sql import Time, literal, time_text

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Terms(TypedDict, total=False):
    """The keyword arguments of each write of a table, and of `Table.begin` for all the writes of a transaction."""

    custom_metadata: Mapping[str, str]
    """Recorded in the commit, where `history` shows it."""
    app_id: str
    app_version: int
    """The write does nothing if `app_id` has committed this version or a later one."""
    require: str
    """A SQL condition that every stored row of the write must meet."""
    if_unchanged_since: Time
    """The write also conflicts with those that completed after this time, and is not retried."""
    quarantine: Quarantine
    """Is given each row that would have the write refused, as a dict, with the reason. The other rows are written."""


def under(table: _native.Table, terms: Terms, serializable: bool = False) -> _native.Table:
    if unknown := set(terms) - Terms.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; there are {', '.join(Terms.__annotations__)}")
    if (receiver := terms.get("quarantine")) is not None and not callable(receiver):
        raise TypeError(f"`quarantine` is a function of a row and a reason, not {receiver!r}")
    since = time_text(terms.get("if_unchanged_since"))
    receive = None if receiver is None else lambda row, reason: receiver(row.to_pylist()[0], reason)
    return table.with_terms({**terms, "if_unchanged_since": since, "quarantine": receive, "serializable": serializable})


class Writes(Snapshot, ABC, Generic[Result]):
    _table: _native.Table
    _quarantine: Quarantine | None = None

    @abstractmethod
    def _change(self, kind: str, given: dict[str, Any], terms: Terms) -> Result:
        """Makes one write."""

    def write(self, data: Data, operation: Operation = "upsert", **terms: "Unpack[Terms]") -> Result:
        """Writes `data`: Arrow data, a data frame, columns, rows, a list or generator of those, or files.

        An "upsert" replaces the rows of its keys, and a "partial_upsert" only the columns that `data` has. An
        "insert_overwrite" replaces the partitions that its rows lie in, which `require` can confine.
        """
        with input_for(self._table, operation, data, terms.get("quarantine", self._quarantine)) as stream:
            return self._change("write", {"operation": operation, "data": stream}, terms)

    def update(
        self,
        updates: Mapping[str, str] | None = None,
        new_values: Mapping[str, object] | None = None,
        predicate: str | None = None,
        **terms: "Unpack[Terms]",
    ) -> Result:
        """Sets columns of the rows that pass the SQL `predicate`, or of all.

        `updates` are SQL, as in `{"price": "price * 2"}`, and `new_values` are Python's, as in `{"state": "paid"}`.
        """
        given = [*(updates or {}).items(), *((name, literal(value)) for name, value in (new_values or {}).items())]
        values = {column_name(name): value for name, value in given}
        if not given or len(values) < len(given):
            raise InputError("an update needs `updates` or `new_values`, with each column once", "invalid_input")
        return self._change("update", {"updates": values, "predicate": predicate}, terms)

    def merge(
        self,
        source: Data,
        predicate: str | None = None,
        source_alias: str = "source",
        target_alias: str = "target",
        **terms: "Unpack[Terms]",
    ) -> Merger[Result]:
        """Starts a merge of `source`, whose rows are matched with the stored ones by the table's key.

        A `predicate` can only equate the key columns, with or without the partition columns. Without those a key
        matches in any partition.
        """

        def run(given: dict[str, Any]) -> Result:
            with input_for(self._table, "partial_upsert", source, terms.get("quarantine", self._quarantine)) as stream:
                return self._change("merge", given | {"data": stream}, terms)

        return Merger(self._table, predicate, source_alias, target_alias, run)

    def delete(self, predicate: str | None = None, **terms: "Unpack[Terms]") -> Result:
        """Deletes the rows that pass the SQL `predicate`, or all."""
        return self.delete_where("TRUE" if predicate is None else predicate, **terms)

    def delete_where(self, where: str, **terms: "Unpack[Terms]") -> Result:
        """As `delete`, but the condition cannot be left out."""
        return self._change("delete", {"predicate": where}, terms)

    def drop_partitions(self, paths: str | Iterable[str], **terms: "Unpack[Terms]") -> Result:
        """Removes whole partitions, given by their paths such as "2024/03" or "city=Oslo"."""
        return self._change("drop_partitions", {"paths": names(paths)}, terms)
