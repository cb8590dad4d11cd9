"""Log blocks: docs/format/logs.md."""

import base64
import json
import struct
from datetime import timedelta
from typing import Any

from hudi_reader.logs import INT_BRANCH, MAGIC, ORDERING_VALUES, SEVERAL_BRANCH, Header, Kind
from hudi_reader.values import EPOCH

from .schemas import Avro, Row, datum, with_meta_columns

POSITIONS, POSITIONS_BASE = 5, 8
BRANCHES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string", "date", "decimal"]

Ordering = list[tuple[str, Any]]  # The type and the value of each ordering field. Empty for a plain delete.


def sized(content: bytes) -> bytes:
    return struct.pack(">i", len(content)) + content


def block(kind: int, header: dict[int, str], content: bytes) -> bytes:
    entries = b"".join(struct.pack(">i", key) + sized(text.encode()) for key, text in header.items())
    body = struct.pack(">iii", 1, kind, len(header)) + entries + struct.pack(">q", len(content)) + content
    body += struct.pack(">i", 0)
    length = len(body) + 8
    return MAGIC + struct.pack(">q", length) + body + struct.pack(">q", length + len(MAGIC))


def usual_header(time: str, schema: Avro) -> dict[int, str]:
    return {Header.INSTANT: time, Header.SCHEMA: json.dumps(with_meta_columns(schema), ensure_ascii=False)}


def positions_header(base_time: str, positions: list[int]) -> dict[int, str]:
    """A Roaring bitmap of one array, which holds at most 4096 numbers below 65536."""
    bitmap = struct.pack(f"<QIIIHHI{len(positions)}H", 1, 0, 12346, 1, 0, len(positions) - 1, 16, *positions)
    return {POSITIONS: base64.b64encode(bitmap).decode(), POSITIONS_BASE: base_time}


def avro_block(header: dict[int, str], rows: list[Row]) -> bytes:
    schema = json.loads(header[Header.SCHEMA])
    records = b"".join(sized(datum(schema, row)) for row in rows)
    return block(Kind.AVRO, header, struct.pack(">ii", 3, len(rows)) + records)


def ordering_value(kind: str, value: Any) -> bytes:
    if kind == "timestamp-micros":
        kind, value = "long", (value - EPOCH) // timedelta(microseconds=1)
    branch = BRANCHES.index(kind)
    return datum("int", branch) + datum(ORDERING_VALUES[branch], value)


def delete_block(header: dict[int, str], partition: str, deletes: list[tuple[str, Ordering]]) -> bytes:
    listed = datum("long", len(deletes)) if deletes else b""
    for key, ordering in deletes:
        listed += datum(["null", "string"], key) + datum(["null", "string"], partition)
        values = b"".join(ordering_value(kind, value) for kind, value in ordering)
        if len(ordering) > 1:
            values = b"".join(datum("int", n) for n in (SEVERAL_BRANCH, 1, len(ordering))) + values + b"\0"
        listed += values or datum("int", INT_BRANCH) + datum("int", 0)
    return block(Kind.DELETE, header, struct.pack(">i", 3) + sized(listed + b"\0"))
