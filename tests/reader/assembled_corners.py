"""Assembled tables about rules that few real tables need."""

import json

import pyarrow as pa
from by_bytes import BRANCHES, FIELDS, ByBytes, at, container, optional, record, row
from cases import PAYLOADS, UNAVAILABLE, moment

BASE = [row(id, 5, "base") for id in range(3)]
CUSTOM = {"record.merge.mode": "CUSTOM", "record.merge.strategy.id": "00000000-0000-0000-0000-000000000000"}


def timeline():
    with ByBytes("timeline-with-pending-overwrite", "A pending overwrite stops time travel.", "Q2", kind="cow") as t:
        t.start(*BASE)
        for state in "requested", "inflight":
            t.put(f".hoodie/timeline/{at(2)}.replacecommit.{state}", "")
        t.expect(BASE)
        t.expect_error(as_of=at(3))
    about = "A file of a write that was rolled back is older than the timeline."
    with ByBytes("timeline-with-old-rollback", about, "F1 R3", "strict", "cow", 6) as t:
        t.base(1, BASE)
        t.base(2, [row(9, 9, "failed")], group="failed")
        t.commit(3)
        info = record("HoodieInstantInfo", [{"name": name, "type": "string"} for name in ("commitTime", "action")])
        target = {"commitTime": at(2), "action": "commit"}
        plan = container("HoodieRollbackPlan", [optional("instantToRollback", info)], {"instantToRollback": target})
        t.put(f".hoodie/{at(4)}.rollback.requested", plan)
        t.expect(BASE)
    about = "The history's folder has another name, and its newest file has been deleted."
    with ByBytes("history-elsewhere-and-pruned", about, "F1 F7", properties={"timeline.history.path": "past"}) as t:
        t.base(1, BASE[:1])
        t.log(2, t.records(2, BASE[1]))
        t.base(3, BASE[:1])
        t.base(5, BASE[2:], group="pruned")
        files = [t.history_file((1, 1), (2, 4), (3, 3)), t.history_file((5, 5))]
        t.manifest(1, *files)
        (t.timeline / "history" / files[1]["fileName"]).unlink()
        (t.timeline / "history").rename(t.timeline / "past")
        t.commit(6)
        t.expect(BASE)


def logs():
    with ByBytes(
        "logs-with-one-number", "Of two logs with one number, the greater token is later.", "M4", version=6
    ) as t:
        t.start(BASE[0])
        t.write(2, t.records(2, row(0, 5, "second")), token="1-0-1")
        t.write(3, t.records(3, row(0, 5, "third")), token="2-0-1")
        t.expect([row(0, 5, "third")])
    about = "An instant is rolled back and run again. The command cancels only the blocks before it."
    with ByBytes("logs-written-again-after-rollback", about, "R3", version=6) as t:
        t.start(*BASE)
        t.log(2, t.records(2, row(0, 9, "failed")))
        t.log(3, t.rollback(3, 2), number=2)
        t.stats.clear()
        t.write(2, t.records(2, row(1, 6, "again")), number=3)
        t.expect([BASE[0], row(1, 6, "again"), BASE[2]])
    about = "A log compaction has merged the blocks on both sides of a write, and stands in the place of the later one."
    with ByBytes("logs-compacted-around-write", about, "M4") as t:
        t.start(BASE[0])
        t.write(2, t.records(2, row(0, 5, "second")))
        t.log(3, t.records(3, row(0, 5, "third")))
        t.write(4, t.records(4, row(0, 5, "fourth")))
        t.log(5, t.records(5, row(0, 5, "fourth"), header={4: f"{at(2)},{at(4)}"}))
        t.commit(5, operation="LOG_COMPACT")
        t.commit(3, completed=6)
        t.expect([row(0, 5, "fourth")])


def deletes():
    for name, unit, branch in ("micros", "us", BRANCHES[11]), ("millis", "ms", "long"):
        about = f"Deletes that are older, equal and newer, by a timestamp in {name}, given as {json.dumps(branch)}."
        fields = [FIELDS[0], optional("ts", {"type": "long", "logicalType": f"timestamp-{name}"})]
        with ByBytes(f"deletes-by-timestamp-{name}", about, "M3", fields=fields) as t:
            rows = [{"id": id, "ts": moment("1970-01-02")} for id in range(3)]
            t.start(*rows, schema=[("id", pa.int64()), ("ts", pa.timestamp(unit, "UTC"))])
            day = 86_400 * {"us": 10**6, "ms": 10**3}[unit]
            t.write(2, t.deletes(2, *((id, branch, day + id - 1) for id in range(3))))
            t.expect(rows[:1])
    about = "The last record of a key is a retraction of Flink's, which deletes it."
    with ByBytes("deletes-by-retraction", about, "M3 M7", "merge_rules") as t:
        t.start(*BASE)
        fields = [optional("_hoodie_operation", "string"), *FIELDS]
        t.write(2, t.records(2, BASE[0] | {"_hoodie_operation": "-U"}, fields=fields))
        t.expect(BASE[1:], ["id"])


