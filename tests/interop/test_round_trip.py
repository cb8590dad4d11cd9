"""Each engine reads what the other wrote, and writes on top of it."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from peers import (
    NEW_FILE_EACH_TIME,
    ORDERS,
    TABLE_VERSION,
    Spec,
    assert_both_read,
    canonical,
    latest,
    orders,
    read_with_hudi_rs,
)

pytestmark = pytest.mark.hudi("0.15.0", "1.0.2")
INCREMENTAL = {"hoodie.datasource.query.type": "incremental"}
BEGIN = "hoodie.datasource.read.begin.instanttime"


@pytest.mark.parametrize(
    ("partition", "options"), [("shop", NEW_FILE_EACH_TIME), ("", {})], ids=["partitioned", "flat, no metadata table"]
)
def test_engines_take_turns_on_our_table(tables, kind, partition, options):
    ours, spark = tables.new(Spec(kind, partition=partition, options=options, metadata_table=bool(partition)))
    writes = [orders(range(6), 1), orders([1, 2, 6], 2), orders([2, 3, 6, 7], 3)]
    for count, (writer, rows) in enumerate(zip([ours, spark, ours], writes, strict=True), 1):
        writer.write(rows)
        assert_both_read(ours, spark, latest(*writes[:count]))
    ours.write(orders([0, 7], 4), "delete")
    expected = [row for row in latest(*writes) if row["id"] not in (0, 7)]
    assert_both_read(ours, spark, expected)
    assert read_with_hudi_rs(ours.path) == expected
    ours.check()


def test_engines_take_turns_on_sparks_table(tables, kind):
    ours, spark = tables.new(Spec(kind, options=NEW_FILE_EACH_TIME))
    writes = [orders(range(6), 1), orders([1, 2, 6], 2), orders([2, 3, 6, 7], 3)]
    for writer, rows in zip([spark, ours, spark], writes, strict=True):
        writer.write(rows)
    assert_both_read(ours, spark, latest(*writes))
    ours.check()


@pytest.mark.hudi("1.2.0")
@pytest.mark.parametrize(("kind", "creator"), [("cow", "spark"), ("mor", "drawstring")])
def test_a_version_9_table_keeps_its_version(tables, kind, creator):
    ours, spark = tables.new(Spec(kind, options=NEW_FILE_EACH_TIME | {"hoodie.write.table.version": "9"}))
    writes = [orders(range(6), 1), orders([1, 2, 6], 2), orders([2, 3, 7], 3)]
    for writer, rows in zip(
        [ours, spark, ours] if creator == "drawstring" else [spark, ours, spark], writes, strict=True
    ):
        writer.write(rows)
    assert_both_read(ours, spark, latest(*writes))
    assert "hoodie.table.version=9" in (ours.path / ".hoodie/hoodie.properties").read_text().splitlines()


def test_sparks_other_queries_agree_with_ours(tables, kind):
    ours, spark = tables.new(Spec(kind))
    first, second = orders(range(4), 1), orders([1, 2], 2)
    ours.write(first)
    ours.write(second)
    one, two = ours.instants()

    assert spark.read({"as.of.instant": one["requested"]}) == ours.read("--as-of", one["requested"]) == latest(first)
    # Hudi 1.0.2 includes the start of the range, and we do not.
    begin = one["requested"] if TABLE_VERSION == 6 else two["completed"]
    assert spark.read(INCREMENTAL | {BEGIN: begin}) == ours.read("--since", one["completed"]) == latest(second)
    if TABLE_VERSION == 6:
        assert ours.read("--since", one["requested"], "--until", two["requested"]) == latest(second)
    optimized = latest(first) if kind == "mor" else latest(first, second)
    assert spark.read({"hoodie.datasource.query.type": "read_optimized"}) == ours.read("--read-optimized") == optimized


TYPED_VALUES = {
    "flag": (pa.bool_(), True),
    "small": (pa.int32(), -(2**31)),
    "single": (pa.float32(), 1.5),
    "text": (pa.string(), "Zoë 餐 👩"),
    "blob": (pa.binary(), b"\x00\xff"),
    "money": (pa.decimal128(12, 2), Decimal("-0.01")),
    "huge": (pa.decimal128(38, 10), Decimal("-1234567890123456789012345678.0123456789")),
    "day": (pa.date32(), date(1969, 12, 31)),
    "moment": (pa.timestamp("us", "UTC"), datetime(2024, 3, 5, 6, 7, 8, 123456)),
    # By default Spark cannot write a list that holds a null.
    "tags": (pa.list_(pa.string()), ["a", ""]),
    "counts": (pa.map_(pa.string(), pa.int64()), {"x": 1, "y": None}),
    "place": (pa.struct([("city", pa.string()), ("zip", pa.list_(pa.int32()))]), {"city": "Oslo", "zip": [1, 2]}),
    "lines": (pa.list_(pa.struct([("sku", pa.string()), ("count", pa.int32())])), [{"sku": "p", "count": 2}]),
}


@pytest.mark.parametrize(("kind", "block_format"), [("cow", "avro"), ("mor", "avro"), ("mor", "parquet")])
def test_every_type_survives_both_engines(tables, kind, block_format):
    schema = pa.schema([*ORDERS, *((name, data_type) for name, (data_type, _) in TYPED_VALUES.items())])
    ours, spark = tables.new(
        Spec(kind, schema, partition="", options={"hoodie.logfile.data.block.format": block_format})
    )

    def typed(ids, ts):
        return [
            row | {name: value if row["id"] % 2 else None for name, (_, value) in TYPED_VALUES.items()}
            for row in orders(ids, ts)
        ]

    # Spark's rows have values: Hudi 1.0.2 throws on a null date when it gathers the statistics of a log.
    writes = [typed(range(8), 1), typed([0, 1], 2), typed([3, 7], 3), typed([4, 5], 4)]
    for count, (writer, rows) in enumerate(zip([ours, ours, spark, ours], writes, strict=True), 1):
        writer.write(rows)
        if count % 2 == 0:
            assert_both_read(ours, spark, latest(*writes[:count]))


def test_schema_changes_of_each_engine_reach_the_other(tables, kind):
    ours, spark = tables.new(Spec(kind))
    with_count, with_note = ORDERS.append(pa.field("count", pa.int32())), pa.field("note", pa.string())
    widened = ORDERS.append(pa.field("count", pa.int64())).append(with_note)
    writes = [
        orders(range(6), 1),
        [row | {"count": 7} for row in orders([0, 1], 2)],
        [row | {"count": 8, "note": "n"} for row in orders([2], 3)],
        [row | {"count": 2**40, "note": "m"} for row in orders([4], 4)],
    ]
    for writer, rows, schema in zip(
        [ours, ours, spark, ours], writes, [ORDERS, with_count, with_count.append(with_note), widened], strict=True
    ):
        writer.write(rows, schema=schema)
    assert_both_read(ours, spark, canonical({"count": None, "note": None} | row for row in latest(*writes)))


def test_a_renamed_column_survives_our_adding_one(tables, kind):
    on_read = {"hoodie.schema.on.read.enable": "true"}
    ours, spark = tables.new(Spec(kind, partition=""))
    spark.write(orders(range(4), 1), options=on_read)
    spark.sql("alter table {table} rename column item to title", on_read)
    schema = ORDERS.set(1, pa.field("title", pa.string())).append(pa.field("note", pa.string()))

    def renamed(rows, note):
        return [
            {"title" if name == "item" else name: value for name, value in row.items()} | {"note": note} for row in rows
        ]

    writes = [renamed(orders(range(4), 1), None), renamed(orders([1], 2), "ours"), renamed(orders([2], 3), "spark's")]
    ours.write(writes[1], schema=schema)
    assert spark.read(on_read) == ours.read() == latest(*writes[:2])
    spark.write(writes[2], options=on_read, schema=schema)
    assert spark.read(on_read) == ours.read() == latest(*writes)
