"""Tables by Drawstring about which version of a key wins, and about columns that change."""

import math
from datetime import date
from decimal import Decimal

import pyarrow as pa
from by_drawstring import ORDERS, TIME, WRITE, ByDrawstring, orders
from cases import PAYLOADS, UNAVAILABLE, float32, moment

DELETED = "_hoodie_is_deleted"
# Three values in rising order, which a comparison of another type would get wrong.
ORDERINGS = {
    "int": (pa.int32(), [-10, -9, 100]),
    "long": (pa.int64(), [2**53, 2**53 + 1, 2**62]),
    "long-zero": (pa.int64(), [0, 9, 10]),
    "float": (pa.float32(), [-2.5, float32(0.1), 0.25]),
    "double": (pa.float64(), [9.25, 9.5, 10.0]),
    "text": (pa.string(), ["10", "9", "a"]),
    "text-by-case": (pa.string(), ["Z", "a", "é"]),
    "text-beyond-16-bits": (pa.string(), ["z", "\uff5e", "\U0001f600"]),
    "bytes": (pa.binary(), [b"\x7f", b"\x80", b"\x80\0"]),
    "date": (pa.date32(), [date(1969, 12, 31), date(2024, 3, 5), date(2024, 3, 6)]),
    "timestamp": (pa.timestamp("us", "UTC"), [moment(f"2024-03-05 06:07:08.00000{n}") for n in range(3)]),
    "decimal": (pa.decimal128(9, 2), [Decimal("9.24"), Decimal("9.25"), Decimal("10.00")]),
}


def competing(name, about, fields, values, ordering="ts", needs="", version=8):
    """Updates and deletes that are older, equal and newer: against a base row, and then against a log record."""
    schema = pa.schema([("id", pa.int64()), *fields, ("write", pa.int32()), (DELETED, pa.bool_())])
    with ByDrawstring(f"ordering-{name}", about, "M1 M3", needs, "mor", version, schema, ordering=ordering) as t:

        def rows(write, rank, *ids, deleted=False):
            return [{"id": id, **values[rank], "write": write, DELETED: deleted} for id in ids]

        t.upsert(rows(1, 1, *range(6)) + rows(1, 0, *range(6, 12)))
        t.upsert(rows(2, 1, *range(6, 12)))
        t.upsert(
            winners=rows(3, 1, 1, 7) + rows(3, 2, 2, 8),
            losers=rows(3, 0, 0, 6) + rows(3, 0, 3, 9, deleted=True),
            deletes=rows(3, 1, 4, 10, deleted=True) + rows(3, 2, 5, 11, deleted=True),
        )
        t.expect(t.rows)
        t.expect(t.rows, ["id", "write"])
        t.expect_increment(1)


def orderings():
    for name, (kind, values) in ORDERINGS.items():
        about = f"Updates and deletes compete by an ordering field of {kind}: {', '.join(map(str, values))}."
        competing(
            name, about, [("ts", kind)], [{"ts": value} for value in values], needs="decimal" * (name == "decimal")
        )
    for version in 6, 9:
        about = f"Updates and deletes compete by their ordering values in version {version}."
        competing(f"v{version}", about, [("ts", pa.int64())], [{"ts": n} for n in (8, 9, 10)], version=version)
    about = "The ordering field lies in a record, beside a column of its name that runs the other way."
    fields = [("ts", pa.int64()), ("head", pa.struct([("ts", pa.int64())]))]
    competing("nested", about, fields, [{"ts": -n, "head": {"ts": n}} for n in (1, 2, 3)], "head.ts", "nested")
    about = "Two ordering fields compare from left to right, which is not the order of the columns."
    values = [{"minor": minor, "major": major} for major, minor in (("a", 1), ("a", 2), ("b", 0))]
    competing("two-fields", about, [("minor", pa.int64()), ("major", pa.string())], values, "major,minor", version=9)

    about = "An ordering value of null is below every other, and NaN is above."
    with ByDrawstring("ordering-null-and-nan", about, "M1", schema=ORDERS.set(1, pa.field("ts", pa.float64()))) as t:
        t.upsert(orders([0], None) + orders([1, 2], -1.0) + orders([3], math.nan))
        t.upsert(orders([0], -5.0) + orders([2], math.nan), orders([1], None) + orders([3], math.inf))
        t.expect(t.rows)

    by_commit = {"hoodie.record.merge.mode": "COMMIT_TIME_ORDERING"}
    for name, about, settings in [
        ("commit-time", "The later write wins, although the table has an ordering field.", {"options": by_commit}),
        ("commit-time-v9", "The later write wins in version 9.", {"options": by_commit, "version": 9}),
        ("none", "Without an ordering field the later write wins, even if a column is named ts.", {"ordering": ""}),
    ]:
        with ByDrawstring(
            f"ordering-{name}", about, "M2", schema=ORDERS.append(pa.field(DELETED, pa.bool_())), **settings
        ) as t:
            t.upsert(orders(range(4), 9, **{DELETED: None}))
            t.upsert(orders([0, 1], 8, **{DELETED: None}))
            t.upsert(orders([1], 7, **{DELETED: None}), deletes=orders([2], 7, **{DELETED: True}))
            t.expect_past()


