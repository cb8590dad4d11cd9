"""Assembled tables about logs: their order, their blocks, and what is merged from them."""

import struct

from by_bytes import BRANCHES, FIELDS, ByBytes, at, container, datum, optional, positions, row, sized
from cases import PAYLOADS, UNAVAILABLE

DELETED = "_hoodie_is_deleted"
PARTIAL = {7: "true"}


def base_rows(count):
    return [row(id, 5, "base", "base note") for id in range(count)]


def order():
    with ByBytes("logs-numbered-past-nine", "Log 10 comes after log 9, and wins a tie.", "M4", version=6) as t:
        t.start(row(0, 5, "base"))
        for number in range(1, 12):
            t.write(
                number + 1, t.records(number + 1, row(0, 5, f"log {number}")), number=number, token=f"{20 - number}-1-1"
            )
        t.expect([row(0, 5, "log 11")])
        t.expect([row(0, 5, "log 10")], as_of=at(11))
    with ByBytes("logs-without-token", "An old log's name has no write token.", "F2", version=6) as t:
        t.start(row(0, 5, "base"))
        t.write(2, t.records(2, row(0, 5, "log")), token="")
        t.expect([row(0, 5, "log")])
    about = "A write continues its log in a second file, and the next write's log has the number 1 again."
    with ByBytes("logs-continued", about, "F1 M4") as t:
        t.start(*base_rows(3))
        t.log(2, t.records(2, row(0, 5, "first"), row(1, 5, "first")))
        t.log(2, t.records(2, row(1, 5, "second"), row(2, 5, "second")), number=2)
        first, second = t.stats[2]
        t.stats[2] = [first | {"logFiles": [first["path"], second["path"]]}]
        t.commit(2)
        t.write(3, t.records(3, row(2, 5, "third")))
        t.expect([row(0, 5, "first"), row(1, 5, "second"), row(2, 5, "third")])
    about = "One log has Avro, delete, empty and Parquet blocks, and a key occurs several times in one block."
    with ByBytes("logs-of-mixed-blocks", about, "M1 M3 M4") as t:
        t.start(*base_rows(4))
        ties = [row(0, 6, "first"), row(0, 6, "second"), row(1, 7, "newer"), row(1, 6, "older")]
        avro = t.records(2, *ties, row(2, 6, "deleted"), row(4, 1, "inserted"), row(5, 1, "deleted"), header={6: "0,0"})
        deletes = t.deletes(2, (2, "long", 6), (3, "long", 6), (5, "int", 0), (99, "int", 0))
        parquet = t.block(5, 2, t.parquet(2, [row(3, 6, "back"), row(6, 1, "parquet")], row_group_size=1))
        t.write(2, avro, t.deletes(2), deletes, t.records(2), parquet)
        t.expect([*ties[1:3], row(3, 6, "back"), row(4, 1, "inserted"), row(6, 1, "parquet")])


