"""What a write takes."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import pyarrow as pa

from . import _native
from ._errors import InputError

Operation = Literal[
    "upsert", "partial_upsert", "insert", "bulk_insert", "delete", "insert_overwrite", "insert_overwrite_table"
]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Files:
    """CSV, JSON, Parquet or Arrow files, or folders of them, read as `drawstring write` reads them.

    `options` are that command's flags for input: `delimiter=";"`, `decimal_comma=True`, `null=["NA", "-"]`.
    """

    def __init__(self, *paths: str | os.PathLike[str], **options: str | int | Sequence[str]) -> None:
        # The command takes a lone dash for stdin.
        self._paths = ["./-" if path == "-" else path for path in (os.fspath(each) for each in paths)]
        self._flags: list[str] = []
        for name, given in options.items():
            flag = "--" + name.replace("_", "-")
            values = [given] if isinstance(given, str | int) else given
            self._flags += [flag if value is True else f"{flag}={value}" for value in values if value is not False]


Rows = ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Data = Rows | Files | str | os.PathLike[str]


def input_for(table: _native.Table, operation: Operation, data: Data) -> object:
    if isinstance(data, str | os.PathLike):
        data = Files(data)
    if operation == "partial_upsert" and isinstance(data, list | tuple):
        columns = {frozenset(row) for row in data if isinstance(row, Mapping)}
        if len(columns) > 1:
            odd = min(frozenset.union(*columns) - frozenset.intersection(*columns))
            raise InputError(f"only some rows of a partial upsert have column `{odd}`", "invalid_input")
    return _native.Files(table, operation, data._paths, data._flags) if isinstance(data, Files) else as_stream(data)


def as_stream(data: Rows) -> object:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas is not None and isinstance(data, pandas.DataFrame):
            # Row numbers that a filter has left with gaps would otherwise become a column.
            frame = pa.Table.from_pandas(data, preserve_index=any(name is not None for name in data.index.names))
            for position, column in enumerate(frame.columns):
                # pandas makes doubles of a column without any value, which in truth has no type.
                if column.type == pa.float64() and 0 < column.null_count == len(column):
                    frame = frame.set_column(position, frame.column_names[position], pa.nulls(len(column)))
            return frame
        if polars is not None and isinstance(data, polars.DataFrame):
            # Polars exports a column of nulls with a buffer that the Arrow format does not have, and PyArrow drops.
            return pa.table(data)
        if hasattr(data, "__arrow_c_stream__"):
            return data
        if isinstance(data, Mapping):
            return pa.table(dict(data))
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            # PyArrow alone would take the columns from the first row, and drop the others.
            columns = dict.fromkeys(name for row in data for name in row)
            return pa.table({name: [row.get(name) for row in data] for name in columns})
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"the input cannot be read: {error}", "invalid_input") from error
    raise TypeError(
        f"expected a path, an Arrow stream, a data frame, a dict of columns or a list of rows, not {type(data)}"
    )


def names(given: str | Iterable[str]) -> list[str]:
    """A lone name is not a list of its letters."""
    return [given] if isinstance(given, str) else list(given)