def deletes():
    for kind in "cow", "mor":
        about = "Every row of a group is deleted, and then every row of the table; then a key returns."
        with ByDrawstring(f"deletes-of-all-rows-{kind}", about, "F2 M3 W3", kind=kind, partition_by="shop") as t:
            t.upsert(orders(range(6), 5))
            t.delete(orders([0, 3], 1))
            t.delete(orders([1, 2, 4, 5], 1))
            t.upsert(orders([1], 2))
            t.expect_past()
    schema = ORDERS.append(pa.field("state", pa.string()))
    marked = {"hoodie.payload.delete.field": "state", "hoodie.payload.delete.marker": "gone"}
    about = "A column of the user's choice marks deletes."
    with ByDrawstring("deletes-by-marker", about, "M3", "merge_rules", version=9, schema=schema, options=marked) as t:
        t.upsert(orders(range(4), 5, state="here"))
        t.upsert(orders([0], 6, state="Gone"), orders([1], 4, state="gone"), orders([2], 6, state="gone"))
        t.expect(t.rows)
    about = "Flink's changelog: a retraction comes before each update, and a delete is a record with D."
    options = {"hoodie.allow.operation.metadata.field": "true"}
    with ByDrawstring("deletes-in-changelog", about, "M3 M7", "merge_rules", options=options) as t:
        t.upsert(orders(range(4), 1))
        t.upsert(orders([1], 2))
        t.delete(orders([2], 3))
        t.expect(t.rows, ORDERS.names)


def payloads():
    def row(id, at, note, count, op="u"):
        position = {"_event_seq": f"00001.{at}", "_event_bin_file": "log.00001", "_event_pos": at, "_event_lsn": at}
        return {
            "id": id,
            "ts": at,
            "note": note,
            "count": count,
            "Op": op.upper(),
            "_change_operation_type": op,
        } | position

    first = [row(id, 50, "first", 1) for id in range(6)]
    late, newer, tie = row(0, 9, "late", 2), row(1, 100, "newer", 2), row(2, 50, "tie", 2)
    nulls, unavailable, delete = row(3, 60, None, 0), row(4, 60, UNAVAILABLE, None), row(5, 60, "", 2, "d")
    filled = [nulls | {"note": "first"}, unavailable | {"count": 1}]
    for version in 6, 8, 9:
        binlog = "_event_bin_file,_event_pos" if version == 9 else "_event_seq"
        for name, payload, ordering, changed, deletes in [
            ("dms", "AWSDms", "ts", [late, newer, tie, nulls, unavailable], True),
            ("mysql", "debezium.MySqlDebezium", binlog, [newer, nulls, unavailable] + [tie] * (version == 9), True),
            (
                "postgres",
                "debezium.PostgresDebezium",
                "_event_lsn",
                [newer, tie, nulls, unavailable | {"note": "first"}],
                True,
            ),
            ("nulls-are-gaps", "PartialUpdate", "ts", [newer, tie, *filled, delete], False),
            ("defaults-are-gaps", "OverwriteNonDefaultsWithLatest", "ts", [late, newer, tie, *filled, delete], False),
            ("first-value", "FirstValue", "ts", [newer, nulls, unavailable, delete], False),
        ][: 5 if version == 9 else 6]:
            about = (
                f"{payload}AvroPayload in version {version}: late, newer and equal records, gaps and a marked delete."
            )
            settings = {"options": {WRITE + "payload.class": f"{PAYLOADS}{payload}AvroPayload"}, "ordering": ordering}
            schema = pa.Table.from_pylist(first).schema
            with ByDrawstring(
                f"rule-{name}-v{version}", about, "M1 M2", "merge_rules", "mor", version, schema, **settings
            ) as t:
                t.upsert(first)
                # Where there are gaps, a record that loses would make the writer rewrite the slice.
                is_logged = late in changed or name in ("mysql", "first-value")
                t.upsert_leaving([late] * is_logged + [newer, tie, nulls, unavailable, delete], changed)
                rows = t.without([delete] * deletes)
                t.expect(rows)
                t.expect(rows, ["id", "note"])


