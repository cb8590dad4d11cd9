"""Changes to a table's columns and stored settings."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from . import _native
from ._errors import InputError
from ._input import Options, names, texts


def _type(given: pa.DataType | str) -> pa.DataType:
    try:
        return pa.type_for_alias(given) if isinstance(given, str) else given
    except ValueError:
        raise InputError(f"{given!r} names no type; give one such as pyarrow.int64()", "invalid_input") from None


class Alterer:
    """`Table.alter`. A change to columns is one commit that rewrites no data. A dotted path names a nested field."""

    def __init__(self, table: _native.Table) -> None:
        self._table = table

    def __call__(self, set: Options | None = None, unset: str | Iterable[str] = ()) -> None:
        """Changes the settings that the table stores, for every later call of every process."""
        self._table.alter(texts(set), names(unset))

    def add_columns(self, fields: pa.Field | Iterable[pa.Field] | Mapping[str, pa.DataType | str]) -> None:
        """Adds columns, which are null in the rows that the table has."""
        if not isinstance(fields, Mapping):
            fields = {each.name: each.type for each in pa.schema([fields] if isinstance(fields, pa.Field) else fields)}
        self._table.alter_columns([{"action": "add", "column": name, "type": _type(it)} for name, it in fields.items()])

    def rename_column(self, column: str, name: str) -> None:
        """Gives a column another name, under which older files are read too."""
        self._table.alter_columns([{"action": "rename", "column": column, "name": name}])

    def drop_columns(self, columns: str | Iterable[str]) -> None:
        """Removes columns. Their values stay in the files until those are rewritten."""
        self._table.alter_columns([{"action": "drop", "column": column} for column in names(columns)])

    def set_column_type(self, column: str, type: pa.DataType | str) -> None:
        """Gives a column a type that holds every value of its present one."""
        self._table.alter_columns([{"action": "retype", "column": column, "type": _type(type)}])
