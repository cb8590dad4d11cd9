"""Merges, built clause by clause as in `deltalake`."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _native
from ._errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Self

Result = TypeVar("Result")
NAME = r"""`(?:[^`]|``)*`|"(?:[^"]|"")*"|\w+"""


def _bare(name: str) -> str:
    return name[1:-1].replace(2 * name[0], name[0]) if name[0] in '`"' else name


def column_name(given: str) -> str:
    """`deltalake` wants odd names in backticks. Here they are optional."""
    return _bare(given) if isinstance(given, str) and re.fullmatch(NAME, given) else given


class Merger(Generic[Result]):
    """The clauses of a merge. The first whose `predicate` holds applies to a row, and nothing happens until `execute`.

    Predicates and the values of `updates` are SQL, in which a column is `source.NAME` or `target.NAME`.
    """

    def __init__(
        self, table: _native.Table, on: str | None, source: str, target: str, run: Callable[[dict[str, Any]], Result]
    ) -> None:
        self._sides, self._run = {source.lower(): "source", target.lower(): "target"}, run
        self._clauses: list[dict[str, Any]] = []
        if len(self._sides) < 2:
            raise InputError("the source and the target need different aliases", "invalid_input")
        self._in_any_partition = on is not None and self._ignores_partitions(on, *table.layout())

    def _ignores_partitions(self, on: str, key: list[str], partitions: list[str]) -> bool:
        """Refuses a join on anything but the key, with or without the partition columns."""
        side = rf"(source|target)\.((?:{NAME})(?:\.(?:{NAME}))*)"
        text, joined = self._unaliased(on), set()
        for equality in re.finditer(rf"{side}\s*==?\s*{side}", text):
            left, right = (".".join(map(_bare, re.findall(NAME, equality[at]))).lower() for at in (2, 4))
            if left == right and equality[1] != equality[3]:
                joined.add(left)
                text = text.replace(equality[0], " ", 1)
        keys, folders = {each.lower() for each in key}, {each.lower() for each in partitions}
        if not re.fullmatch(r"([\s()]|and\b)*", text, re.IGNORECASE) or joined not in (keys, keys | folders):
            wanted = " AND ".join(f"target.{each} = source.{each}" for each in key) or "and it has none"
            raise InputError(
                f"a merge matches rows by the table's key ({wanted}); give other conditions to its clauses",
                "invalid_input",
            )
        return not folders <= joined

    def _unaliased(self, sql: str) -> str:
        def replace(token: re.Match[str]) -> str:
            side = token[1] and self._sides.get(_bare(token[1]).lower())
            return side + token[2] if side and token[2] else token[0]

        # Quoted text and the later parts of a dotted name are matched too, so that they stay as they are.
        return re.sub(rf"'[^']*'|({NAME})((?:\.(?:{NAME}))*)", replace, sql) if isinstance(sql, str) else sql

    def _add(self, when: str, predicate: str | None, updates: Mapping[str, str] | None = None) -> "Self":
        values = {
            column_name(self._unaliased(column).removeprefix("target.")): self._unaliased(value)
            for column, value in (updates or {}).items()
        }
        self._clauses.append({"when": when, "predicate": predicate and self._unaliased(predicate), "updates": values})
        return self

    def when_matched_update(self, updates: Mapping[str, str], predicate: str | None = None) -> "Self":
        """Sets these columns of a stored row whose key the source has."""
        return self._add("matched_update", predicate, updates)

    def when_matched_update_all(self, predicate: str | None = None) -> "Self":
        """Sets each column that the source has."""
        return self._add("matched_update_all", predicate)

    def when_matched_delete(self, predicate: str | None = None) -> "Self":
        """Deletes a stored row whose key the source has."""
        return self._add("matched_delete", predicate)

    def when_not_matched_insert(self, updates: Mapping[str, str], predicate: str | None = None) -> "Self":
        """Adds a row with these columns for a key that only the source has."""
        return self._add("not_matched_insert", predicate, updates)

    def when_not_matched_insert_all(self, predicate: str | None = None) -> "Self":
        """Adds the source's row for a key that only the source has."""
        return self._add("not_matched_insert_all", predicate)

    def when_not_matched_by_source_update(self, updates: Mapping[str, str], predicate: str | None = None) -> "Self":
        """Sets these columns of a stored row whose key the source lacks."""
        return self._add("not_matched_by_source_update", predicate, updates)

    def when_not_matched_by_source_delete(self, predicate: str | None = None) -> "Self":
        """Deletes a stored row whose key the source lacks."""
        return self._add("not_matched_by_source_delete", predicate)

    def execute(self) -> Result:
        """Reads the source and makes the changes."""
        return self._run({"clauses": self._clauses, "in_any_partition": self._in_any_partition})
