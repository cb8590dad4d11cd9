"""A query as a lazy frame. Polars could scan the query's dataset, but its filters would then treat NaN as Arrow does."""

import io
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from ._pushdown import Call, Node, condition

if TYPE_CHECKING:
    from ._query import Query

FUNCTIONS = {
    "Eq": "equal",
    "NotEq": "not_equal",
    "Lt": "less",
    "LtEq": "less_equal",
    "Gt": "greater",
    "GtEq": "greater_equal",
    "And": "and",
    "Or": "or",
    "Not": "invert",
    "IsNull": "is_null",
    "IsNotNull": "is_valid",
}


def lazy_frame(query: "Query") -> pl.LazyFrame:
    def scan(columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None) -> Iterator[Any]:
        needed = None if columns is None else list(dict.fromkeys([*columns, *_columns_of(predicate)]))
        # The limit comes before the predicate.
        where = _condition(predicate, query.schema) if predicate is not None and limit is None else None
        for batch in query._scan(needed, where):
            frame = pl.DataFrame(batch if limit is None else batch.slice(0, limit))
            kept = frame if predicate is None else frame.filter(predicate)
            yield kept if columns is None else kept.select(columns)
            if limit is not None and (limit := limit - frame.height) == 0:
                return

    return register_io_source(scan, schema=pl.DataFrame(query.schema.empty_table()).schema)


def _columns_of(predicate: pl.Expr | None) -> list[str]:
    return [] if predicate is None else list(predicate.meta.root_names())


def _condition(predicate: pl.Expr, schema: pa.Schema) -> str | None:
    try:
        return condition(_node(json.loads(predicate.meta.serialize(format="json"))), schema)
    except (pl.exceptions.PolarsError, RecursionError):
        return None


def _node(tree: Any) -> Node:
    """Polars may change this format. What is not recognised filters nothing in the engine."""
    match tree:
        case {"Column": str(name)}:
            return (name,)
        case {"Literal": {"Scalar": _}}:
            return pl.select(pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")).to_arrow()[0][0]
        case {"BinaryExpr": {"left": left, "op": str(name), "right": right}} if name in FUNCTIONS:
            return Call(FUNCTIONS[name], [_node(left), _node(right)])
        case {"Function": {"input": list(inputs), "function": function}}:
            match function, [_node(each) for each in inputs]:
                case {"Boolean": str(name)}, arguments if name in FUNCTIONS:
                    return Call(FUNCTIONS[name], arguments)
                case {"Boolean": {"IsIn": _}}, [column, members] if isinstance(members, pa.ListScalar):
                    return Call("is_in", [column], {"value_set": members})
                case {"Boolean": {"IsBetween": {"closed": str(closed)}}}, [column, low, high]:
                    above = "greater_equal" if closed in ("Both", "Left") else "greater"
                    below = "less_equal" if closed in ("Both", "Right") else "less"
                    return Call("and", [Call(above, [column, low]), Call(below, [column, high])])
                case {"StructExpr": {"FieldByName": str(name)}}, [tuple(path)]:
                    return (*path, name)
    return Call("unknown", [])
