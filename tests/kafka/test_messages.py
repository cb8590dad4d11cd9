"""JSON and Avro, tombstones, and bad messages."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from registry import record
from table import numbered, wait_for_offsets


def test_json_needs_no_options_and_is_loaded_once(topic, table):
    assert table.run("ingest", topic.url).stdout == b"No new messages.\n" and not table.path.exists()
    topic.send({"id": 1, "at": "2024-03-05T06:07:08Z", "Unit price": 1.5}, b'{\n  "id": 1,\n  "tags": ["a"]\n}')
    assert table.run("ingest", topic.url).stdout.endswith(b": 2 inserted, 0 updated, 0 deleted; messages: 2, lag: 0\n")
    assert table.run("ingest", topic.url).stdout == b"No new messages.\n"
    assert table.rows("at", "Unit_price", "tags") == [
        (datetime(2024, 3, 5, 6, 7, 8, tzinfo=UTC), 1.5, None),
        (None, None, ["a"]),
    ]


def test_a_message_replaces_the_whole_row_and_may_add_columns(topic, table, kind):
    topic.send(*numbered([1, 2], item="a"))
    table.ingest(topic, "--key=ID", kind)
    topic.send({"id": 1, "note": "first"}, {"id": 1, "note": "second"})
    table.ingest(topic)
    assert table.rows() == [{"id": 1, "item": None, "note": "second"}, {"id": 2, "item": "a", "note": None}]


def test_a_nested_field_that_a_message_lacks_is_null(topic, table):
    for place in [{"city": "Oslo", "zip": 1}, {"city": "Rome"}]:
        topic.send({"id": 1, "place": place})
        table.ingest(topic, "--key=id")
    assert table.rows("place") == [({"city": "Rome", "zip": None},)]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(topic, table, codec):
    topic.send(*numbered(range(500), item="x" * 50), producer=topic.producer(compression_type=codec))
    table.ingest(topic)
    assert table.ids() == list(range(500))


def test_avro_keeps_its_types_and_its_order_across_versions(topic, table, registry):
    columns = {
        "id": "int",
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "size": {"type": "enum", "name": "Size", "symbols": ["S", "L"]},
        "parts": {"type": "map", "values": "long"},
    }
    old = registry.encoder(record("Order", **columns))
    new = registry.encoder(record("Order", **columns | {"id": "long", "note": "string"}))
    row = {"id": 1, "day": date(2024, 3, 5), "price": Decimal("-12.50"), "size": "L", "parts": {"a": 1}}
    topic.send(old(row))
    assert "--schema-registry" in table.refusal(topic, "--key=id", f"--quarantine={table.path}.bad")
    table.ingest(topic, "--key=id", f"--schema-registry={registry.url}")
    assert table.rows() == [row]
    big = row | {"id": 2**40, "note": "b"}
    topic.send(new(row | {"note": "a"}), old(row | {"size": "S"}), new(big))
    table.ingest(topic, f"--schema-registry={registry.url}/")
    assert table.rows() == [row | {"size": "S", "note": None}, big]


def test_references_and_json_schemas_come_from_the_registry(topic, table, registry):
    place = record("geo.Place", city="string")
    registry.answers["/subjects/geo%2Fplace/versions/3"] = {"schema": json.dumps(place)}
    references = [{"name": "geo.Place", "subject": "geo/place", "version": 3}]
    header = registry.add(record("Order", id="long", place="geo.Place"), references=references)
    encode = registry.encoder(record("Order", id="long", place=place), header)
    topic.send(encode({"id": 1, "place": {"city": "Oslo"}}), registry.add({}, schemaType="JSON") + b'{"id": 2}')
    table.ingest(topic, f"--schema-registry={registry.url}", "--transform=flatten")
    assert table.rows("id", "place_city") == [(1, "Oslo"), (2, None)]


def test_a_registry_that_is_down_sends_nothing_to_the_quarantine(topic, table, registry, tmp_path):
    topic.send(registry.encoder(record("Order", id="long"))({"id": 1}))
    flags, registry.outages = [f"--schema-registry={registry.url}", f"--quarantine={tmp_path}/bad"], 3
    assert "503" in table.refusal(topic, *flags, status=4)
    with table.following(topic, *flags) as sink:
        wait_for_offsets(sink, 1)
    assert table.ids() == [1] and (tmp_path / "bad").read_text() == ""


def test_a_bad_message_stops_the_load_or_is_set_aside_whole(topic, table, registry, tmp_path):
    encode, bad = registry.encoder(record("Order", id="long", item="string")), tmp_path / "bad.jsonl"
    topic.send({"id": 0, "item": "a"})
    table.ingest(topic, "--key=id")
    misfits = [
        b"{oops",
        b"\xff\xfe",
        b'{"id":"x"}',
        b'{"junk":1}',
        encode({"id": 9, "item": "cut"})[:-1],
        b"\0\0\0\0\x63",
    ]
    topic.send({"id": 1}, *((b"k", it) for it in misfits), encode({"id": 2, "item": "b"}))
    flag = f"--schema-registry={registry.url}"
    assert "partition 0, offset 2: it is not a JSON object" in table.refusal(topic, flag)
    assert table.ids() == [0]
    table.ingest(topic, flag, f"--quarantine={bad}")
    assert table.rows() == [{"id": 0, "item": "a"}, {"id": 1, "item": None}, {"id": 2, "item": "b"}]
    rows = sorted((json.loads(line)["row"] for line in bad.read_text().splitlines()), key=lambda row: row["offset"])
    assert [it["value"].encode() if "value" in it else base64.b64decode(it["value_base64"]) for it in rows] == misfits
    assert [(it["key"], it["offset"]) for it in rows] == [("k", offset) for offset in range(2, 8)]
    topic.send(b"only junk")
    assert [it["offsets"] for it in table.ingest(topic, f"--quarantine={bad}")] == [{"0": 10}]


def test_a_misspelt_key_makes_no_table_and_quarantines_nothing(topic, table, tmp_path):
    topic.send({"id": 1})
    assert "no column `idd`; found id" in table.refusal(topic, "--key=idd", f"--quarantine={tmp_path}/bad")
    assert not table.path.exists() and (tmp_path / "bad").read_text() == ""


@pytest.mark.parametrize("form", ["text", "json", "avro"])
def test_a_tombstone_deletes_its_key_in_any_partition_and_in_order(topic, table, registry, kind, form):
    key = {"text": lambda id: b"%d" % id, "json": lambda id: {"id": id}, "avro": registry.encoder("long")}[form]
    flags = ["--key=id", "--ordering=ts", "--partition-by=shop", kind, f"--schema-registry={registry.url}"]

    def put(id, ts):
        return key(id), {"id": id, "ts": ts, "shop": "ab"[id % 2]}

    topic.send(put(1, 5), put(2, 5), put(3, 5), put(4, 5), (key(4), None))
    table.ingest(topic, *flags)
    topic.send((key(1), None), put(2, 6), (key(2), None), put(2, 1), (key(9), None))
    table.ingest(topic, *flags)
    assert table.rows("id", "ts") == [(2, 1), (3, 5)]
    table.run("check")


def test_a_tombstone_deletes_nothing_by_a_key_that_is_not_the_tables(topic, table):
    topic.send((b"2", {"id": 1}), (b"2", {"id": 2}), (b"2", None))
    assert "--ignore-tombstones" in table.refusal(topic, "--key=id")
    table.ingest(topic, "--key=id", "--ignore-tombstones")
    assert table.ids() == [1, 2]


@pytest.mark.parametrize("flags", [[], ["--transform=SELECT id + 1 AS id FROM <SRC>"]])
def test_a_restart_remembers_that_the_keys_are_not_the_tables(topic, table, flags):
    topic.send(*([(b"6", {"id": 6}), (b"7", {"id": 7})] if flags else [(b"7", {"id": 8}), (b"8", {"id": 7})]))
    table.ingest(topic, "--key=id", *flags)
    topic.send((b"7", None))
    assert "not those of their rows" in table.refusal(topic, *flags)
    assert table.ids() == [7, 8]


def test_a_tombstone_deletes_by_a_key_that_a_transform_renames(topic, table):
    flag = "--transform=SELECT number AS id FROM <SRC>"
    topic.send((b"1", {"number": 1}), (b"2", {"number": 2}))
    table.ingest(topic, "--key=id", flag)
    topic.send((b"1", None))
    table.ingest(topic, flag)
    assert table.ids() == [2]


def test_a_transform_gets_the_same_columns_from_every_batch(topic, table):
    query = "SELECT id, total / n AS share, upper(coupon) AS coupon, note FROM <SRC>"
    for message in [{"id": 1, "total": 7.5, "n": 2, "coupon": "x"}, {"id": 2, "total": 7, "n": 2}]:
        topic.send(message)
        table.ingest(topic, "--key=id", "--column-type=note=string", "--transform", query)
    assert table.rows("share", "coupon", "note") == [(3.75, "X", None), (3.5, None, None)]


@pytest.mark.parametrize("misfit", [{"at": "garbage"}, {"size": {"kg": "heavy"}}])
def test_a_message_that_a_transform_cannot_take_is_bad(topic, table, tmp_path, misfit):
    flags = ["--key=id", "--transform=flatten", "--transform=SELECT id, size_kg, CAST(at AS DATE) AS day FROM <SRC>"]
    good = numbered(range(6), at="2024-03-05", size={"kg": 1.5})
    topic.send(good[0], {"id": 1, "at": "2024-03-05T06:07:08.123456789"})
    table.ingest(topic, *flags)
    topic.send(*good[2:4], {"id": 9} | misfit, *good[4:])
    assert "offset 4" in table.refusal(topic, *flags)
    table.ingest(topic, *flags, f"--quarantine={tmp_path}/bad")
    assert table.ids() == [*range(6)]
    assert {json.loads(line)["row"]["offset"] for line in (tmp_path / "bad").read_text().splitlines()} == {4}


def test_a_wrong_query_or_registry_sends_nothing_to_the_quarantine(topic, table, registry, tmp_path):
    quarantine = f"--quarantine={tmp_path}/bad"
    topic.send(b"\0\0\0\0\x63\x02")
    assert "has no schema 99" in table.refusal(topic, f"--schema-registry={registry.url}", quarantine)
    assert (tmp_path / "bad").read_text() == ""
    topic.send({"id": 1})
    assert "nope" in table.refusal(topic, "--transform=SELECT nope FROM <SRC>", quarantine)
    assert [json.loads(line)["row"]["offset"] for line in (tmp_path / "bad").read_text().splitlines()] == [0]


def test_a_table_without_a_key_skips_tombstones(topic, table):
    topic.send((b"1", {"id": 1}), (b"1", None))
    table.ingest(topic)
    assert table.ids() == [1]
