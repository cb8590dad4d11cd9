"""Queries."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from . import _native
from ._input import names
from ._reports import Explanation, Extent
from ._sql import Time, time_text

Origin = tuple[str, dict[str, str]]
"""The location and the options with which another process opens the table."""


class Query:
    """Rows of one snapshot, in no particular order. Each use reads them anew.

    It is an Arrow stream, so `pyarrow.table(query)`, `polars.DataFrame(query)` and DuckDB take it without a copy.
    For their filters and columns to reach the engine, use `to_pyarrow_dataset` or `to_polars`. Errors that arise while
    another library reads it have that library's types.
    """

    def __init__(self, native: _native.Query, origin: Origin, is_limited: bool = False) -> None:
        self._native = native
        self._is_limited = is_limited
        self._origin = origin
        self.schema: pa.Schema = native.schema()

    @property
    def checkpoint(self) -> str | None:
        """The time to give as `since` to read what changes after these rows."""
        return self._native.stream().checkpoint

    def count(self) -> int:
        """The number of rows, for which it decodes only what the merge and the filter need."""
        return self._native.count()

    def explain(self) -> Explanation:
        """Plans the query without reading rows, and says what its filter spares it."""
        plan = json.loads(self._native.explain())
        return Explanation(Extent(**plan["read"]), Extent(**plan["unfiltered"]), plan["files"])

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

    def to_pyarrow_dataset(self) -> Any:
        """A `pyarrow.dataset.Dataset`. The filters and columns of its scans, and so of DuckDB's, reach the engine."""
        from ._dataset import QueryDataset

        return QueryDataset(self)

    def to_polars(self) -> Any:
        """A `polars.LazyFrame`, whose filters and columns reach the engine."""
        from ._polars import lazy_frame

        return lazy_frame(self)

    def _scan(self, columns: list[str] | None, where: str | None) -> pa.RecordBatchReader:
        # The engine filters before it limits, which would let other rows in.
        narrowed = self._native.narrow({"columns": columns, "where": None if self._is_limited else where})
        return pa.RecordBatchReader.from_stream(narrowed.stream())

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
        limit: int | None = None,
        as_of: Time | None = None,
        since: Time | None = None,
        until: Time | None = None,
        read_optimized: bool = False,
        cdc: bool = False,
        meta: bool = False,
    ) -> Query:
        """The arguments are those of `drawstring read`.

        `where` is a SQL condition. A time is a `datetime`, a `date`, or as text one of those or an instant time. `since`
        (exclusive) and `until` choose commits by completion time, and `cdc` gives each change as a row. `meta` adds
        Hudi's columns. A `limit` may give any of the rows.
        """
        choices = {
            "columns": None if columns is None else names(columns),
            "where": where,
            "limit": limit,
            "as_of": time_text(as_of),
            "since": time_text(since),
            "until": time_text(until),
            "read_optimized": read_optimized,
            "cdc": cdc,
            "meta": meta,
        }
        return Query(self._whole.narrow(choices), self._origin, limit is not None)

    @property
    def schema(self) -> pa.Schema:
        """The data columns. There are none before the first write."""
        return self.read().schema

    def files(self, where: str | None = None, *, as_of: Time | None = None) -> list[str]:
        """The base files and logs that a query reads, relative to the table."""
        return self.read(where=where, as_of=as_of).explain().files

    def to_pyarrow_table(self, columns: str | Iterable[str] | None = None, where: str | None = None) -> pa.Table:
        """Short for `read(columns, where).to_arrow()`."""
        return self.read(columns, where).to_arrow()

    def to_pandas(self, columns: str | Iterable[str] | None = None, where: str | None = None) -> Any:
        """Short for `read(columns, where).to_pandas()`."""
        return self.read(columns, where).to_pandas()

    def to_pyarrow_dataset(self) -> Any:
        """Short for `read().to_pyarrow_dataset()`."""
        return self.read().to_pyarrow_dataset()

    def to_polars(self) -> Any:
        """Short for `read().to_polars()`."""
        return self.read().to_polars()