def partial_updates():
    for version in 8, 9:
        about = "Partial updates of different columns, one of which assigns null, lie over base rows."
        with ByDrawstring(f"partial-updates-v{version}", about, "M1", "partial_updates", version=version) as t:
            first = orders(range(3), 1)
            t.upsert(first)
            for changes in (
                [{"id": 0, "ts": 2, "item": "new"}, {"id": 1, "ts": 2, "item": None}],
                [{"id": 0, "ts": 3, "shop": "z"}],
            ):
                stored = {row["id"]: row for row in t.rows}
                t.upsert_leaving(changes, [stored[change["id"]] | change for change in changes], "--partial")
            t.expect_past()
            t.expect(t.rows, ["shop"], [("item", "=", "new")])


def renamed(row, old, new):
    return {new if name == old else name: value for name, value in row.items()}


def added_columns():
    for kind, logs in ("cow", "avro"), ("mor", "avro"), ("mor", "parquet"):
        about = "A column and a nested field are added, and an int becomes a long, without rewriting older files."
        before = ORDERS.append(pa.field("n", pa.int32())).append(pa.field("inner", pa.struct([("a", pa.int32())])))
        settings = {"schema": before, "partition_by": "shop", "options": {"hoodie.logfile.data.block.format": logs}}
        name = "schema-added-columns-" + ("cow" if kind == "cow" else f"{logs}-logs")
        with ByDrawstring(name, about, "F8 Q2", "nested widened_column", kind, **settings) as t:
            t.upsert(orders(range(6), 1, n=-1, inner={"a": 1}))
            t.upsert(orders([0, 1], 2, n=2, inner={"a": 2}))
            inner = pa.struct([("a", pa.int32()), ("b", pa.string())])
            t.schema = pa.schema([*ORDERS, ("n", pa.int64()), ("inner", inner), ("note", pa.string())])
            t.rows = [row | {"inner": row["inner"] | {"b": None}, "note": None} for row in t.rows]
            t.upsert(orders([4], 3, n=2**40, inner={"a": 3, "b": "new"}, note="new"))
            t.expect(t.rows)
            t.expect(t.rows, ["note"])
            t.expect_each(t.rows, ("note", "is null"), ("n", "<", 2**33), ("inner.b", "is null"))
            t.expect(t.states[1].rows, as_of=t.states[1].requested)
            until = str(int(t.states[1].completed) + 1)
            t.expect([row for row in t.rows if row["ts"] == 2], since=t.states[1].requested, until=until)
            t.expect_increment(0)


