"""The Python package in one process."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone

import drawstring
import duckdb
import pandas
import polars
import pyarrow as pa
import pytest

FIRST = {"id": [1, 2], "item": ["book", "pen"], "price": [39.9, 3.5]}


def prices(snapshot, **choices):
    return {row["id"]: row["price"] for row in snapshot.read(**choices).to_arrow().to_pylist()}


def order(key, price):
    return [{"id": key, "item": "thing", "price": price}]


@pytest.fixture(params=["cow", "mor"])
def orders(request, tmp_path):
    table = drawstring.Table.create(tmp_path / "orders", key="id", type=request.param)
    table.write(FIRST)
    return table


@pytest.mark.parametrize(
    "frame",
    [
        pa.table,
        pa.record_batch,
        lambda columns: pandas.DataFrame(columns).iloc[[1, 0]],
        polars.DataFrame,
        lambda columns: duckdb.from_arrow(pa.table(columns)),
    ],
)
def test_each_library_s_frames_are_written(tmp_path, frame):
    table = drawstring.Table.create(tmp_path / "orders", key="id")
    assert table.write(frame(FIRST)).inserted == 2
    assert table.read().to_arrow().sort_by("id").to_pydict() == FIRST


def test_each_library_reads_a_query(orders):
    query = orders.read(["id", "price"], where="item = 'pen'")
    expected = [{"id": 2, "price": 3.5}]
    assert pa.table(query).to_pylist() == expected
    assert polars.DataFrame(query).to_dicts() == expected
    assert query.to_pandas().to_dict("records") == expected
    assert duckdb.sql("select id, price from query").fetchall() == [(2, 3.5)]
    assert [row for batch in query.batches() for row in batch.to_pylist()] == expected


def test_a_write_takes_a_query_on_its_own_table(orders):
    query = orders.read()
    assert orders.write(query).updated == 2
    orders.write(duckdb.sql("select id, item, 2 * price as price from query"))
    assert prices(orders) == {1: 79.8, 2: 7.0}


def test_rows_reach_pyarrow_without_a_copy(orders):
    before = pa.total_allocated_bytes()
    rows = orders.read().to_arrow()
    assert rows.nbytes > 0
    assert pa.total_allocated_bytes() <= before


def test_queries_of_the_past_and_of_changes(orders):
    first, checkpoint = orders.timeline()[0], orders.read().checkpoint
    commit = orders.write(order(1, 45.8) + order(3, 12.0))
    assert (commit.inserted, commit.updated) == (1, 1)
    assert prices(orders, as_of=first.time) == {1: 39.9, 2: 3.5}
    assert prices(orders, since=checkpoint) == {1: 45.8, 3: 12.0}
    assert orders.delete_where("price < 10").deleted == 1
    assert orders.read().count() == 2
    assert [instant.state for instant in orders.timeline()] == ["completed"] * 3


def test_the_command_reads_what_python_wrote(orders, command):
    assert command("read", orders.location, "--format", "csv").stdout.split()[1:] == ["1,book,39.9", "2,pen,3.5"]


def test_a_transaction_keeps_its_snapshot_and_loses_a_race(orders):
    transaction = orders.begin()
    orders.write(order(1, 50.0))
    assert prices(transaction)[1] == 39.9
    with pytest.raises(drawstring.ConflictError) as raised, transaction:
        transaction.write(order(1, 40.9))
    assert raised.value.exit_status == 3
    assert prices(orders)[1] == 50.0


def test_a_block_that_raises_commits_nothing(orders):
    with pytest.raises(KeyError), orders.begin() as transaction:
        transaction.write(order(3, 1.0))
        raise KeyError
    assert prices(orders) == {1: 39.9, 2: 3.5}
    assert orders.check().findings == []


def test_threads_lose_no_increment(orders):
    def increment(_):
        while True:
            try:
                with orders.begin() as transaction:
                    transaction.write(order(2, prices(transaction)[2] + 1))
                return
            except drawstring.ConflictError:
                continue

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(increment, range(6)))
    assert prices(orders)[2] == 9.5


def test_services(tmp_path):
    options = {
        "hoodie.parquet.small.file.limit": 0,
        "hoodie.clean.commits.retained": 1,
        "hoodie.clean.automatic": False,
    }
    table = drawstring.Table.create(tmp_path / "orders", key="id", type="mor", options=options)
    table.write(FIRST)
    table.write(order(1, 45.8) + order(3, 12.0))
    expected = {1: 45.8, 2: 3.5, 3: 12.0}
    assert table.compact(dry_run=True)
    assert prices(table, read_optimized=True)[1] == 39.9
    assert table.schedule("compaction").instant == table.execute("compaction")[0].instant
    assert prices(table, read_optimized=True) == expected
    assert table.cluster()
    savepoint = table.savepoint(comment="before the sale").instant
    table.write(order(1, 1.0))
    assert table.clean()
    assert [each.comment for each in table.savepoints()] == ["before the sale"]
    table.restore(savepoint)
    assert prices(table) == expected
    assert table.check().rows == 3


def test_a_validator_sees_the_table_after_the_write_and_can_reject_it(orders):
    seen = []

    def no_gifts(before, after):
        seen.append((prices(before), prices(after)))
        return after.read(where="price <= 0").count() == 0

    guarded = drawstring.Table(orders.location, validators=[no_gifts])
    with pytest.raises(drawstring.ViolationError, match="no_gifts"):
        guarded.write(order(1, 0.0))
    assert seen == [({1: 39.9, 2: 3.5}, {1: 0.0, 2: 3.5})]
    assert prices(orders) == {1: 39.9, 2: 3.5}
    assert guarded.write(order(1, 1.0)).updated == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda table: table.write([{"id": None, "item": "ink", "price": 1.0}]), "id"),
        (lambda table: table.write([{"id": 3, "item": "ink", "price": [1]}]), "price"),
        (lambda table: table.write(FIRST, "merge"), "merge"),
        (lambda table: table.read("colour"), "colour"),
        (lambda table: table.read(where="price >"), "bad filter"),
        (lambda table: table.read(as_of="yesterday"), "yesterday"),
        (lambda table: drawstring.Table(f"{table.location}-gone"), "orders-gone"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(orders, call, cause):
    with pytest.raises(drawstring.InputError, match=cause):
        call(orders)
    assert prices(orders) == {1: 39.9, 2: 3.5}
    assert len(orders.timeline()) == 1


def test_damage_is_a_storage_error_and_a_finding(orders, tmp_path):
    (file,) = (tmp_path / "orders").glob("*.parquet")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(drawstring.StorageError, match=file.name):
        prices(orders)
    report = drawstring.check(tmp_path / "orders")
    assert not report
    assert [file.name] in [finding.files for finding in report.findings]


def hold_the_lock(location):
    (path,) = (path for path in (location / ".hoodie/.locks").iterdir() if path.is_file())
    lock = path.open("rb")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def test_a_call_that_waits_lets_other_threads_run(orders, tmp_path):
    lock = hold_the_lock(tmp_path / "orders")
    release = threading.Timer(0.5, lock.close)
    started = time.monotonic()
    release.start()
    assert orders.write(order(3, 1.0)).inserted == 1
    assert time.monotonic() - started >= 0.5


def test_ctrl_c_ends_a_call_and_leaves_the_table_usable(orders, tmp_path):
    program = """
