"""Upserts of some columns, which a merge-on-read table logs as partial-update blocks."""

import pyarrow as pa
import pytest
from peers import HUDI_VERSION, ORDERS, TABLE_VERSION, Spec, assert_both_read, canonical, orders

pytestmark = pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")


def assign(ours, rows):
    schema = pa.schema(field for field in ORDERS if field.name in rows[0])
    ours.run([*ours.write_command(ours.stage(rows, schema)), "--partial"])


@pytest.mark.parametrize("ordering", ["ts", ""])
def test_hudi_reads_skips_and_compacts_our_partial_updates(tables, kind, ordering, compared):
    options = {"hoodie.write.table.version": "9"} if TABLE_VERSION == 9 else {}
    ours, spark = tables.new(Spec(kind, ordering=ordering, options=options))
    rows = orders(range(6), 1)
    ours.write(rows)
    updates = [
        [{"id": 0, "shop": "a", "ts": 2, "price": 100.0}, {"id": 1, "shop": "b", "ts": 2, "price": None}],
        [{"id": 0, "shop": "a", "ts": 3, "item": "renamed"}],
    ]
    for update in updates:
        assign(ours, update)
        for given in update:
            rows[given["id"]] |= given
    logs = list(ours.path.glob("*/.*.log.*"))
    assert len(logs) == (3 if kind == "mor" and TABLE_VERSION >= (8 if ordering else 9) else 0)
    assert sum(b'"item"' in log.read_bytes() for log in logs) == len(logs) // 3
    assert_both_read(ours, spark, rows)
    assert spark.read(where="price = 100 and item = 'renamed'") == canonical(rows[:1])
    if logs:
        spark.call("run_compaction", {"hoodie.compact.inline.max.delta.commits": "1"}, op="scheduleandexecute")
        assert ours.read("--read-optimized") == canonical(rows)
    ours.check()
    compared(kind, "partial upsert", "Drawstring", f"Drawstring, Hudi {HUDI_VERSION}")