def schema_history():
    for kind, version in ("cow", 8), ("mor", 6), ("mor", 8), ("mor", 9):
        about = "Two columns swap names, and one is dropped and added again, with writes between the changes."
        schema = pa.schema([*ORDERS, ("left", pa.string()), ("right", pa.string())])
        settings = {"schema": schema, "partition_by": "shop"}
        with ByDrawstring(
            f"schema-history-{kind}-v{version}", about, "F8 Q2", "renamed_column", kind, version, **settings
        ) as t:
            t.upsert(orders(range(9), 1, left="L1", right="R1"))
            t.upsert(orders([0], 2, left="L2", right="R2"))
            for ts, (old, new) in enumerate([("left", "spare"), ("right", "left"), ("spare", "right")], 3):
                schema = t.schema.set(t.schema.get_field_index(old), pa.field(new, pa.string()))
                t.alter(f"--rename-column={old}={new}", schema, lambda row, old=old, new=new: renamed(row, old, new))
                t.upsert(orders([ts * 3 - 8], ts, **{name: f"{name} {ts}" for name in schema.names[4:]}))
            t.run("alter", "--drop-column=item")
            t.alter("--add-column=item=string", t.schema, lambda row: row | {"item": None})
            t.upsert(orders([10], 6, left="L6", right="R6"))
            t.expect(t.rows)
            t.expect(t.rows, ["id", "left", TIME])
            t.expect_each(t.rows, ("left", "=", "R1"), ("right", "=", "R1"), ("item", "is null"))
            for state in t.states[1:4]:
                t.expect(state.rows, as_of=state.requested)
            t.expect_increment(0)

    about = "Fields are renamed in a record and dropped from it, and a column is dropped."
    inner = pa.struct([("a", pa.int32()), ("b", pa.int32()), ("c", pa.int32())])
    with ByDrawstring(
        "schema-history-nested", about, "F8", "renamed_column nested", schema=ORDERS.append(pa.field("inner", inner))
    ) as t:
        t.upsert(orders(range(3), 1, inner={"a": 1, "b": 2, "c": 3}))
        t.upsert(orders([1], 2, inner={"a": 4, "b": 5, "c": 6}))
        for change in "--drop-column=inner.a", "--rename-column=inner.c=a", "--drop-column=item":
            t.run("alter", change)
        inners = [(row, {"b": row["inner"]["b"], "a": row["inner"]["c"]}) for row in t.rows]
        t.expect([{"id": row["id"], "ts": row["ts"], "shop": row["shop"], "inner": inner} for row, inner in inners])


def widened_columns():
    changes = [
        (pa.int32(), -7, "long", -7),
        (pa.int32(), 7, "double", 7.0),
        (pa.int32(), 7, "string", "7"),
        (pa.int64(), -7, "decimal(22,2)", Decimal("-7.00")),
        (pa.float32(), float32(0.1), "double", 0.1),
        (pa.float32(), float32(0.1), "string", "0.1"),
        (pa.float64(), 1.2e7, "string", "1.2E7"),
        (pa.decimal128(5, 2), Decimal("-1.50"), "decimal(20,4)", Decimal("-1.5000")),
        (pa.decimal128(5, 2), Decimal("1.50"), "string", "1.50"),
        (pa.date32(), date(2024, 3, 5), "string", "2024-03-05"),
    ]
    schema = pa.schema([*[*ORDERS][:2], *((f"c{n}", change[0]) for n, change in enumerate(changes))])
    about = "Ten columns change their types, over a base file and a log."
    with ByDrawstring(
        "schema-widened-columns", about, "F8", "decimal widened_column renamed_column", schema=schema
    ) as t:
        old, new = ({f"c{n}": change[index] for n, change in enumerate(changes)} for index in (1, 3))
        t.upsert([{"id": id, "ts": 1} | old for id in range(2)])
        t.upsert([{"id": 1, "ts": 2} | old])
        t.run("alter", *(f"--column-type=c{n}={change[2]}" for n, change in enumerate(changes)))
        rows = [row | new for row in t.rows]
        t.expect(rows)
        t.expect_each(rows, ("c2", ">", "10"), ("c4", "=", 0.1))


MAKERS = [orderings, deletes, payloads, partial_updates, added_columns, schema_history, widened_columns]
