"""Every type that a write accepts, with a small and a large value, for the readers of other engines."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
from peers import NEW_FILE_EACH_TIME, Drawstring


class Typed(NamedTuple):
    given: pa.DataType
    low: Any
    high: Any
    hive: str
    # A condition that only the large value meets, where SQL has one.
    is_high: str = ""


EARLY, LATE = datetime(1969, 12, 31, 23, 59, 59, 123000), datetime(2224, 3, 5, 6, 7, 8, 456000)
AFTER_2000 = "> timestamp '2000-01-01 00:00:00'"
PAIR = pa.struct([("n", pa.int32()), ("tags", pa.list_(pa.string()))])
TYPES = {
    "flag": Typed(pa.bool_(), False, True, "boolean", "= true"),
    "i8": Typed(pa.int8(), -128, 127, "int", "> 0"),
    "u16": Typed(pa.uint16(), 0, 65535, "int", "> 0"),
    "i32": Typed(pa.int32(), -(2**31), 2**31 - 1, "int", "> 0"),
    "u32": Typed(pa.uint32(), 0, 2**32 - 1, "bigint", "> 0"),
    "i64": Typed(pa.int64(), -(2**63), 2**63 - 1, "bigint", "> 0"),
    "u64": Typed(pa.uint64(), 0, 2**64 - 1, "decimal(20,0)", "> 1"),
    "f16": Typed(pa.float16(), -0.5, 2.0, "float", "> 0"),
    "f32": Typed(pa.float32(), -1.5, 0.25, "float", "> 0"),
    "f64": Typed(pa.float64(), 0.0, 1000.125, "double", "> 0"),
    "text": Typed(pa.large_string(), "a", "z餐", "string", "> 'm'"),
    "word": Typed(pa.dictionary(pa.int8(), pa.string()), "no", "yes", "string", "= 'yes'"),
    "blob": Typed(pa.binary(), b"\x01", b"\xff\x00", "binary"),
    "sized": Typed(pa.binary(2), b"\x00\x01", b"\xff\x00", "binary"),
    "cents": Typed(pa.decimal128(7, 2), Decimal("-0.01"), Decimal("99999.99"), "decimal(7,2)", "> 0"),
    "money": Typed(pa.decimal128(12, 2), Decimal("-0.01"), Decimal("1.50"), "decimal(12,2)", "> 0"),
    "huge": Typed(pa.decimal128(38, 10), Decimal(f"-{10**27}.0000000000"), Decimal("1e-10"), "decimal(38,10)", "> 0"),
    "day": Typed(pa.date32(), date(1969, 12, 31), date(9999, 12, 31), "date", "> date '2000-01-01'"),
    "day64": Typed(pa.date64(), date(1970, 1, 1), date(2024, 3, 5), "date", "> date '2000-01-01'"),
    "clock": Typed(pa.time64("us"), time(1, 2, 3), time(23, 59, 59), "string", "> '12'"),
    **{
        f"at_{unit}": Typed(
            pa.timestamp(unit, "UTC"), EARLY.replace(tzinfo=UTC), LATE.replace(tzinfo=UTC), "timestamp", AFTER_2000
        )
        for unit in ("ms", "us", "ns")
    },
    **{f"wall_{unit}": Typed(pa.timestamp(unit), EARLY, LATE, "timestamp", AFTER_2000) for unit in ("ms", "us", "ns")},
    "nulls": Typed(pa.null(), None, None, "string"),
    "list": Typed(pa.large_list(pa.int64()), [], [1, 2], "array<bigint>"),
    "rates": Typed(pa.map_(pa.string(), pa.float64()), {"a": 0.5}, {"b": 1.5}, "map<string,double>"),
    "pair": Typed(PAIR, {"n": 1, "tags": ["a"]}, {"n": 2, "tags": ["b", "c"]}, "struct<n:int,tags:array<string>>"),
}
HIGH_IDS = [2, 4]


def fill(ours: Drawstring, names: list[str]) -> None:
    """Ids 1 to 4, each in a file group of its own. 3 is null, and 4 is an update from the small value to the large."""
    schema = pa.schema([("id", pa.int64()), ("ts", pa.int32()), *((name, TYPES[name].given) for name in names)])
    for ts, (key, side) in enumerate([(1, "low"), (2, "high"), (3, ""), (4, "low"), (4, "high")]):
        row = {"id": key, "ts": ts} | {name: getattr(TYPES[name], side, None) for name in names}
        ours.write([row], options=NEW_FILE_EACH_TIME, schema=schema)
