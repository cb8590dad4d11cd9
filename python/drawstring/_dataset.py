"""A query as a PyArrow dataset, which is how DuckDB passes its filters and columns down."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from . import _pushdown

if TYPE_CHECKING:
    from ._query import Query


class QueryDataset(ds.FileSystemDataset):  # type: ignore[misc]
    """Every read of a dataset from Python goes through `scanner`, which has the engine do the work.

    Arrow's C++ side, as in a join, does not call it. That finds one Arrow file with all the rows, made on demand.
    """

    def __init__(self, query: "Query", filter: ds.Expression | None = None) -> None:
        self._query, self._filter = query, filter
        form, files = ds.IpcFileFormat(), fs.PyFileSystem(_OnDemand(query, filter))
        super().__init__([form.make_fragment("rows.arrow", files)], query.schema, form, files)

    def filter(self, expression: ds.Expression) -> "QueryDataset":
        return QueryDataset(self._query, self._both(expression))

    def _both(self, other: ds.Expression | None) -> ds.Expression | None:
        return other if self._filter is None else self._filter if other is None else self._filter & other

    def scanner(self, columns: Any = None, filter: ds.Expression | None = None, **options: Any) -> ds.Scanner:
        filter = self._both(filter)
        trees: list[_pushdown.Node | None] = [] if filter is None else [_pushdown.parse(filter)]
        where = _pushdown.condition(trees[0], self.schema) if trees and trees[0] is not None else None
        if isinstance(columns, Mapping):
            trees += map(_pushdown.parse, columns.values())
        elif columns is not None:
            trees += [(name,) for name in columns]
        needed = None
        if columns is not None and all(tree is not None for tree in trees):
            used = set().union(*map(_pushdown.columns_of, trees))
            # Arrow resolves or refuses any other name, such as a dotted one.
            needed = [name for name in self.schema.names if name in used] if used <= set(self.schema.names) else None
        return ds.Scanner.from_batches(self._query._scan(needed, where), columns=columns, filter=filter, **options)

    def __reduce__(self) -> Any:
        raise TypeError("a query's dataset cannot be pickled; open the table in the other process")


class _OnDemand(fs.FSSpecHandler):  # type: ignore[misc]
    """A file system whose every file holds the rows. Its base class supplies the methods that a scan never calls."""

    def __init__(self, query: "Query", filter: ds.Expression | None) -> None:
        super().__init__(query)
        self._filter = filter

    def get_type_name(self) -> str:
        return "drawstring"

    def open_input_file(self, path: str) -> pa.BufferReader:
        rows, sink = QueryDataset(self.fs, self._filter).to_table(), pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema) as writer:
            writer.write_table(rows)
        return pa.BufferReader(sink.getvalue())
