"""What a write takes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import pyarrow as pa

from ._errors import InputError

Operation = Literal["upsert", "insert", "bulk_insert", "delete", "insert_overwrite", "insert_overwrite_table"]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data = ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def as_stream(data: Data) -> object:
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
    raise TypeError(f"expected an Arrow stream, a data frame, a dict of columns or a list of rows, not {type(data)}")


def names(given: str | Iterable[str]) -> list[str]:
    """A lone name is not a list of its letters."""
    return [given] if isinstance(given, str) else list(given)
