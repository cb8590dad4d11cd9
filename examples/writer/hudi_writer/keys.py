"""Record keys, partition paths and buckets: docs/format/keys.md."""

import struct
from datetime import datetime, timedelta, timezone

from hudi_reader.keys import NULL_PARTITION
from hudi_reader.types import value_at
from hudi_reader.values import java_text

from .schemas import Avro, Row, type_at
from .table import Table

ESCAPED = "\"#%'*/:=?\\{[]^\x7f"


def printed(row: Row, field: str, schema: Avro) -> str | None:
    value = value_at(row, field)
    return None if value is None else java_text(value, type_at(schema, field))


def record_key(row: Row, table: Table, schema: Avro) -> str:
    texts = {field: printed(row, field, schema) for field in table.key_fields}
    if len(texts) == 1 and not (table.generator == "COMPLEX" and table.version == 9):
        return str(*texts.values())
    return ",".join(f"{field}:{'__null__' if text is None else text or '__empty__'}" for field, text in texts.items())


def partition_path(row: Row, table: Table, schema: Avro) -> str:
    parts = []
    for field in table.partition_fields:
        text = printed(row, field, schema) or NULL_PARTITION
        if table.generator == "TIMESTAMP":
            text = formatted_time(int(text), table)
        if table.flag("datasource.write.partitionpath.urlencode"):
            text = "".join(f"%{ord(c):02X}" if c in ESCAPED or c < " " else c for c in text)
        if table.flag("datasource.write.slash.separated.date.partitioning"):
            text = text.replace("-", "/")
        parts.append(f"{field}={text}" if table.flag("datasource.write.hive_style_partitioning") else text)
    return "/".join(parts)


def formatted_time(milliseconds: int, table: Table) -> str:
    """Knows only zones such as GMT+8:00, and patterns of days."""
    hours = int(table.properties["keygen.timebased.timezone"].removeprefix("GMT").partition(":")[0])
    moment = datetime.fromtimestamp(milliseconds // 1000, timezone(timedelta(hours=hours)))
    pattern = table.properties["keygen.timebased.output.dateformat"]
    return moment.strftime(pattern.replace("yyyy", "%Y").replace("MM", "%m").replace("dd", "%d"))


def bucket(key: str, buckets: int) -> int:
    """For a key of one field."""
    java_hash = 0
    for (unit,) in struct.iter_unpack(">H", key.encode("utf-16-be")):
        java_hash = 31 * java_hash + unit
    return ((31 + java_hash) & 0x7FFFFFFF) % buckets