def appended():
    about = (
        "Several writes have appended to one log. One in the middle is pending, and another is gone from the timeline."
    )
    with ByBytes("logs-appended", about, "F1 Q2 Q4", version=6) as t:
        t.start(*base_rows(4))
        t.write(2, t.records(2, row(0, 6, "second")))
        t.log(3, t.records(3, row(1, 9, "failed")), t.deletes(3, (0, "int", 0)))
        t.write(4, t.records(4, row(2, 6, "fourth")))
        t.log(5, t.records(5, row(3, 9, "pending")))
        t.begin(5)
        t.write(6, t.records(6, row(4, 6, "sixth")))
        base = base_rows(4)
        t.expect([row(0, 6, "second"), base[1], row(2, 6, "fourth"), base[3], row(4, 6, "sixth")])
        t.expect([row(0, 6, "second"), *base[1:]], as_of=at(2))
        t.expect([row(2, 6, "fourth")], since=at(3))
    about = "Failed writes have left a cut block, a wrong closing length and stray bytes between good blocks."
    with ByBytes("logs-torn-between-blocks", about, "F6", version=6) as t:
        t.start(*base_rows(3))
        t.log(2, t.records(2, row(0, 9, "cut"))[:-30])
        t.write(3, t.records(3, row(0, 6, "third")))
        t.log(4, t.records(4, row(1, 9, "unclosed"))[:-8] + bytes(8))
        t.write(5, t.records(5, row(1, 6, "fifth")))
        t.log(6, b"#HUDI#" + struct.pack(">q", 10**6))
        t.write(7, t.records(7, row(2, 6, "seventh")))
        t.log(8, b"#HU")
        t.log(9, b"", number=2)
        t.expect([row(0, 6, "third"), row(1, 6, "fifth"), row(2, 6, "seventh")])
    about = (
        "A command cancels all blocks of a write that is older than the timeline, across files and past other blocks."
    )
    with ByBytes("logs-rolled-back-long-ago", about, "R3 F1", version=6) as t:
        t.base(1, base_rows(4))
        t.log(2, t.records(2, row(0, 9, "failed")), t.deletes(2, (1, "int", 0)))
        t.log(2, t.records(2, row(2, 9, "failed")), number=2)
        t.log(3, t.records(3, row(3, 6, "archived")), number=2)
        t.log(4, t.rollback(4, 2), t.rollback(4, 2), number=3)
        t.write(5, t.records(5, row(4, 6, "active")), number=4)
        t.expect([*base_rows(3), row(3, 6, "archived"), row(4, 6, "active")])
        t.expect([row(3, 6, "archived"), row(4, 6, "active")], since=at(2))
        t.allow_error()


def deletes():
    about = "Each sequence of records, plain deletes and ordered deletes in the logs, over base rows with the value 5."
    with ByBytes("deletes-in-every-order", about, "M3 M4") as t:
        t.start(*base_rows(9))
        plain, ordered = [(id, "int", 0) for id in (0, 1, 2, 8)], [(3, "long", 7), (4, "long", 7), (5, "long", 3)]
        t.write(2, t.records(2, row(6, 9, "log"), row(7, 9, "log")), t.deletes(2, *plain, *ordered, (9, "long", 7)))
        records = [row(id, ts, "later") for id, ts in ((1, 3), (2, 6), (3, 6), (4, 7), (5, 4), (9, 6))]
        t.write(3, t.records(3, *records), t.deletes(3, (0, "long", 3), (6, "int", 0), (7, "long", 8), (8, "int", 0)))
        t.expect([base_rows(9)[1], row(2, 6, "later"), row(4, 7, "later"), base_rows(9)[5], row(7, 9, "log")])
    about = "Null and the int 0 make a delete plain. The long 0 and a negative value do not, and lose."
    with ByBytes("deletes-with-zero", about, "M3") as t:
        t.start(*base_rows(4))
        t.write(2, t.deletes(2, (0, "long", 0), (1, "long", -1), (2, "int", 0), (3, "null", None)))
        t.expect(base_rows(2))
    about = "A delete's int is compared as the ordering field's long, and one with text is plain."
    with ByBytes("deletes-of-another-type", about, "M3") as t:
        t.start(*base_rows(3))
        t.write(2, t.deletes(2, (0, "int", 4), (1, "int", 5), (2, "string", "1")))
        t.expect(base_rows(1))
        t.allow_error()
    about = "Records in a data block are marked as deleted, and compete by their ordering values."
    with ByBytes("deletes-in-data-blocks", about, "M3", fields=[*FIELDS, optional(DELETED, "boolean")]) as t:
        base = [each | {DELETED: None} for each in base_rows(4)]
        t.start(*base)
        marks = [(0, 4, True), (1, 5, True), (2, 6, False), (3, 6, None), (4, 6, True)]
        logged = [row(id, ts, "log") | {DELETED: mark} for id, ts, mark in marks]
        t.write(2, t.records(2, *logged))
        t.expect([base[0], *logged[2:4]])
        t.expect([base[0], *logged[2:4]], ["item"])
    with ByBytes(
        "deletes-in-kryo",
        "A delete block of content version 2 cannot be read, and must not be skipped.",
        "F6",
        version=6,
    ) as t:
        t.start(*base_rows(1))
        t.write(2, t.block(1, 2, struct.pack(">ii", 2, 1) + b"\0"))
        t.expect_error()
        t.expect(base_rows(1), read_optimized=True)
    about = "A base file has two keys twice. Each copy meets the log's update or delete."
    with ByBytes("keys-duplicated-under-logs", about, "W2 M1") as t:
        t.start(row(0, 5, "older"), row(0, 9, "newer"), row(1, 5, "one"), row(1, 5, "other"))
        t.write(2, t.records(2, row(0, 7, "log")), t.deletes(2, (1, "int", 0)))
        t.expect([row(0, 7, "log"), row(0, 9, "newer")])


