"""Parquet with a key range and a bloom filter: docs/format/base-files.md."""

import base64
import io
import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq

from .schemas import Avro, Row, arrow_field, with_meta_columns

HASHES, BITS_FOR_A_KEY = 30, 44
M, MASK = 0x5BD1E995, 0xFFFFFFFF
# Far too few for real use, so that the traces see several of each.
ROWS_IN_A_GROUP = KEYS_IN_A_FILTER_ROW = 3


def murmur(key: bytes, seed: int) -> int:
    h, whole = (seed ^ len(key)) & MASK, len(key) // 4 * 4
    for (k,) in struct.iter_unpack("<I", key[:whole]):
        k = k * M & MASK
        h = (h * M ^ (k ^ k >> 24) * M) & MASK
    if left := key[whole:]:
        for shift, (byte,) in zip((0, 8, 16), struct.iter_unpack("b", left[::-1]), strict=False):
            h ^= byte << shift
        h = h * M & MASK
    h = (h ^ h >> 13) * M & MASK
    h ^= h >> 15
    return h - (h >> 31 << 32)


def bloom_filter(keys: list[str]) -> str:
    size = KEYS_IN_A_FILTER_ROW
    shape = struct.pack(">iibi", -1, HASHES, 1, bits := size * BITS_FOR_A_KEY)
    rows = [keys[start : start + size] for start in range(0, len(keys), size)] or [[]]
    content = shape + struct.pack(">iii", size, len(rows[-1]), len(rows))
    for row in rows:
        vector = bytearray((bits + 7) // 8)
        for key in row:
            h = 0
            for _ in range(HASHES):
                h = murmur(key.encode(), h)
                bit = abs(h) % bits
                vector[bit // 8] |= 1 << bit % 8
        content += shape + vector
    return base64.b64encode(content).decode()


def base_file(schema: Avro, rows: list[Row]) -> bytes:
    schema = with_meta_columns(schema)
    footer = {"parquet.avro.schema": json.dumps(schema)}
    if keys := [row["_hoodie_record_key"] for row in rows if row["_hoodie_record_key"]]:
        as_in_java = sorted(keys, key=lambda key: key.encode("utf-16-be"))
        footer |= {"hoodie_min_record_key": as_in_java[0], "hoodie_max_record_key": as_in_java[-1]}
        footer |= {"org.apache.hudi.bloomfilter": bloom_filter(keys), "hoodie_bloom_filter_type_code": "DYNAMIC_V0"}
    table = pa.Table.from_pylist(rows, pa.schema(arrow_field("", schema).type))
    out = io.BytesIO()
    with pq.ParquetWriter(out, table.schema, compression="gzip", store_schema=False) as writer:
        writer.write_table(table, ROWS_IN_A_GROUP)
        writer.add_key_value_metadata(footer)
    return out.getvalue()
