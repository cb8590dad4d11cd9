"""Each payload class that ships with Hudi, on a random history that both engines write and both read."""

import os
import random
from dataclasses import dataclass, replace

import pyarrow as pa
import pytest
from peers import HUDI_VERSION, NEW_FILE_EACH_TIME, TABLE_VERSION, Row, Spark, Spec, Tables

SEED = int(os.environ.get("DRAWSTRING_SEED", "0"))
BINLOG_POSITION = "_event_bin_file,_event_pos" if TABLE_VERSION == 9 else "_event_seq"
UNAVAILABLE = "__debezium_unavailable_value"
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("ts", pa.int64()),
        ("note", pa.string()),
        ("count", pa.int32()),
        ("Op", pa.string()),
        ("_change_operation_type", pa.string()),
        ("_event_lsn", pa.int64()),
        ("_event_seq", pa.string()),
        ("_event_bin_file", pa.string()),
        ("_event_pos", pa.int64()),
    ]
)


@dataclass(frozen=True)
class Rule:
    payload: str
    ordering: str = "ts"
    gap: str | None = None
    has_deletes: bool = False
    has_ties: bool = False
    # Between two log records, Hudi 0.15 compares a binary log's positions as text, and fills no gaps.
    is_wrong_in_old_logs: bool = False


RULES = {
    "event-time": Rule("DefaultHoodieRecordPayload"),
    "overwrite": Rule("OverwriteWithLatestAvroPayload"),
    "dms": Rule("AWSDmsAvroPayload", has_deletes=True),
    "mysql": Rule("debezium.MySqlDebeziumAvroPayload", BINLOG_POSITION, has_deletes=True, is_wrong_in_old_logs=True),
    "postgres": Rule(
        "debezium.PostgresDebeziumAvroPayload", "_event_lsn", UNAVAILABLE, has_deletes=True, is_wrong_in_old_logs=True
    ),
    "partial-update": Rule("PartialUpdateAvroPayload"),
    "non-defaults": Rule("OverwriteNonDefaultsWithLatestAvroPayload", is_wrong_in_old_logs=True),
    "first-value": Rule("FirstValueAvroPayload", has_ties=True),
}


def history(rule: Rule, rng: random.Random) -> list[list[Row]]:
    """Five writes. A deleted key stays deleted, since Hudi would bring the values of its old row back."""

    def row(key: int, write: int, ts: int, op: str) -> Row:
        file, offset = f"{ts // 30:05}", 90 + ts % 30
        return {
            "id": key,
            "ts": ts,
            "note": rule.gap if write and rng.random() < 0.4 else f"note {write}",
            "count": None if rng.random() < 0.4 else write,
            "Op": op.upper(),
            "_change_operation_type": op,
            "_event_lsn": ts,
            "_event_seq": f"{file}.{offset}",
            "_event_bin_file": f"log.{file}",
            "_event_pos": offset,
        }

    keys, writes = list(range(30)), []
    times = {key: rng.choices(range(2), k=5) if rule.has_ties else rng.sample(range(60), 5) for key in keys}
    for write in range(5):
        rows = []
        for key in rng.sample(keys, 18) if write else list(keys):
            is_delete = rule.has_deletes and write > 0 and rng.random() < 0.15
            rows.append(row(key, write, 60 if is_delete else times[key][write], "d" if is_delete else "u"))
            if is_delete:
                keys.remove(key)
        writes.append(rows)
        if len(keys) < 18:
            break
    return writes


def compact(spark: Spark, rule: Rule) -> None:
    due = "hoodie.compact.inline.max.delta.commits"
    if "," in rule.ordering:
        # Spark's catalog takes no table with two ordering fields, not even Hudi's own.
        options = f"{due}=1,hoodie.metadata.enable=false,hoodie.embed.timeline.server=false"
        spark.session.sql(
            f"call run_compaction(op => 'scheduleandexecute', path => '{spark.path}', options => '{options}')"
        )
    else:
        spark.call("run_compaction", {due: "1"}, op="scheduleandexecute")


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
@pytest.mark.parametrize("name", [name for name in RULES if name != "first-value" or HUDI_VERSION == "1.0.2"])
def test_both_engines_merge_alike(tables: Tables, kind: str, name: str, compared) -> None:
    rule = RULES[name]
    payload = f"org.apache.hudi.common.model.{rule.payload}"
    options = {**NEW_FILE_EACH_TIME, "hoodie.datasource.write.payload.class": payload}
    if TABLE_VERSION == 9:
        options["hoodie.write.table.version"] = "9"
    spec = Spec(kind, SCHEMA, partition="", ordering=rule.ordering, options=options, metadata_table=False)
    writes = history(rule, random.Random(SEED))

    if TABLE_VERSION == 6 and kind == "mor" and rule.is_wrong_in_old_logs:
        del writes[2:]

    readers = f"Drawstring, Hudi {HUDI_VERSION}"
    compared(kind, name, f"Hudi {HUDI_VERSION}", readers)
    compared(kind, name, "Drawstring", readers)
    ours, spark = tables.new(spec, "by_spark")
    for rows in writes:
        spark.write(rows)
    expected = spark.read()
    assert ours.read() == expected
    ours.check()
    if kind == "mor":
        ours.report("compact")
        assert spark.read() == ours.read("--read-optimized") == expected

    if kind == "mor" and (name in ("postgres", "partial-update") or (name, TABLE_VERSION) == ("overwrite", 6)):
        # In Hudi's logs a late record fills gaps ahead of the base row, and in version 6 the later write can lose.
        # Its copy-on-write table has the right rows.
        _, spark = tables.new(replace(spec, kind="cow"), "by_spark_on_write")
        for rows in writes:
            spark.write(rows)
        expected = spark.read()

    ours, spark = tables.new(spec, "by_drawstring")
    for rows in writes:
        ours.write(rows)
    assert spark.read() == ours.read() == expected
    if kind == "mor":
        compact(spark, rule)
        assert ours.read("--read-optimized") == expected
