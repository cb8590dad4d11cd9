"""An expression of PyArrow, or a tree like it, as a condition for the engine.

The condition may pass more rows than the expression, which is applied afterwards, but never fewer.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ._sql import literal, quoted

COMPARISONS = {"equal": "=", "not_equal": "<>", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}


@dataclass
class Call:
    function: str
    arguments: list["Node"]
    options: Any = None


Path = tuple[str, ...]
Node: TypeAlias = Call | Path | pa.Scalar


def parse(expression: pc.Expression) -> Node | None:
    """PyArrow shows an expression's parts only in its pickle: an Arrow file with the tree in its schema's metadata."""
    try:
        pickled: Any = expression.__reduce__()
        values = pa.ipc.open_file(pickled[1][0]).get_batch(0)
        tokens = _metadata(values.schema.serialize().to_pybytes()[8:])

        def node(kind: str, text: str) -> Node:
            if kind == "literal":
                return values.column(int(text))[0]
            if kind == "field_ref":
                return (text,)
            if kind == "nested_field_ref":
                return tuple(next(tokens)[1] for _ in range(int(text)))
            if kind != "call":
                raise ValueError(kind)
            call = Call(text, [])
            while (token := next(tokens))[0] != "end":
                if token[0] == "options":
                    call.options = values.column(int(token[1]))[0]
                else:
                    call.arguments.append(node(*token))
            return call

        return node(*next(tokens))
    except (pa.ArrowException, ValueError, LookupError, StopIteration, RecursionError, struct.error):
        return None


def _metadata(message: bytes) -> Iterator[tuple[str, str]]:
    """The pairs in the flatbuffer of a schema message. Keys repeat, so the dict that PyArrow offers loses most."""

    def number(at: int, layout: str = "<i") -> int:
        return int(struct.unpack_from(layout, message, at)[0])

    def member(table: int, index: int) -> int:
        at = table + number(table - number(table) + 4 + 2 * index, "<H")
        return at + number(at)

    def text(at: int) -> str:
        return message[at + 4 : at + 4 + number(at)].decode()

    pairs = member(member(number(0), 2), 2)
    for at in range(pairs + 4, pairs + 4 + 4 * number(pairs), 4):
        yield text(member(at + number(at), 0)), text(member(at + number(at), 1))


def columns_of(node: Node) -> set[str]:
    if isinstance(node, Call):
        return set().union(*map(columns_of, node.arguments))
    return {node[0]} if isinstance(node, tuple) else set()


def condition(node: Node, schema: pa.Schema, truth: bool = True) -> str | None:
    """Holds at least where `node` has the value `truth`. None stands for every row."""
    match node:
        case Call("invert", [inner]):
            return condition(inner, schema, not truth)
        # How DuckDB spells a test that is null for a null.
        case Call("if_else", [_, inner, otherwise]) if isinstance(otherwise, pa.Scalar) and not otherwise.is_valid:
            return condition(inner, schema, truth)
        case Call("and" | "and_kleene" | "or" | "or_kleene" as function, arguments):
            parts = [condition(each, schema, truth) for each in arguments]
            known = [part for part in parts if part]
            if function.startswith("and") == truth:
                return " AND ".join(known) or None
            return f"({' OR '.join(known)})" if known == parts else None
    test = _test(node, schema, truth)
    return test if truth or test is None else f"NOT ({test})"


def _test(node: Node, schema: pa.Schema, truth: bool) -> str | None:
    call = node if isinstance(node, Call) else Call("equal", [node, pa.scalar(True)])
    path = next((each for each in call.arguments if isinstance(each, tuple)), None)
    kind = None if path is None else _type_at(schema, path)
    if path is None or kind is None:
        return None
    column = ".".join(map(quoted, path))
    match call:
        case Call("is_valid"):
            return f"{column} IS NOT NULL"
        case Call("is_null", options=options) if options is None or not options["nan_is_null"].as_py():
            return f"{column} IS NULL"
        case Call("is_in", options=options) if truth and options is not None:
            members = [_value(each, kind) for each in options["value_set"].values]
            return f"{column} IN ({', '.join(map(str, members))})" if members and all(members) else None
        # For Arrow a comparison with NaN is false, so its negation holds. For the engine NaN is the greatest number.
        case Call(function, [_, _]) if function in COMPARISONS and (truth or not pa.types.is_floating(kind)):
            sides = [column if each is path else _value(each, kind) for each in call.arguments]
            return f"{sides[0]} {COMPARISONS[function]} {sides[1]}" if all(sides) else None
    return None


def _type_at(schema: pa.Schema, path: Path) -> pa.DataType | None:
    kind = pa.struct(schema)
    for name in path:
        if not pa.types.is_struct(kind) or kind.get_field_index(name) < 0:
            return None
        kind = kind.field(name).type
    return kind


def _value(node: Node, kind: pa.DataType) -> str | None:
    """A literal that the engine and Arrow compare alike with a column of type `kind`."""
    if not isinstance(node, pa.Scalar) or not node.is_valid:
        return None
    types, given = pa.types, node.type
    if types.is_float64(kind) and (types.is_float64(given) or types.is_integer(given)):
        return literal(node.as_py()) if math.isfinite(node.as_py()) and abs(node.as_py()) < 2**53 else None
    families = [types.is_integer, types.is_decimal, types.is_boolean, types.is_date32, _is_text]
    is_time = types.is_timestamp(kind) and types.is_timestamp(given) and (kind.tz is None) == (given.tz is None)
    try:
        if is_time:
            return literal(node.cast(pa.timestamp("us")).as_py())
        return literal(node.as_py()) if any(has(kind) and has(given) for has in families) else None
    except (ValueError, OverflowError):
        return None


def _is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")
