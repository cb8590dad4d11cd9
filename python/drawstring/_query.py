"""Queries."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from . import _native
from ._input import names

Origin = tuple[str, dict[str, str]]
"""The location and the options with which another process opens the table."""


class Query:
    """Rows of one snapshot, in no particular order. Each use reads them anew.

    It is an Arrow stream, so `pyarrow.table(query)`, `polars.DataFrame(query)` and DuckDB take it without a copy.
    Errors that arise while another library reads it have that library's types.
    """

    def __init__(self, native: _native.Query, origin: Origin) -> None:
        self._native = native
        self._origin = origin
        self.schema: pa.Schema = native.schema()

    @property
    def checkpoint(self) -> str | None:
        """The time to give as `since` to read what changes after these rows."""
        return self._native.stream().checkpoint

    def count(self) -> int:
        return self._native.count()

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self._native.stream()) as reader:
            yield from reader

    def to_arrow(self) -> pa.Table:
        with reading(self._native.stream()) as reader:
            return reader.read_all()

    def to_pandas(self) -> Any:
        """A data frame whose columns share the Arrow arrays."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<drawstring.Query of {', '.join(self.schema.names)}>"


@contextmanager
def reading(stream: _native.Stream) -> Iterator[pa.RecordBatchReader]:
    """Reads a stream, and gives its errors their own types."""
    try:
        yield pa.RecordBatchReader.from_stream(stream)
    except (pa.ArrowException, OSError):
        stream.raise_failure()
        raise


class Snapshot:
    """Something to query: a table, a transaction, or what a validator is shown."""

    def __init__(self, whole: _native.Query, origin: Origin) -> None:
        self._whole = whole
        self._origin = origin

    def read(
        self,
        columns: str | Iterable[str] | None = None,
        where: str | None = None,
        *,
        as_of: str | None = None,
        since: str | None = None,
        until: str | None = None,
        read_optimized: bool = False,
        cdc: bool = False,
        meta: bool = False,
    ) -> Query:
        """The arguments are those of `drawstring read`.

        `where` is a SQL condition. A time is an instant time, a date, or a date and time. `since` (exclusive) and
        `until` choose commits by completion time, and `cdc` gives each change as a row. `meta` adds Hudi's columns.
        """
        choices = {
            "columns": None if columns is None else names(columns),
            "filter": where,
            "as_of": as_of,
            "since": since,
            "until": until,
            "read_optimized": read_optimized,
            "cdc": cdc,
            "meta": meta,
        }
        return Query(self._whole.narrow(choices), self._origin)