def partial_updates():
    id, ts, item, note = FIELDS
    about = "Partial updates that win, lose and meet each other, and one with a null. None has the key's column."
    with ByBytes("partial-updates-compete", about, "M1", "partial_updates") as t:
        t.start(*base_rows(4))
        items = [row(0, 4, "late"), row(1, 6, None), row(2, 7, "second"), row(3, 6, "second")]
        t.write(2, t.records(2, *items, header=PARTIAL, fields=[item, ts]))
        t.write(3, t.records(3, row(2, 6, "", "third"), row(3, 7, "", "third"), header=PARTIAL, fields=[note, ts]))
        t.expect(
            [base_rows(1)[0], row(1, 6, None, "base note"), row(2, 7, "second", "third"), row(3, 7, "second", "third")]
        )
    about = "A block that lacks a column and is not partial replaces the whole row, and one that is partial does not."
    with ByBytes("partial-updates-beside-old-schema", about, "M1 F8", "partial_updates") as t:
        t.start(*base_rows(2))
        t.write(2, t.records(2, row(0, 6, "whole"), header={7: "false"}, fields=[id, ts, item]))
        t.write(3, t.records(3, row(1, 6, "partial"), header=PARTIAL, fields=[id, ts, item]))
        t.expect([row(0, 6, "whole"), row(1, 6, "partial", "base note")])
    about = (
        "A partial update without the ordering field wins, and one after a delete takes nothing from the deleted row."
    )
    with ByBytes("partial-updates-unordered-or-after-delete", about, "M1 M3", "partial_updates") as t:
        t.start(*base_rows(3))
        t.write(2, t.records(2, row(2, 3, "late", "late")), t.deletes(2, (1, "long", 6)))
        unordered = t.records(3, row(0, 0, "new"), row(2, 0, "new"), header=PARTIAL, fields=[item])
        t.write(3, unordered, t.records(3, row(1, 7, "new"), header=PARTIAL, fields=[id, ts, item]))
        t.expect([row(0, 5, "new", "base note"), row(1, 7, "new"), base_rows(3)[2]])
        t.allow_error()