def rules():
    dms = CUSTOM | {"compaction.payload.class": PAYLOADS + "AWSDmsAvroPayload"}
    about = "Under the class of AWS DMS, a record in a data block has D in Op."
    with ByBytes(
        "rule-dms-in-data-block", about, "M2", "merge_rules", fields=[*FIELDS, optional("Op", "string")], properties=dms
    ) as t:
        rows = [each | {"Op": "I"} for each in BASE]
        t.start(*rows)
        t.write(2, t.records(2, rows[0] | {"Op": "D"}))
        t.expect(rows[1:])
    unknown = CUSTOM | {"record.merge.strategy.id": "12345678-0000-0000-0000-000000000000"}
    about = "Logs cannot be merged under a strategy that is not known, whatever the payload class."
    with ByBytes("rule-of-unknown-strategy", about, "M1", "merge_rules", properties=unknown) as t:
        t.start(*BASE)
        t.write(2, t.records(2, row(0, 6, "log")))
        t.expect_error()


def unstated_rules():
    about = "With no payload class, a log record beats the base row whatever its ordering value."
    with ByBytes("rule-without-class", about, "M2", version=6) as t:
        stated = (f"hoodie.{key}={value}\n" for key, value in t.properties.items() if "payload" not in key)
        t.put(".hoodie/hoodie.properties", "".join(stated))
        t.start(*BASE)
        t.write(2, t.records(2, row(0, 4, "late")))
        t.expect([row(0, 4, "late"), *BASE[1:]])
    fills = {"table.partial.update.mode": "FILL_UNAVAILABLE", "table.ordering.fields": "ts"}
    fills["record.merge.property.hoodie.write.partial.update.unavailable.value"] = UNAVAILABLE
    about, fields = (
        "The mark of an unavailable value is in a column of bytes.",
        [*FIELDS[:2], optional("blob", "bytes")],
    )
    with ByBytes("rule-unavailable-bytes", about, "M1", "merge_rules", version=9, fields=fields, properties=fills) as t:
        t.start(
            {"id": 0, "ts": 5, "blob": b"kept"}, schema=[("id", pa.int64()), ("ts", pa.int64()), ("blob", pa.binary())]
        )
        t.write(2, t.records(2, {"id": 0, "ts": 6, "blob": UNAVAILABLE.encode()}))
        t.expect([{"id": 0, "ts": 6, "blob": b"kept"}])


def overlapping_writes():
    about = "Of two writes to one row, the one that began first completes last, and so changes what the other left."
    with ByBytes("changes-of-overlapping-writes", about, "Q5 T2", properties={"table.cdc.enabled": "true"}) as t:
        slow, quick = row(0, 7, "slow"), row(0, 6, "quick")
        t.start(*BASE)
        t.log(2, t.records(2, slow))
        t.write(3, t.records(3, quick))
        t.commit(2, completed=4)
        t.expect([BASE[0], quick], since=at(2), changes="before")
        t.expect([quick, slow], since=at(2), changes="after")
    about = "The write that adds a column began before another write, and completes after it."
    with ByBytes("schema-of-overlapping-writes", about, "F8 Q2", kind="cow", fields=FIELDS[:3]) as t:
        t.start(BASE[0])
        t.base(3, [BASE[1]], group="quick")
        t.commit(3)
        t.fields = FIELDS
        t.base(2, [row(2, 5, "slow", "new")], group="slow")
        t.commit(2, completed=4)
        t.expect([*BASE[:2], row(2, 5, "slow", "new")])
        t.expect([*BASE[:2], row(2, 5, "slow", "new")], as_of=at(3))


def values():
    about = "Zero, false and empty text are not null."
    fields = [*FIELDS[:3], optional("flag", "boolean")]
    with ByBytes("filter-null-or-empty", about, "Q1", kind="cow", fields=fields) as t:
        rows = [{"id": 0, "ts": 0, "item": "", "flag": False}, {"id": 1, "ts": None, "item": None, "flag": None}]
        t.start(*rows)
        t.expect_each(rows, *((name, test) for name in ("ts", "item", "flag") for test in ("is null", "is not null")))
    about = "A record type is used a second time by its full name, and has gained a field."
    place = record("place", [optional("x", "long"), optional("y", "long")], namespace="shop")
    fields = [*FIELDS[:2], optional("home", place), optional("work", "shop.place")]
    with ByBytes("types-named-twice", about, "F8", "nested", "cow", fields=fields) as t:
        old = pa.struct([("x", pa.int64())])
        columns = [("id", pa.int64()), ("ts", pa.int64()), ("home", old), ("work", old)]
        t.start({"id": 0, "ts": 1, "home": {"x": 1}, "work": {"x": 2}}, schema=columns)
        t.expect([{"id": 0, "ts": 1, "home": {"x": 1, "y": None}, "work": {"x": 2, "y": None}}])


MAKERS = [timeline, logs, deletes, rules, unstated_rules, overlapping_writes, values]
