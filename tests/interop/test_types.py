"""Spark reads and filters every type that we accept, and the files that only we write."""

import pyarrow as pa
import pytest
from peers import NEW_FILE_EACH_TIME, ORDERS, Spec, assert_both_read, canonical, orders
from typed import HIGH_IDS, TYPES, fill

pytestmark = pytest.mark.hudi("1.0.2", "1.2.0")
ALL_CHANGES = {"hoodie.datasource.query.type": "incremental", "hoodie.datasource.read.begin.instanttime": "0"}


def ids(rows):
    return sorted(row["id"] for row in rows)


def test_spark_reads_and_filters_every_type(tables, kind):
    ours, spark = tables.new(Spec(kind, partition=""))
    fill(ours, list(TYPES))
    assert_both_read(ours, spark, ours.read())
    for name, typed in TYPES.items():
        if typed.is_high:
            assert ids(spark.read(where=f"`{name}` {typed.is_high}")) == HIGH_IDS, name
            assert ids(spark.read(where=f"`{name}` is null")) == [3], name


def test_spark_reads_and_writes_columns_that_got_their_types_late(tables, kind):
    ours, spark = tables.new(Spec(kind, options=NEW_FILE_EACH_TIME))
    item = pa.struct([("k", pa.int64())])
    blank = pa.schema([*ORDERS, ("n", pa.null()), ("s", pa.null()), ("a", pa.list_(pa.null()))])
    typed = pa.schema([*ORDERS, ("n", pa.int64()), ("s", item), ("a", pa.list_(item))])
    nothing, something = {"n": None, "s": None, "a": []}, {"n": 5, "s": {"k": 1}, "a": [{"k": 2}]}
    for ts in (1, 2):
        ours.write([row | nothing for row in orders(range(4), ts)], schema=blank)
    expected = [row | nothing for row in orders(range(4), 2)]
    assert_both_read(ours, spark, expected)
    for writer, key in ((ours, 0), (spark, 1)):
        expected[key] = orders([key], 3)[0] | something
        writer.write([expected[key]], schema=typed)
        assert_both_read(ours, spark, expected)
    assert ids(spark.read(where="n > 4")) == [0, 1]


@pytest.mark.parametrize("index", ["BLOOM", "BUCKET"])
def test_spark_reads_and_compacts_the_deletes_that_we_keep(tables, index):
    schema = ORDERS.append(pa.field("_hoodie_is_deleted", pa.bool_()))
    options = {"hoodie.index.type": index, "hoodie.bucket.index.num.buckets": "1", "hoodie.table.cdc.enabled": "true"}
    ours, spark = tables.new(Spec("mor", schema, options=options))

    def rows(keys, ts, deleted=False):
        return [row | {"_hoodie_is_deleted": deleted} for row in orders(keys, ts)]

    # Shop b gets nothing but a delete, and the last write but one rewrites the group of shop a.
    for write in (rows([0, 2, 4], 1) + rows([1, 6], 9, True), rows([0, 2], 5, True), rows([2], 6), rows([0, 1, 6], 3)):
        ours.write(write)
    expected = rows([2], 6) + rows([4], 1)
    assert_both_read(ours, spark, expected)
    assert spark.read(ALL_CHANGES) == canonical(expected)
    changes = spark.read(ALL_CHANGES | {"hoodie.datasource.query.incremental.format": "cdc"})
    assert sorted(change["op"] for change in changes) == ["d", "d", "i", "i", "i", "i"]

    spark.write(rows([4], 7))
    spark.call("run_compaction", {"hoodie.compact.inline.max.delta.commits": "1"}, op="run")
    assert_both_read(ours, spark, rows([2], 6) + rows([4], 7))
    ours.check()


@pytest.mark.parametrize("escapes", ["false", "true"])
def test_spark_reads_the_partition_values_that_we_accept(tables, escapes):
    plain = ["_tmp", ".dot", " spaced ", "a+b", "a#b?", "a*", "[a]", "{a,b}", "50%", "null", "é", "a.parquet"]
    values = plain + (["09:30", "x=y", "a%2Fb", "a/b"] if escapes == "true" else [])
    options = {"hoodie.datasource.write.partitionpath.urlencode": escapes}
    ours, spark = tables.new(Spec("cow", partition="shop,item", options=options))
    rows = [row | {"shop": shop, "item": "a:b"} for row, shop in zip(orders(range(99), 1), values, strict=False)]
    ours.write(rows)
    assert_both_read(ours, spark, rows)
