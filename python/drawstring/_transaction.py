"""Transactions."""

from types import TracebackType
from typing import TYPE_CHECKING, Any

from . import _native
from ._query import Origin
from ._reports import Commit, parse
from ._sql import Time, time_text
from ._writes import Terms, Writes

if TYPE_CHECKING:
    from typing_extensions import Self


class Transaction(Writes[None]):
    """Reads and writes on one snapshot, which commit together. Each sees the writes before it.

    The commit raises `ConflictError` if another write has changed what this one changes, or if it is serializable what
    it read. As a context manager it commits what the block wrote, or aborts if the block raises.
    """

    def __init__(self, table: _native.Table, origin: Origin, terms: Terms) -> None:
        self._table, self._native = table, table.begin()
        super().__init__(self._native.query(), origin)
        self._has_work = bool(terms.get("custom_metadata") or terms.get("app_id"))
        self._quarantine = terms.get("quarantine")
        self.committed: Commit | None = None

    def _change(self, kind: str, given: dict[str, Any], terms: Terms) -> None:
        if terms:
            raise TypeError(f"{min(terms)!r} holds for a whole transaction, so give it to `begin`")
        self._has_work = True
        self._native.change(kind, given)
        self._whole = self._native.query()

    def set_metadata(self, key: str, value: str) -> None:
        """Records a value in the commit's extra metadata."""
        self._has_work = True
        self._native.set_metadata(key, value)

    def if_unchanged_since(self, time: Time) -> None:
        """Also conflicts with writes that completed after `time`, such as the checkpoint of an earlier query."""
        self._native.if_unchanged_since(time_text(time) or "")

    def commit(self) -> Commit:
        """Makes all the writes visible at once."""
        self._has_work = False
        self.committed = parse(Commit, self._native.commit())
        return self.committed

    def abort(self) -> None:
        """Gives the writes up, and removes their files."""
        self._has_work = False
        self._native.abort()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if error is None and self._has_work:
            self.commit()
        else:
            self.abort()