import drawstring, sys
table = drawstring.Table(sys.argv[1])
try:
    print(flush=True)
    table.write([{"id": 3, "item": "ink", "price": 1.0}])
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()
    table.write([{"id": 4, "item": "clip", "price": 2.0}])
"""
    command = [sys.executable, "-c", program, orders.location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        with hold_the_lock(tmp_path / "orders"):
            child.stdout.readline()
            time.sleep(2)
            os.kill(child.pid, signal.SIGINT)
            assert child.stdout.readline() == "interrupted\n"
        child.communicate("\n")
    assert child.returncode == 0
    assert prices(orders) == {1: 39.9, 2: 3.5, 4: 2.0}


def test_altered_settings_hold_for_every_handle(orders, tmp_path):
    drawstring.Table.open(tmp_path / "orders").alter({"hoodie.clean.commits.retained": 3})
    assert orders.describe().settings["hoodie.clean.commits.retained"] == drawstring.Setting("3", "stored")
    with pytest.raises(drawstring.DrawstringError, match="belongs to a run"):
        orders.alter({"drawstring.memory.budget.bytes": 1})


def test_a_polars_column_of_nulls_is_written(orders):
    orders.write(polars.DataFrame({"id": [1], "item": [None], "price": [None]}))
    assert prices(orders) == {1: None, 2: 3.5}


def test_a_path_is_read_as_the_command_reads_it(orders, tmp_path):
    (tmp_path / "plain.csv").write_text("ID,item,price\n1,book,45.8\n")
    orders.write(tmp_path / "plain.csv")
    sheet = tmp_path / "sheet.csv"
    sheet.write_bytes("id;item;price\r\n3;café;1.250\r\n4;tea;-\r\n".encode("cp1252"))
    with pytest.raises(drawstring.InputError, match="encoding"):
        orders.write(str(sheet))
    with pytest.raises(drawstring.InputError, match="encodng"):
        orders.write(drawstring.Files(sheet, encodng="latin1"))
    with orders.begin() as transaction:
        transaction.write(drawstring.Files(sheet, encoding="windows-1252", decimal_comma=True, null=["-", "NA"]))
    (tmp_path / "gone.jsonl").write_text('{"id": 2}\n')
    orders.write(tmp_path / "gone.jsonl", "delete")
    assert prices(orders) == {1: 45.8, 3: 1250.0, 4: None}


def test_an_index_that_repeats_a_column_adds_none(orders):
    orders.write(pandas.DataFrame(FIRST).set_index("id", drop=False))
    assert orders.schema.names == list(FIRST)


def test_a_later_frame_is_not_cast_to_the_types_of_the_first(tmp_path):
    table = drawstring.Table.create(tmp_path / "t", key="id")
    with pytest.raises(drawstring.InputError, match="boolean"):
        table.write([pa.table({"id": [1], "c": [True]}), pa.table({"id": [2], "c": [5]})])
    table.write([pa.table({"id": [1], "c": [{"x": 1}]}), pa.table({"id": [2], "c": [{"x": 1, "y": 2}]})])
    assert table.read("c", where="id = 2").to_arrow().to_pylist() == [{"c": {"x": 1, "y": 2}}]


@pytest.mark.parametrize("value", [0.5, date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=timezone.utc), b"a"])
def test_an_update_gives_a_column_the_type_that_a_write_would(tmp_path, value):
    table = drawstring.Table.create(tmp_path / "t", key="id")
    table.write([{"id": 1, "c": None}])
    assert not table.update(new_values={"c": 7}, predicate="id = 2").committed
    table.update(new_values={"c": value})
    table.write([{"id": 2, "c": value}])
    assert table.read("c").to_arrow().to_pylist() == [{"c": value}] * 2


def test_a_pandas_column_of_nothing_but_nan_takes_its_type_later(orders):
    orders.write(pandas.DataFrame(FIRST | {"note": [float("nan")] * 2}))
    orders.write([order(1, 2.0)[0] | {"note": "late"}])
    assert orders.read(["note"], where="id = 1").to_arrow().to_pylist() == [{"note": "late"}]