def rules():
    def of_class(name, about, payload, version=8, **settings):
        custom = {"record.merge.mode": "CUSTOM", "record.merge.strategy.id": "00000000-0000-0000-0000-000000000000"}
        properties = {"compaction.payload.class": payload} | (custom if version > 6 else {})
        return ByBytes(
            f"rule-{name}", about, "M1 M2", "merge_rules", version=version, properties=properties, **settings
        )

    about = "A late record fills the nulls of the row that beats it, which then counts as changed."
    with of_class("late-record-fills-gaps", about, PAYLOADS + "PartialUpdateAvroPayload") as t:
        t.start(row(0, 5, "base"), row(1, 5, "base", "base"))
        t.write(2, t.records(2, row(0, 2, "late", "late")))
        t.expect([row(0, 5, "base", "late"), row(1, 5, "base", "base")])
        t.expect([row(0, 5, "base", "late")], since=at(2))
    about = "A gap is the column's Avro default, and null is a value where that is not null."
    fields = [*FIELDS[:2], {"name": "item", "type": ["string", "null"], "default": "none"}, FIELDS[3]]
    with of_class("default-is-not-null", about, PAYLOADS + "OverwriteNonDefaultsWithLatestAvroPayload") as t:
        t.base(1, base_rows(2))
        t.fields = fields
        t.commit(1)
        t.write(2, t.records(2, row(0, 6, "none", "new"), row(1, 6, None)))
        t.expect([row(0, 6, "base", "new"), row(1, 6, None, "base note")])
    about = "Under the Postgres class of version 8, a record that loses fills nothing."
    fields = [*FIELDS, optional("_event_lsn", "long"), optional("_change_operation_type", "string")]
    with of_class("postgres-late-record", about, PAYLOADS + "debezium.PostgresDebeziumAvroPayload", fields=fields) as t:
        stored = row(0, 1, UNAVAILABLE) | {"_event_lsn": 5, "_change_operation_type": "u"}
        t.start(stored)
        t.write(2, t.records(2, stored | {"_event_lsn": 4, "ts": 2, "item": "late"}))
        t.expect([stored])
    about = "A record in a data block has the delete marker of version 9, and competes by its ordering value."
    marker = {
        f"record.merge.property.hoodie.payload.delete.{key}": value
        for key, value in (("field", "note"), ("marker", "gone"))
    }
    with ByBytes("rule-marker-in-data-block", about, "M3", "merge_rules", version=9, properties=marker) as t:
        t.start(*base_rows(3))
        t.write(2, t.records(2, row(0, 4, "log", "gone"), row(1, 6, "log", "gone"), row(2, 6, "log", "Gone")))
        t.expect([base_rows(1)[0], row(2, 6, "log", "Gone")])
    about = "Logs cannot be merged under a class that is not known. The base files can still be read."
    with of_class("of-unknown-class", about, "com.example.Totals") as t:
        t.start(*base_rows(1))
        t.write(2, t.records(2, row(0, 6, "log")))
        t.expect_error()
        t.expect(base_rows(1), read_optimized=True)


def services():
    about = (
        "A log compaction supersedes an earlier one, a write that began before it stays on top, and a third is pending."
    )
    with ByBytes("logs-compacted-twice", about, "M4 S1") as t:
        t.start(*base_rows(3))
        t.write(2, t.records(2, row(0, 5, "second"), row(1, 5, "second")))
        t.write(3, t.deletes(3, (2, "long", 5)))
        for time, superseded in (4, [3, 2]), (6, [4]):
            header = {4: ",".join(map(at, superseded))}
            records = t.records(time, row(0, 5, "second"), row(1, 5, "second"), header=header)
            t.log(time, records, t.deletes(time, (2, "long", 5), header=header))
            t.commit(time, operation="LOG_COMPACT")
        t.log(5, t.records(5, row(0, 5, "fifth")))
        t.commit(5, completed=7)
        t.log(8, t.records(8, row(1, 5, "second"), header={4: f"{at(5)},{at(6)}"}))
        plan = container("HoodieCompactionPlan", [optional("version", "int")], {"version": 2})
        (t.timeline / f"{at(8)}.logcompaction.requested").write_bytes(plan)
        (t.timeline / f"{at(8)}.logcompaction.inflight").touch()
        t.expect([row(0, 5, "fifth"), row(1, 5, "second")])
    about = "A log has positions in the base file before a compaction, which has put the rows in another order."
    with ByBytes("logs-with-stale-positions", about, "F2 M4") as t:
        t.start(*base_rows(4))
        t.log(
            2,
            t.records(2, row(0, 6, "log"), header=positions(1, 0)),
            t.deletes(2, (1, "long", 6), header=positions(1, 1)),
        )
        t.base(3, base_rows(4)[::-1])
        t.commit(3, operation="COMPACT")
        t.commit(2, completed=4)
        t.expect([row(0, 6, "log"), *base_rows(4)[2:]])
    about = "Positions count rows across the row groups of a base file, also those that a filter skips."
    with ByBytes("logs-with-positions", about, "M4 Q1") as t:
        t.start(*base_rows(9), row_group_size=3)
        updates = t.records(2, row(4, 6, "log"), row(8, 6, "log"), header=positions(1, 4, 8))
        t.write(2, updates, t.deletes(2, (7, "long", 6), header=positions(1, 7)))
        rows = [row(id, 6, "log") if id in (4, 8) else base_rows(9)[id] for id in range(9) if id != 7]
        t.expect(rows)
        t.expect(rows, where=[("id", ">", 5)])
    about = (
        "A log that a compaction holds is still in the folder, and would undo a later delete if it were applied again."
    )
    for version in 6, 8:
        with ByBytes(f"logs-of-old-slice-v{version}", about, "F2", version=version) as t:
            t.start(*base_rows(1))
            t.write(2, t.records(2, row(1, 9, "log")))
            t.base(3, base_rows(1))
            t.commit(3, operation="DELETE")
            t.expect(base_rows(1))


