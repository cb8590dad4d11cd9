"""Avro schemas, their Parquet types and their values: docs/format/base-files.md."""

import io
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa
from hudi_reader.schemas import META_COLUMNS

Avro = Any
Row = dict[str, Any]

ARROW_TYPES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "date": pa.date32(),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "local-timestamp-micros": pa.timestamp("us"),
}


def record(name: str, **fields: Avro) -> Avro:
    """One of Hudi's own records, whose fields are all optional."""
    return {"type": "record", "name": name, "namespace": "org.apache.hudi.avro.model", "fields": optional(fields)}


def optional(fields: dict[str, Avro]) -> list[Avro]:
    return [{"name": name, "type": ["null", kind], "default": None} for name, kind in fields.items()]


def array(items: Avro) -> Avro:
    return {"type": "array", "items": items}


def mapping(values: Avro) -> Avro:
    return {"type": "map", "values": values}


def with_meta_columns(schema: Avro) -> Avro:
    return schema | {"fields": optional(dict.fromkeys(META_COLUMNS, "string")) + schema["fields"]}


def datum(schema: Avro, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def unwrapped(schema: Avro) -> tuple[str, Avro]:
    """The name of a type, and its schema without the union with null."""
    schema = schema[-1] if isinstance(schema, list) else schema
    return schema if isinstance(schema, str) else schema.get("logicalType", schema["type"]), schema


def type_at(schema: Avro, path: str) -> str:
    for name in path.split("."):
        schema = next(field["type"] for field in unwrapped(schema)[1]["fields"] if field["name"] == name)
    return unwrapped(schema)[0]


def arrow_field(name: str, schema: Avro) -> Any:
    kind, inner = unwrapped(schema)
    match kind:
        case "record":
            arrow = pa.struct(arrow_field(field["name"], field["type"]) for field in inner["fields"])
        case "array":
            arrow = pa.list_(arrow_field("element", inner["items"]))
        case "map":
            arrow = pa.map_(pa.string(), arrow_field("value", inner["values"]))
        case "decimal":
            arrow = pa.decimal128(inner["precision"], inner["scale"])
        case "fixed":
            arrow = pa.binary(inner["size"])
        case _:
            arrow = ARROW_TYPES[kind]
    return pa.field(name, arrow, nullable=isinstance(schema, list))


def from_json(value: Any, schema: Avro) -> Any:
    """The value that has this form in docs/corpus.md."""
    kind, inner = unwrapped(schema)
    match kind if value is not None else None:
        case "record":
            return {field["name"]: from_json(value.get(field["name"]), field["type"]) for field in inner["fields"]}
        case "array":
            return [from_json(item, inner["items"]) for item in value]
        case "map":
            return {key: from_json(item, inner["values"]) for key, item in value.items()}
        case "float" | "double":
            return float(value)
        case "bytes" | "fixed":
            return bytes.fromhex(value)
        case "decimal":
            return Decimal(value)
        case "date":
            return date.fromisoformat(value)
        case "timestamp-millis" | "timestamp-micros":
            return datetime.fromisoformat(value).replace(tzinfo=timezone.utc)
        case "local-timestamp-micros":
            return datetime.fromisoformat(value)
    return value
