"""Spark's queries stay right after we have written to a table with its rarer indexes."""

import uuid

import pytest
from peers import NEW_FILE_EACH_TIME, TABLE_VERSION, Spec, assert_both_read, canonical, latest, orders

EXPRESSIONS = {
    "column_stats(item) options(expr='upper')": "upper(item) = 'ITEM 20 OF WRITE 2'",
    "column_stats(item) options(expr='substring', pos='6', len='2')": "substring(item, 6, 2) = '20'",
    "column_stats(id) options(expr='from_unixtime', format='mm:ss')": "from_unixtime(id, 'mm:ss') = '00:20'",
    "bloom_filters(item) options(expr='upper')": "upper(item) = 'ITEM 20 OF WRITE 2'",
}
VERSION = {"hoodie.write.table.version": str(TABLE_VERSION)}
# Without its timeline server, Hudi 1.2.0 fails on its own second write to a table with one of these indexes.
OPTIONS = NEW_FILE_EACH_TIME | VERSION | {"hoodie.embed.timeline.server": "true"}
LOCK = {"hoodie.write.lock.provider": "org.apache.hudi.client.transaction.lock.InProcessLockProvider"}


def scanned(spark, table, condition):
    """The rows that pass, and the number of files that Spark read for them."""
    frame = spark.session.sql(f"select * from {table} where {condition}")
    rows = canonical(row.asDict() for row in frame.collect())
    return rows, frame._jdf.queryExecution().executedPlan().collectLeaves().head().metrics().apply("numFiles").value()


@pytest.mark.hudi("1.0.2", "1.2.0")
@pytest.mark.parametrize(("index", "condition"), EXPRESSIONS.items(), ids=["upper", "substring", "time", "bloom"])
def test_we_maintain_an_expression_index(tables, index, condition):
    ours, spark = tables.new(Spec("cow", options=OPTIONS, metadata_table=True))
    writes = [orders(range(6), 1), orders([1, 20, 31], 2), orders([2, 40], 3), orders([3, 41], 4)]
    spark.write(writes[0])
    spark.sql(f"create index mine on {{table}} using {index}", LOCK)
    ours.write(writes[1], options={"hoodie.metadata.compact.max.delta.commits": "1"})
    spark.write(writes[2])
    ours.write(writes[3])
    ours.report("clean", "--keep-versions=1")
    assert "expr_index_mine" in ours.run([*ours.command("index")[:2], "list", str(ours.path)]).decode()
    assert_both_read(ours, spark, latest(*writes))
    table = f"t{uuid.uuid4().hex}"
    spark.session.sql(f"create table {table} using hudi location '{ours.path}'")
    rows, files = scanned(spark, table, condition)
    assert rows == orders([20], 2)
    assert files < scanned(spark, table, "true")[1]
    ours.check()


@pytest.mark.hudi("1.2.0")
@pytest.mark.parametrize("creator", ["ours", "spark"])
def test_spark_finds_our_keys_in_a_partitioned_record_index(tables, kind, creator):
    index = {"hoodie.metadata.record.level.index.enable": "true", "hoodie.index.type": "RECORD_LEVEL_INDEX"}
    ours, spark = tables.new(Spec(kind, options=OPTIONS | index, metadata_table=True))

    def elsewhere(ids, ts):
        return [row | {"shop": "new-shop_1"} for row in orders(ids, ts)]

    (ours if creator == "ours" else spark).write(orders(range(6), 1))
    ours.write(orders([1, 20], 2) + elsewhere([1, 2], 2))
    ours.write(orders([3], 2), "delete", {"hoodie.metadata.compact.max.delta.commits": "1"})
    ours.write(elsewhere([7], 2))
    # It would add a second row for each key that the index lacks.
    spark.write(orders([1, 3, 20], 3) + elsewhere([1, 7], 3))
    expected = latest(orders(range(6), 1), orders([1, 3, 20], 3)) + elsewhere([2], 2) + elsewhere([1, 7], 3)
    assert_both_read(ours, spark, expected)
    assert list((ours.path / ".hoodie/metadata/record_index").glob("record-index-new%2Dshop%5F1-0000-0_*"))
    ours.check()
