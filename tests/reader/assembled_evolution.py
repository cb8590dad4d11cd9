"""Assembled tables in which a change of columns meets partial updates, or another write."""

import json

import pyarrow as pa
from by_bytes import FIELDS, META, ByBytes, at, optional, row

PARTIAL = {7: "true"}
ID, TS, ITEM, NOTE = FIELDS
# The ids of the data columns start after those of the meta columns.
COLUMNS = dict(enumerate(FIELDS, len(META)))


def versioned(number, columns):
    columns = {id: optional(name, "string") for id, name in enumerate(META)} | columns
    fields = [{"id": id, "name": c["name"], "optional": True, "type": c["type"][1]} for id, c in columns.items()]
    return {"max_column_id": max(columns), "version_id": int(number), "type": "record", "fields": fields}


def change_columns(t, history, completed=None):
    """`history` has each version's columns by their ids, under its time. The last is new, and the caller commits it."""
    time = max(history)
    versions = [versioned(at(time) if time else 0, history[time]) for time in sorted(history, reverse=True)]
    name = f".hoodie/.schema/{at(time)}_{at(completed or time)[:-3]}400.schemacommit"
    t.put(name, json.dumps({"schemas": versions}, separators=",:"))
    t.fields, t.extra = [*history[time].values()], {"latest_schema": json.dumps(versions[0])}


def partial_block(t, logs, time, record, *fields):
    if logs == "avro":
        return t.records(time, record, header=PARTIAL, fields=fields)
    columns = [(field["name"], {"long": pa.int64(), "string": pa.string()}[field["type"][1]]) for field in fields]
    return t.block(5, time, t.parquet(time, [record], columns), PARTIAL, fields)


def partial_updates():
    base = [row(id, 5, "base item", "base note") for id in range(4)]
    needs = "partial_updates renamed_column"
    for logs in "avro", "parquet":
        about = f"Two columns swap names, with partial updates in {logs} blocks before and after."
        with ByBytes(f"partial-updates-across-rename-in-{logs}-logs", about, "M1 W7", needs) as t:
            t.start(*base)
            for time, id in (2, 0), (3, 1):
                t.write(time, partial_block(t, logs, time, row(id, 6, "before"), TS, ITEM))
            change_columns(t, {0: COLUMNS, 4: COLUMNS | {7: NOTE, 8: ITEM}})
            t.commit(4, operation="ALTER_SCHEMA")
            for time, id in (5, 1), (6, 2):
                t.write(time, partial_block(t, logs, time, row(id, 7, "after"), TS, ITEM))
            rows = [row(0, 6, "base note", "before"), row(1, 7, "after", "before")]
            rows += [row(2, 7, "after", "base item"), row(3, 5, "base note", "base item")]
            t.expect(rows)
            t.expect(rows, ["id", "note"])
            t.expect_each(rows, ("note", "=", "before"), ("item", "=", "before"))
            t.expect([*(row(id, 6, "before", "base note") for id in (0, 1)), *base[2:]], as_of=at(3))
    about = "A partial update has set a column that is then dropped, and another is added under its name."
    with ByBytes("partial-updates-across-drop", about, "M1 W7", needs) as t:
        t.start(*base)
        t.write(2, partial_block(t, "avro", 2, row(0, 6, "dropped"), TS, ITEM))
        history = {0: COLUMNS}
        for time, more in (3, {}), (4, {9: ITEM}):
            history[time] = {5: ID, 6: TS, 8: NOTE} | more
            change_columns(t, history)
            t.commit(time, operation="ALTER_SCHEMA")
        t.write(5, partial_block(t, "avro", 5, row(1, 7, "added"), TS, ITEM))
        t.expect([row(id, ts, "added" if id == 1 else None, "base note") for id, ts in enumerate([6, 7, 5, 5])])
    about = "A column widens and another is added, with partial updates before and after. There is no schema history."
    fields = [ID, TS, optional("item", "int")]
    with ByBytes(
        "partial-updates-across-widening", about, "M1 F8", "partial_updates widened_column", fields=fields
    ) as t:
        t.start(*(row(id, 5, 1) for id in range(3)))
        t.write(2, t.records(2, row(0, 6, 2), row(1, 6, 2), header=PARTIAL, fields=fields[1:]))
        t.fields = [ID, TS, optional("item", "long"), {"name": "note", "type": ["string", "null"], "default": "none"}]
        t.commit(3, operation="ALTER_SCHEMA")
        t.write(4, t.records(4, row(1, 7, None, "set"), header=PARTIAL, fields=[TS, t.fields[3]]))
        t.write(5, t.records(5, row(1, 8, 2**40), header=PARTIAL, fields=t.fields[1:3]))
        t.expect([row(0, 6, 2), row(1, 8, 2**40, "set"), row(2, 5, 1)])


