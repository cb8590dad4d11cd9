"""Spark reads and writes its own table after each of our everyday jobs."""

import pytest
from peers import Spec, assert_both_read, canonical, latest, orders

pytestmark = pytest.mark.hudi("0.15.0", "1.0.2")
ON_READ = {"hoodie.schema.on.read.enable": "true"}


@pytest.fixture
def table(tables, kind):
    ours, spark = tables.new(Spec(kind))
    writes = [orders(range(6), 1), orders([1, 2], 2)]
    for rows in writes:
        spark.write(rows)
    return ours, spark, latest(*writes)


def test_after_an_update_a_merge_a_restore_and_an_erasure(table):
    ours, spark, rows = table
    updated = ours.report("update", "price = price * 2, ts = 0", "--where=id < 2")["instant"]
    rows = [row | {"price": row["price"] * 2, "ts": 0} if row["id"] < 2 else row for row in rows]
    clauses = ["MATCHED AND target.id = 3 THEN DELETE", "MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *"]
    ours.report("merge", ours.stage(orders([3, 4, 9], 3)), *(f"--when={clause}" for clause in clauses))
    assert_both_read(ours, spark, [row for row in latest(rows, orders([4, 9], 3)) if row["id"] != 3])

    ours.report("restore", updated)
    assert_both_read(ours, spark, rows)
    assert ours.report("erase", "--where=id = 2")["rows"] == 1
    spark.write(orders([0, 7], 4))
    assert_both_read(ours, spark, [row for row in latest(rows, orders([0, 7], 4)) if row["id"] != 2])
    ours.check()


def test_after_changes_of_columns(table):
    ours, spark, rows = table
    ours.run(ours.command("alter", "--rename-column=item=name", "--drop-column=price", "--add-column=price=long"))
    ours.report("update", "price = id", "--where=shop = 'a'")
    rows = [
        {"id": n, "name": row["item"], "ts": row["ts"], "shop": row["shop"], "price": None if n % 2 else n}
        for row in rows
        for n in [row["id"]]
    ]
    assert spark.read(ON_READ) == ours.read() == canonical(rows)
    assert spark.read(ON_READ, where="price = 4") == [row for row in rows if row["id"] == 4]


def test_after_a_column_has_become_text_by_way_of_a_decimal(table):
    ours, spark, rows = table
    ours.run(ours.command("alter", "--add-column=n=long"))
    ours.report("update", "n = 5")
    ours.run(ours.command("alter", "--column-type=n=decimal(30,2)"))
    ours.report("update", "n = 5", "--where=shop = 'a'")
    ours.run(ours.command("alter", "--column-type=n=string"))
    assert spark.read(ON_READ) == ours.read() == canonical([row | {"n": "5.00"} for row in rows])


def test_after_their_archival_and_a_restore_past_it_that_brings_a_column_back(table):
    ours, spark, rows = table
    short = {"hoodie.cleaner.commits.retained": "1", "hoodie.keep.min.commits": "2", "hoodie.keep.max.commits": "3"}
    short |= {"hoodie.compact.inline": "false", "hoodie.clean.automatic": "false"}
    last, added = ours.instants()[-1]["requested"], [orders([n], 3) for n in range(10, 14)]
    for more in added:
        ours.write(more, "bulk-insert", short)
    assert all(instant["archived"] for instant in ours.instants() if instant["requested"] <= last)
    assert_both_read(ours, spark, latest(rows, *added))

    ours.run(ours.command("alter", "--drop-column=price"))
    ours.report("restore", last)
    assert spark.read(ON_READ) == ours.read() == canonical(rows)
    ours.check()


def test_after_a_repair(table):
    ours, spark, rows = table
    ours.write(orders([5], 7), "bulk-insert")
    instant = ours.report("update", "price = 0", "--where=id = 0")["instant"]
    next(ours.path.glob(f"a/*_{instant}.parquet")).write_text("junk")
    assert len(ours.report("repair")) == 2
    spark.write(orders([0], 8))
    assert_both_read(ours, spark, latest(rows, orders([5], 7), orders([0], 8)))
    ours.check()