def damage():
    for name, about, harm in [
        ("magic", "A committed block's magic is overwritten.", lambda block: b"\0" + block[1:]),
        ("closing-length", "A committed block's closing length is wrong.", lambda block: block[:-1] + b"\0"),
        ("record", "A committed record does not decode.", lambda block: block[:-30] + b"\x7e" * 18 + block[-12:]),
    ]:
        with ByBytes(f"damaged-block-{name}", about, "F6") as t:
            t.start(*base_rows(2))
            t.write(2, t.records(2, row(0, 6, "log")), harm(t.records(2, row(1, 6, "log"))))
            t.expect_error()
    with ByBytes("damaged-block-is-missing", "A committed log ends cleanly, one block too soon.", "F6") as t:
        t.start(*base_rows(2))
        first = t.records(2, row(0, 6, "log"))
        t.write(2, first, t.deletes(2, (1, "int", 0)))
        t.put(t.stats[2][0]["path"], first)
        t.expect_error()


def marks_in_parquet():
    about = "Records in a Parquet block are marked as deleted, and compete by their ordering values."
    marker = {"field": "note", "marker": "gone"}
    marker = {f"record.merge.property.hoodie.payload.delete.{key}": value for key, value in marker.items()}
    by_column = ByBytes("deletes-in-parquet-block", about, "M3", fields=[*FIELDS, optional(DELETED, "boolean")])
    by_marker = ByBytes("rule-marker-in-parquet-block", about, "M3", "merge_rules", version=9, properties=marker)
    for table, live, gone in (by_column, {DELETED: False}, {DELETED: True}), (by_marker, {}, {"note": "gone"}):
        with table as t:
            base = [each | live for each in base_rows(3)]
            t.start(*base)
            update = row(2, 6, "log") | live
            marked = [row(id, ts, "log") | gone for id, ts in ((0, 4), (1, 6), (3, 6))]
            t.write(2, t.block(5, 2, t.parquet(2, [*marked, update])))
            t.expect([base[0], update])
            t.expect([base[0], update], ["item"])


def deletes_in_runs():
    about = "The Avro array of a delete block is in three runs. One has a negative count, and so states its size."
    with ByBytes("deletes-in-several-runs", about, "M3") as t:
        t.start(*base_rows(5))
        text, plain = ["null", "string"], datum("int", BRANCHES.index("null"))
        entries = [datum(text, str(id)) + datum(text, "") + plain for id in range(4)]
        runs = datum("long", 1) + entries[0]
        runs += datum("long", -2) + datum("bytes", entries[1] + entries[2])
        runs += datum("long", 1) + entries[3]
        t.write(2, t.block(1, 2, struct.pack(">i", 3) + sized(runs + datum("long", 0))))
        t.expect(base_rows(5)[4:])


MAKERS = [order, appended, deletes, marks_in_parquet, deletes_in_runs, partial_updates, rules, services, damage]