def overlapping_writes():
    """Write 2 changes the columns, and completes after write 3, which has the old ones."""
    about = "The write that widens a float began before another write, and completes after it."
    for kind in "cow", "mor":
        fields = [ID, TS, optional("price", "float")]
        with ByBytes(
            f"schema-widened-by-slow-write-{kind}", about, "F8 Q2", "widened_column", kind, fields=fields
        ) as t:
            narrow, wide = ([("id", pa.int64()), ("ts", pa.int64()), ("price", f())] for f in (pa.float32, pa.float64))
            rows = [{"id": id, "ts": 5, "price": price} for id, price in enumerate([0.5, 1.5, 0.1])]
            t.start(rows[0], schema=narrow)
            t.base(3, [rows[1]], group="quick", schema=narrow)
            t.commit(3)
            t.fields = [ID, TS, optional("price", "double")]
            if kind == "cow":
                t.base(2, [rows[2]], group="slow", schema=wide)
            else:
                t.log(2, t.records(2, rows[2]))
            t.commit(2, completed=4)
            t.expect(rows)
            t.expect(rows, as_of=at(3))
            t.expect(rows[:3:2], as_of=at(2))
    about = "The write that adds a column to the schema history began before another write, and completes after it."
    with ByBytes("schema-history-of-slow-write", about, "F8 Q2", "renamed_column", "cow", fields=FIELDS[:3]) as t:
        history = {0: {5: ID, 6: TS, 7: optional("label", "string")}, 1: {5: ID, 6: TS, 7: ITEM}}
        rows = [row(0, 5, "first"), row(1, 5, "quick"), row(2, 5, "slow", "new")]
        change_columns(t, history)
        t.start(rows[0])
        t.base(3, [rows[1]], group="quick")
        t.commit(3)
        change_columns(t, history | {2: COLUMNS}, completed=4)
        t.base(2, [rows[2]], group="slow")
        t.commit(2, completed=4)
        t.expect(rows)
        t.expect(rows, as_of=at(3))
        t.expect(rows[:3:2], as_of=at(2))
    about = "The write that drops a column began before another write, and completes after it."
    with ByBytes("schema-dropped-by-slow-write", about, "F8 Q2", "renamed_column", "cow", fields=FIELDS[:3]) as t:
        history = {0: {5: ID, 6: TS, 7: optional("label", "string")}, 1: {5: ID, 6: TS, 7: ITEM}}
        rows = [{"id": id, "ts": 5} for id in range(4)]
        change_columns(t, history)
        t.start(rows[0] | {"item": "first"})
        t.base(3, [rows[1] | {"item": "quick"}], group="quick")
        t.commit(3)
        change_columns(t, history | {2: {5: ID, 6: TS}}, completed=4)
        t.base(2, [rows[2]], group="slow")
        t.commit(2, completed=4)
        t.base(5, [rows[3]], group="last")
        t.commit(5)
        t.expect(rows)
        t.expect(rows[:3], as_of=at(3))


MAKERS = [partial_updates, overlapping_writes]
