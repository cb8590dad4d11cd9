"""Debezium's envelopes, with no options."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from broker import wait_until
from confluent_kafka import Consumer, TopicPartition
from events import DECIMAL, Events, struct
from events import kind as of
from table import V2

CONNECTORS = pytest.mark.parametrize("connector", ["postgresql", "mysql"])


@pytest.fixture
def load(table, topic, registry):
    def send_and_ingest(*messages, flags=()):
        topic.send(*messages)
        return table.ingest(topic, f"--schema-registry={registry.url}", *flags)

    return send_and_ingest


@CONNECTORS
@pytest.mark.parametrize("form", ["json", "connect", "avro"])
def test_the_table_follows_its_source(table, registry, load, form, connector, kind):
    old, new = Events(form, connector, registry), Events(form, connector, registry, note="string")
    load(*(old.event("r", 90, id, item="snapshot") for id in (1, 2, 3)), flags=[kind])
    load(old.event("c", 900, 4, item="new"), old.event("u", 1000, 1, item="b"), old.event("d", 1001, 2))
    load(old.tombstone(2), new.event("u", 1002, 3, item="c", note="n"), old.event("d", 1003, 4), old.tombstone(4))
    assert table.rows("id", "item", "note") == [(1, "b", None), (3, "c", "n")]
    # A connector that restarts sends events again.
    load(old.event("u", 999, 1, item="stale"), old.event("d", 950, 3), old.tombstone(3), old.event("c", 1004, 2))
    assert table.rows("id", "item", "note") == [(1, "b", None), (2, None, None), (3, "c", "n")]
    table.run("check")


@CONNECTORS
def test_a_late_event_does_not_undo_a_delete(table, registry, load, connector, kind):
    events = Events("avro", connector, registry)
    load(events.event("c", 1, 1), events.event("c", 2, 2), flags=[kind])
    load(events.event("d", 10, 1), events.tombstone(1), events.event("d", 11, 3), events.tombstone(3))
    load(events.event("u", 12, 2, item="rewrites the file"))
    if kind.endswith("mor"):
        table.run("compact")
    table.run("cluster")
    load(events.event("u", 5, 1, item="late"), events.event("c", 6, 3, item="late"))
    assert table.ids() == [2]
    load(events.event("c", 13, 1, item="again"))
    assert table.rows("id", "item") == [(1, "again"), (2, "rewrites the file")]


@pytest.mark.parametrize("form", ["connect", "avro"])
def test_a_schema_gives_decimals_dates_and_times_their_types(table, registry, load, form):
    def decimal(scale, precision=None):
        digits = {"connect.decimal.precision": str(precision)} if precision else {}
        return of("bytes", DECIMAL, parameters={"scale": str(scale)} | digits)

    def time(name, sent="int64"):
        return of(sent, f"io.debezium.time.{name}")

    variable = struct("io.debezium.data.VariableScaleDecimal", scale="int32", value="bytes")
    cases = {
        "price": (decimal(2, 9), b"\xfb\x1e", Decimal("-12.50")),
        "open": (decimal(1), b"\x7f", Decimal("12.7")),
        "wide": (decimal(30, 65), b"\x01", "0." + "0" * 29 + "1"),
        "any": (variable, {"scale": 3, "value": b"\x04\xd2"}, "1.234"),
        "other": (variable, {"scale": 0, "value": b"\xff"}, "-1"),
        "day": (time("Date", "int32"), 19787, date(2024, 3, 5)),
        "days": (of("array", items=time("Date", "int32")), [-1], [date(1969, 12, 31)]),
        "millis": (time("Timestamp"), 1709618828123, datetime(2024, 3, 5, 6, 7, 8, 123000)),
        "micros": (time("MicroTimestamp"), 1709618828123456, datetime(2024, 3, 5, 6, 7, 8, 123456)),
        "nanos": (time("NanoTimestamp"), 1709618828123456700, "2024-03-05T06:07:08.123456700"),
        "zoned": (time("ZonedTimestamp", "string"), "2024-03-05T07:07:08+01:00", datetime(2024, 3, 5, 6, 7, 8, 0, UTC)),
        "clock": (time("MicroTime"), 3723000004, "01:02:03.000004"),
        "blob": (of("bytes"), b"\0\xff", b"\0\xff"),
    }
    events = Events(form, "postgresql", registry, **{name: case[0] for name, case in cases.items()})
    sent = {name: case[1] for name, case in cases.items()}
    load(events.event("c", 1, 1, **sent), events.event("c", 2, 2))
    load(events.event("c", 3, 3, **sent))
    expected = tuple(case[2] for case in cases.values())
    assert table.rows(*cases) == [expected, (None,) * len(cases), expected]


def test_a_long_value_that_postgres_leaves_out_is_kept(table, registry, load, kind):
    events = Events("connect", "postgresql", registry)
    load(events.event("c", 1, 1, item="long", shop="a"), flags=[kind])
    load(events.event("u", 2, 1, item="__debezium_unavailable_value", shop="b"))
    assert table.rows("item", "shop") == [("long", "b")]


def test_left_out_bytes_stay_in_json_without_a_schema(table, registry, load):
    events = Events("json", "postgresql", registry)
    load(events.event("c", 1, 1, item="AAAA"))
    load(events.event("u", 2, 1, item="X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", shop="b"))
    assert table.rows("item", "shop") == [("AAAA", "b")]


def test_the_placeholder_is_never_stored_by_another_merge_rule(topic, table, registry, load):
    events = Events("json", "postgresql", registry)
    load(events.event("c", 1, 1, item="long", shop="a"), flags=["--ordering=shop"])
    topic.send(events.event("u", 2, 1, item="__debezium_unavailable_value", shop="b"))
    assert "REPLICA IDENTITY FULL" in table.refusal(topic) and table.rows("item") == [("long",)]


def test_a_snapshot_of_your_own_starts_a_table_that_keeps_left_out_values(topic, table, registry, load):
    payload = "org.apache.hudi.common.model.debezium.PostgresDebeziumAvroPayload"
    flags = ["--key=id", "--ordering=_event_lsn", f"--set=hoodie.datasource.write.payload.class={payload}"]
    table.write(
        [{"id": 1, "item": "long", "_event_lsn": 0, "_change_operation_type": "r"}],
        *flags,
        f"--metadata={V2}={topic.name},0:1",
    )
    events = Events("json", "postgresql", registry)
    load(events.event("c", 1, 2), events.event("u", 2, 1, item="__debezium_unavailable_value", shop="b"))
    assert table.rows("item", "shop") == [("long", "b")]


@CONNECTORS
def test_a_delete_finds_its_row_in_any_partition(table, registry, load, connector, kind):
    events = Events("json", connector, registry)
    load(events.event("c", 1, 1, shop="a"), events.event("c", 2, 2, shop="b"), flags=[kind, "--partition-by=shop"])
    load(events.event("d", 3, 1), events.tombstone(1))
    assert table.rows("id", "shop") == [(2, "b")]
    load(events.event("u", 4, 2, shop="c"), events.event("u", 2, 1, shop="a"))
    assert table.rows("id", "shop") == [(2, "c")]


def test_a_row_does_not_move_without_a_value_that_postgres_left_out(topic, table, registry, load):
    events = Events("json", "postgresql", registry)
    load(events.event("c", 1, 1, item="long", shop="a"), flags=["--partition-by=shop"])
    topic.send(events.event("u", 2, 1, item="__debezium_unavailable_value", shop="b"))
    assert "would move" in table.refusal(topic) and table.rows("item", "shop") == [("long", "a")]


def test_a_tombstone_stands_in_for_a_delete_that_was_compacted_away(broker, table, registry):
    topic = broker.topic(cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0)
    events = Events("json", "postgresql", registry)
    topic.send(events.event("c", 1, 1), events.event("c", 2, 2))
    table.ingest(topic)
    topic.send(events.event("d", 3, 1), events.tombstone(1))

    def is_compacted():
        topic.send(events.event("u", 4, 2))
        consumer = Consumer(broker.client | {"group.id": "test"})
        consumer.assign([TopicPartition(topic.name, 0, 2)])
        offset = consumer.poll(30).offset()
        consumer.close()
        return offset == 3

    wait_until(is_compacted)
    table.ingest(topic)
    assert table.ids() == [2]


def test_a_delete_that_lacks_the_users_ordering_column_still_deletes(table, registry, load):
    events = Events("avro", "postgresql", registry)
    load(events.event("c", 1, 1, item="b"), events.event("c", 2, 2, item="b"), flags=["--ordering=item"])
    load(events.event("d", 3, 1), events.tombstone(1))
    assert table.ids() == [2]


def test_an_insert_keeps_every_event_as_a_row(table, registry, load):
    events = Events("json", "mysql", registry)
    load(events.event("c", 1, 1), events.event("d", 2, 1), events.tombstone(1), flags=["--op=insert"])
    assert table.rows("id", "_change_operation_type") == [(1, "c"), (1, "d")]


def test_what_cannot_be_applied_is_refused(topic, table, registry):
    events = Events("json", "postgresql", registry)
    topic.send(events.event("c", 1, 1)[1])
    assert "--key" in table.refusal(topic)
    table.ingest(topic, "--key=id")
    topic.send(events.event("t", 2, 1))
    assert "offset 1: it truncates" in table.refusal(topic)


@pytest.mark.parametrize("version", [6, 8, 9])
def test_a_table_of_streamers_keeps_its_columns(table, registry, load, version):
    stored = {"id": 1, "item": "a", "shop": "a", "_change_operation_type": "c", "_event_seq": "000003.900"}
    stored |= {"_event_bin_file": "mysql-bin.000003", "_event_pos": 900, "db_shard_source_partition": "shop"}
    stored |= {"_event_origin_ts_ms": 1}
    rule = "hoodie.datasource.write.payload.class=org.apache.hudi.common.model.debezium.MySqlDebeziumAvroPayload"
    table.write([stored, stored | {"id": 2}], "--key=id", f"--set={rule}", f"--set=hoodie.table.version={version}")
    events = Events("avro", "mysql", registry)
    load(events.event("u", 1000, 1, item="b"), events.event("u", 950, 1, item="stale"), events.event("d", 1001, 2))
    changes = {"item": "b", "shop": None, "_change_operation_type": "u", "_event_origin_ts_ms": 1_700_000_000_000}
    assert table.rows() == [stored | changes | {"_event_seq": "000003.1000", "_event_pos": 1000}]
