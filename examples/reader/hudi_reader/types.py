"""One form for the types of Avro, Arrow and the schema history: docs/format/base-files.md and schemas.md."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

AVRO_NAMES = {"enum": "string", "fixed": "bytes"}
ARROW_NAMES = {"bool": "boolean", "int32": "int", "int64": "long", "date32[day]": "date", "binary": "bytes"}
WIDENING = ["int", "long", "float", "double", "string"]
HISTORY_NAMES = {"binary": "bytes", "fixed": "bytes", "timestamp": "timestamp-micros", "time": "time-micros"}


@dataclass
class Type:
    name: str
    fields: list["Field"] = field(default_factory=list)  # Of a record. An array or a map has one, for its values.
    scale: int = 0
    precision: int = field(default=0, compare=False)  # Only of a decimal from Avro.

    def find(self, path: str) -> "Type | None":
        """The type of the column with this dotted path."""
        name, _, rest = path.partition(".")
        found = next((field.type for field in self.fields if field.name == name), None)
        return found.find(rest) if found and rest else found

    def leaves(self) -> dict[str, "Type"]:
        """The types that hold no others, by their paths."""
        inner = {f"{field.name}.{rest}": leaf for field in self.fields for rest, leaf in field.type.leaves().items()}
        return inner or {"": self}

    def is_wider_than(self, other: "Type") -> bool:
        if self.name in WIDENING and other.name in WIDENING:
            return WIDENING.index(self.name) > WIDENING.index(other.name)
        return self.name == other.name == "decimal" and self.precision > other.precision


@dataclass
class Field:
    name: str
    type: Type
    optional: bool = True
    default: Any = None
    id: int | None = None


def value_at(row: Row, path: str) -> Any:
    value: Any = row
    for name in path.split("."):
        value = None if value is None else value.get(name)
    return value


def from_avro(schema: Any, named: dict[str, Type] | None = None) -> Type:
    named = {} if named is None else named
    if isinstance(schema, list):
        return from_avro(next((branch for branch in schema if branch != "null"), "null"), named)
    if isinstance(schema, str):
        return named.get(schema.rpartition(".")[2]) or Type(schema)
    kind = schema["type"]
    result = Type(schema.get("logicalType") or AVRO_NAMES.get(kind, kind), scale=schema.get("scale", 0))
    result.precision = schema.get("precision", 0)
    if "name" in schema:
        named[schema["name"].rpartition(".")[2]] = result
    if kind == "record":
        for member in schema["fields"]:
            optional = isinstance(member["type"], list) and "null" in member["type"]
            result.fields += [Field(member["name"], from_avro(member["type"], named), optional, member.get("default"))]
    elif kind in ("array", "map"):
        result.fields += [Field("", from_avro(schema["items" if kind == "array" else "values"], named))]
    return result


def from_arrow(arrow: Any) -> Type:
    if pa.types.is_struct(arrow):
        return Type("record", [Field(member.name, from_arrow(member.type)) for member in arrow])
    if pa.types.is_map(arrow):
        return Type("map", [Field("", from_arrow(arrow.item_type))])
    if pa.types.is_list(arrow) or pa.types.is_large_list(arrow):
        return Type("array", [Field("", from_arrow(arrow.value_type))])
    return Type(ARROW_NAMES.get(str(arrow), str(arrow)))


def from_history(schema: Any) -> Type:
    if isinstance(schema, str):
        if schema.startswith("decimal"):
            return Type("decimal", scale=int(schema.rstrip(")").partition(",")[2]))
        name = schema.partition("[")[0]
        return Type(HISTORY_NAMES.get(name, name))
    if schema["type"] == "record":
        return Type("record", [Field(f["name"], from_history(f["type"]), id=f["id"]) for f in schema["fields"]])
    part = "element" if schema["type"] == "array" else "value"
    return Type(schema["type"], [Field("", from_history(schema[part]), id=schema[part + "_id"])])
