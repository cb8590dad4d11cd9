"""What calls take: rows, files, names and options."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Literal, Protocol

import pyarrow as pa

from . import _native
from ._errors import InputError

Options = Mapping[str, str | int | float | bool]
Quarantine = Callable[[dict[str, Any], str], object]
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
Data = Rows | Iterable[Rows] | Files | str | os.PathLike[str]


@contextmanager
def input_for(
    table: _native.Table, operation: Operation, data: Data, quarantine: Quarantine | None
) -> Iterator[object]:
    """What the engine reads. If a generator of the input raises, so does the block, with that exception."""
    if isinstance(data, str | os.PathLike):
        data = Files(data)
    if isinstance(data, Files):
        receive = None if quarantine is None else lambda row, reason: quarantine(json.loads(row), reason)
        yield _native.Files(table, operation, data._paths, data._flags, receive)
        return
    failures: list[Exception] = []
    try:
        yield _streams(table, data, operation, failures)
    except InputError:
        if failures:
            raise failures[0] from None
        raise


def _streams(table: _native.Table, data: Any, operation: Operation, failures: list[Exception]) -> object:
    """One Arrow stream, or an iterator of them."""
    is_one = hasattr(data, "__arrow_c_stream__") or hasattr(type(data), "columns") or isinstance(data, Mapping | bytes)
    if is_one or not isinstance(data, Iterable):
        return as_stream(data)
    parts = iter(data)
    try:
        first = next(parts)
    except StopIteration:
        return table.query().schema().empty_table()
    if isinstance(first, Mapping):
        rows = [first, *parts]
        columns = {frozenset(row) for row in rows if isinstance(row, Mapping)}
        if operation == "partial_upsert" and len(columns) > 1:
            odd = min(frozenset.union(*columns) - frozenset.intersection(*columns))
            raise InputError(f"only some rows of a partial upsert have column `{odd}`", "invalid_input")
        return as_stream(rows)
    head = pa.RecordBatchReader.from_stream(as_stream(first))

    def later() -> Iterator[pa.RecordBatchReader]:
        try:
            for part in parts:
                reader = pa.RecordBatchReader.from_stream(as_stream(part))
                if sorted(reader.schema.names) != sorted(head.schema.names):
                    fault = f"it has the columns {reader.schema.names}, not {head.schema.names}"
                    raise InputError(f"a batch of the input does not fit the first: {fault}", "invalid_input")
                yield reader
        except Exception as error:
            # The engine keeps only an error's text.
            failures.append(error)
            raise

    return chain([head], later())


def as_stream(data: Rows) -> object:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas is not None and isinstance(data, pandas.DataFrame):
            copies = [name for name in data.index.names if name is not None and name in data.columns]
            data = data.reset_index(level=copies, drop=True) if copies else data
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
        "expected a path, an Arrow stream, a data frame, a dict of columns, or a list or generator of rows or batches, "
        f"not {type(data).__name__}"
    )


def texts(options: Options | None) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in (options or {}).items()
    }


def names(given: str | Iterable[str]) -> list[str]:
    """A lone name is not a list of its letters."""
    return [given] if isinstance(given, str) else list(given)
