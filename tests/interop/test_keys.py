"""Record keys and partition paths are the same text in both engines."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from peers import IDENTITY, Spec, canonical, orders

COLUMNS = {
    "flag": (pa.bool_(), [True, False, None]),
    "small": (pa.int32(), [0, -(2**31), 7]),
    "big": (pa.int64(), [2**63 - 1, -1, 0]),
    "single": (pa.float32(), [0.1, 1e7, 1e-3, 9.999e-4, -0.0, 3.4028235e38, 123456.79]),
    "double": (pa.float64(), [0.1, 1e7, 9999999.0, 1e-3, 1e-4, 1.2345678901234567e300, 100.0, float("-inf")]),
    "text": (pa.string(), ["p,q", "10:15", "", None, "Zoë 餐 👩", " x "]),
    "money": (pa.decimal128(12, 2), [Decimal("12.50"), Decimal("-0.01"), Decimal("0.00")]),
    "tiny": (pa.decimal128(20, 10), [Decimal("1E-10"), Decimal("0E-10"), Decimal("0.000001"), Decimal(1000)]),
    "day": (pa.date32(), [date(2024, 3, 5), date(1969, 12, 31)]),
    "moment": (pa.timestamp("us", "UTC"), [datetime(2024, 3, 5, 6, 7, 8), datetime(2024, 3, 5, 6, 7, 8, 120000)]),
    "dept": (pa.string(), ["ops", "x/y", "x=y", "x%2Fy", "09:30", "a b+c", "é", None]),
    "millis": (pa.int64(), [1709618828000, 0, 1735689599999]),
    "written": (pa.string(), ["2024-03-05 06:07:08", "2023-12-31 23:59:59"]),
}
SCHEMA = pa.schema(
    [("id", pa.int64()), ("ts", pa.int32()), *((name, data_type) for name, (data_type, _) in COLUMNS.items())]
)
EVERY_TYPE = "id,flag,small,big,single,double,text,money,tiny,day,moment"

WRITE = "hoodie.datasource.write."
TIME = "hoodie.keygen.timebased."
BY_TIME = {
    f"{WRITE}keygenerator.class": "org.apache.hudi.keygen.TimestampBasedKeyGenerator",
    f"{TIME}timestamp.type": "EPOCHMILLISECONDS",
    f"{TIME}output.dateformat": "yyyy/MM/dd/HH",
    f"{TIME}timezone": "GMT+8:00",
}
# Spark cannot read its own custom partitions if the date format has slashes.
CUSTOM = {
    f"{WRITE}keygenerator.class": "org.apache.hudi.keygen.CustomKeyGenerator",
    f"{TIME}output.dateformat": "yyyyMMddHH",
}
LAYOUTS = {
    "every type in a key": (EVERY_TYPE, "", {}),
    "logical timestamps": ("id,moment", "", {f"{WRITE}keygenerator.consistent.logical.timestamp.enabled": "true"}),
    "typed partitions": ("id,text", "day,flag,money", {}),
    "one key, two partitions": ("id", "small,day", {f"{WRITE}hive_style_partitioning": "true"}),
    "escaped partitions": (
        "id",
        "dept",
        {f"{WRITE}hive_style_partitioning": "true", f"{WRITE}partitionpath.urlencode": "true"},
    ),
    "epoch partitions": ("id", "millis", BY_TIME),
    "date text partitions": (
        "id",
        "written",
        BY_TIME | {f"{TIME}timestamp.type": "DATE_STRING", f"{TIME}input.dateformat": "yyyy-MM-dd HH:mm:ss"},
    ),
    "custom": ("id", "small:SIMPLE,millis:TIMESTAMP", BY_TIME | CUSTOM),
    "buckets of every type": (EVERY_TYPE, "", {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": "5"}),
    "buckets of one field": (
        "id,text,day",
        "",
        {
            "hoodie.index.type": "BUCKET",
            "hoodie.bucket.index.num.buckets": "5",
            "hoodie.bucket.index.hash.field": "text",
        },
    ),
}


def rows(ts):
    return [
        {"id": n, "ts": ts} | {name: values[n % len(values)] for name, (_, values) in COLUMNS.items()} for n in range(8)
    ]


def places(peer):
    """Each row's id, version, key and partition path, which is all that the generators decide."""
    return canonical(
        ({name: row[name] for name in ("id", "ts", *IDENTITY)} for row in peer.read(meta=IDENTITY)), IDENTITY
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_spark_replaces_every_row_that_we_wrote(tables, layout):
    """Spark computes each key, path and bucket afresh, so any difference leaves a row twice."""
    key, partition, options = LAYOUTS[layout]
    ours, spark = tables.new(Spec("cow", SCHEMA, key, partition, options={"hoodie.index.type": "BLOOM"} | options))
    ours.write(rows(1))
    written = places(ours)
    assert len(written) == len(rows(1))
    spark.write(rows(2))
    assert places(spark) == [row | {"ts": 2} for row in written]
    ours.write(rows(3))
    assert places(ours) == [row | {"ts": 3} for row in written]


def test_a_table_without_keys_takes_rows_from_both(tables):
    ours, spark = tables.new(Spec("cow", key="", ordering=""))
    for writer in (ours, spark, ours):
        writer.write(orders(range(3), 1), "insert")
    found = spark.read(meta=IDENTITY)
    assert found == ours.read(meta=IDENTITY)
    assert canonical(found) == canonical(orders(range(3), 1) * 3)
    assert len({row["_hoodie_record_key"] for row in found}) == 9


# Hudi 1.0.2 cannot merge logs by virtual keys.
@pytest.mark.hudi("1.2.0")
@pytest.mark.parametrize("form", ["bare", "named"])
def test_spark_sees_the_delete_of_a_virtual_complex_key_of_one_field(tables, form):
    options = {
        "hoodie.populate.meta.fields": "false",
        f"{WRITE}keygenerator.class": "org.apache.hudi.keygen.ComplexKeyGenerator",
        "drawstring.keys.single.field": form,
    }
    ours, spark = tables.new(Spec("mor", options=options))
    ours.write(orders(range(4), 1))
    ours.write(orders([1], 2))
    ours.write(orders([2], 3), "delete")
    assert canonical(spark.read()) == canonical(ours.read()) == canonical(orders([0, 3], 1) + orders([1], 2))
