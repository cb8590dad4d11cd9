"""The daily jobs from Python: updates, merges, transactions, column changes, undoing, pipelines and looking inside."""

import time
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import drawstring
import pandas
import polars
import pyarrow as pa
import pytest
from drawstring import ConflictError, InputError

FIRST = {"id": [1, 2, 3], "city": ["Oslo", "Oslo", "Rome"], "item": ["book", "pen", "ink"], "price": [40.0, 3.5, 8.0]}
PRICES = {1: 40.0, 2: 3.5, 3: 8.0}


def column(snapshot, name="price", **choices):
    return dict(zip(*snapshot.read(["id", name], **choices).to_arrow().to_pydict().values(), strict=True))


def order(key, price, city="Oslo"):
    return [{"id": key, "city": city, "item": "thing", "price": price}]


def moment():
    """A time strictly between the commits before and after it."""
    time.sleep(0.02)
    now = datetime.now(timezone(timedelta(hours=5, minutes=30)))
    time.sleep(0.02)
    return now


@pytest.fixture(params=["cow", "mor"])
def orders(request, tmp_path):
    table = drawstring.Table.create(tmp_path / "orders", key="id", partition_by="city", type=request.param)
    table.write(FIRST)
    return table


def test_update_and_delete(orders):
    assert orders.update({"price": "price * 2"}, {"`item`": "it's"}, predicate="price < 10").updated == 2
    assert column(orders) == {1: 40.0, 2: 7.0, 3: 16.0}
    assert column(orders, "item") == {1: "book", 2: "it's", 3: "it's"}
    assert orders.delete("id = 2").deleted == 1
    assert orders.delete().deleted == 2
    assert orders.read().count() == 0


def test_an_update_takes_python_s_values(tmp_path):
    values = {
        "on": True,
        "day": date(2024, 3, 5),
        "at": datetime(2024, 3, 5, 6, 7, 8, 9, timezone(timedelta(hours=2))),
        "sum": Decimal("-1.50"),
        "raw": b"\0\xff",
        "far": float("-inf"),
        "tiny": -1e-30,
    }
    table = drawstring.Table.create(tmp_path / "values", key="id")
    table.write([{"id": 1, **values}, {"id": 2}])
    table.update(new_values=values, predicate="id = 2")
    table.update(new_values=dict.fromkeys(values), predicate="id = 1")
    assert table.to_pyarrow_table().sort_by("id").to_pylist() == [
        {"id": 1, **dict.fromkeys(values)},
        {"id": 2, **values},
    ]


def test_a_partial_write_keeps_the_other_columns(orders):
    orders.write([{"id": 2, "city": "Oslo", "price": 4.0}], "partial_upsert")
    assert (column(orders)[2], column(orders, "item")[2]) == (4.0, "pen")


def test_a_merge_as_deltalake_spells_it(orders):
    source = {"id": [1, 2, 4], "city": ["Oslo", "Oslo", "Rome"], "item": ["a", "b", "c"], "price": [1.0, 0.0, 9.0]}
    commit = (
        orders.merge(source, "t.id = s.id AND (s.city = t.`city`)", source_alias="s", target_alias="t")
        .when_matched_delete("s.price = 0")
        .when_matched_update({"t.price": "t.price + s.price", "item": "s.item || ' s.item'"})
        .when_not_matched_insert_all()
        .when_not_matched_by_source_update({"item": "'stale'"})
        .execute()
    )
    assert (commit.inserted, commit.updated, commit.deleted) == (1, 2, 1)
    assert column(orders) == {1: 41.0, 3: 8.0, 4: 9.0}
    assert column(orders, "item") == {1: "a s.item", 3: "stale", 4: "c"}


def test_the_other_clauses_of_a_merge(orders):
    merge = orders.merge(order(1, 2.0) + order(5, 6.0) + order(6, -1.0)).when_matched_update_all()
    values = {"id": "source.id", "city": "source.city", "price": "source.price * 2"}
    merge.when_not_matched_insert(values, "source.price > 0").when_not_matched_by_source_delete("target.id = 3")
    merge.execute()
    assert column(orders) == {1: 2.0, 2: 3.5, 5: 12.0}
    assert column(orders, "item") == {1: "thing", 2: "pen", 5: None}


def test_a_merge_on_the_key_alone_looks_in_every_partition(orders, tmp_path):
    (tmp_path / "changes.csv").write_text("id,city,rise\n3,Oslo,2\n")
    merge = orders.merge(tmp_path / "changes.csv", "target.id = source.id")
    assert merge.when_matched_update({"price": "target.price + source.rise"}).execute().updated == 1
    assert column(orders) == PRICES | {3: 10.0}


@pytest.mark.parametrize(
    "on",
    [
        "source.item = target.item",
        "source.id = target.id OR source.city = target.city",
        "source.id = target.id AND source.price > 1",
        "source.id = source.id",
    ],
)
def test_a_merge_refuses_another_join(orders, on):
    with pytest.raises(InputError, match="target.id = source.id"):
        orders.merge(FIRST, on)


def test_a_transaction_reads_its_writes_and_commits_them_together(orders):
    with orders.begin(custom_metadata={"job": "nightly"}) as transaction:
        transaction.write(order(4, 1.0))
        transaction.update({"price": "price + 1"}, predicate="id >= 3")
        transaction.delete("id = 1")
        transaction.merge(order(4, 5.0)).when_matched_update({"price": "source.price * target.price"}).execute()
        assert column(transaction) == {2: 3.5, 3: 9.0, 4: 10.0}
        assert column(orders) == PRICES
    assert column(orders) == {2: 3.5, 3: 9.0, 4: 10.0}
    assert [entry.metadata for entry in orders.history()] == [{"job": "nightly"}, {}]
    newest = orders.history()[0]
    assert abs(newest.timestamp - datetime.now(timezone.utc)) < timedelta(minutes=10)
    assert newest.timestamp.strftime("%Y%m%d%H%M%S%f")[:-3] == newest.completion


def test_only_a_serializable_transaction_notices_write_skew(orders):
    def skew(serializable, price):
        with orders.begin(serializable=serializable) as transaction:
            seen = column(transaction, where="id = 3")[3]
            orders.write(order(3, price, "Rome"))
            transaction.write(order(1, seen))

    with pytest.raises(ConflictError):
        skew(True, 9.0)
    assert column(orders)[1] == 40.0
    skew(False, 10.0)
    assert column(orders)[1] == 9.0


def test_a_guarded_overwrite_refuses_a_stray_row(orders):
    with pytest.raises(InputError, match="city"):
        orders.write(order(7, 1.0) + order(8, 1.0, "Rome"), "insert_overwrite", require="city = 'Oslo'")
    orders.write(order(7, 1.0), "insert_overwrite", require="city = 'Oslo'")
    assert column(orders) == {3: 8.0, 7: 1.0}


def test_columns_change_without_rewriting_data(orders):
    files = orders.files()
    orders.alter.add_columns([pa.field("stock", pa.int32()), pa.field("box", pa.struct([("w", pa.int32())]))])
    orders.alter.add_columns({"box.h": "int64", "tax": pa.decimal128(5, 2)})
    orders.alter.rename_column("price", "cost")
    orders.alter.set_column_type("stock", "int64")
    orders.alter.drop_columns("item")
    assert {field.name: field.type for field in orders.schema} == {
        "id": pa.int64(),
        "city": pa.string(),
        "cost": pa.float64(),
        "stock": pa.int64(),
        "box": pa.struct([("w", pa.int32()), ("h", pa.int64())]),
        "tax": pa.decimal128(5, 2),
    }
    assert orders.files() == files
    orders.update(new_values={"stock": 2**40}, predicate="cost > 10")
    assert (column(orders, "cost"), column(orders, "stock")) == (PRICES, {1: 2**40, 2: None, 3: None})


def test_a_datetime_stands_for_a_time_everywhere(orders):
    first, before = orders.history()[0], moment()
    second, after = orders.write(order(1, 1.0)), moment()
    orders.write(order(2, 2.0))
    assert column(orders, as_of=before) == column(orders, as_of=before.astimezone().replace(tzinfo=None)) == PRICES
    assert column(orders, since=before, until=after) == {1: 1.0}
    assert orders.read(as_of=date(2999, 1, 1)).count() == 3
    assert orders.files(as_of=before) == orders.files(as_of=first.instant) != orders.files()
    with pytest.raises(ConflictError):
        orders.write(order(2, 9.0), if_unchanged_since=after)
    orders.savepoint(after)
    assert [each.instant for each in orders.savepoints()] == [second.instant]
    orders.delete_savepoint(after)
    with pytest.raises(InputError, match="no commit"):
        orders.savepoint(before - timedelta(days=1))
    orders.restore(before)
    assert column(orders) == PRICES


def test_a_restore_needs_no_savepoint_and_can_be_previewed(orders):
    first, second = orders.history()[0], orders.delete("id = 1")
    assert orders.restore(first.instant, dry_run=True).instants == [second.instant]
    assert orders.read().count() == 2
    assert orders.restore(first.instant).instants == [second.instant]
    assert column(orders) == PRICES


def test_an_erased_value_is_in_no_file(tmp_path):
    options = {"hoodie.parquet.compression.codec": "uncompressed"}
    table = drawstring.Table.create(tmp_path, key="id", type="mor", options=options)
    table.write({"id": [1, 2], "name": ["Secret Name", "Other"]})

    def holders():
        return [path for path in tmp_path.rglob("*") if path.is_file() and b"Secret Name" in path.read_bytes()]

    assert table.erase("id = 1", dry_run=True).rows == 1
    assert holders()
    erasure = table.erase("id = 1")
    assert (erasure.rows, erasure.left, holders()) == (1, [], [])
    assert column(table, "name") == {2: "Other"}


def test_a_repair_sets_a_damaged_file_aside(orders):
    (damaged,) = orders.files("city = 'Rome'")
    Path(orders.location, damaged).write_bytes(b"rubbish")
    assert [damaged] in [remedy.files for remedy in orders.repair(dry_run=True)]
    assert not orders.check()
    assert [damaged] in [remedy.files for remedy in orders.repair()]
    assert column(orders) == {1: 40.0, 2: 3.5}
    assert orders.repair() == []


def test_an_application_s_version_is_written_once(orders):
    assert orders.transaction_version("feed") is None
    assert orders.update({"price": "price + 1"}, app_id="feed", app_version=7).committed
    assert not orders.update({"price": "price + 1"}, app_id="feed", app_version=7).committed
    assert not orders.write(order(1, 0.0), app_id="feed", app_version=6).committed
    assert (orders.transaction_version("feed"), column(orders)[1]) == (7, 41.0)


def test_another_table_is_ingested_once_with_its_deletes(orders, tmp_path):
    copy = drawstring.Table.create(tmp_path / "copy", key="id")
    assert copy.ingest(orders).inserted == 3
    assert copy.ingest(orders.location) is None
    orders.delete("id = 1")
    orders.write(order(2, 4.0) + order(5, 5.0))
    copy.ingest(orders)
    assert column(copy) == {2: 4.0, 3: 8.0, 5: 5.0}


def test_bad_rows_go_to_the_quarantine(orders):
    bad = []
    orders.write(order(4, 1.0) + order(None, 2.0), quarantine=lambda row, why: bad.append(([row], why)))
    ((rows, why),) = bad
    assert rows == order(None, 2.0)
    assert "id" in why
    with pytest.raises(InputError, match="ZeroDivisionError"):
        orders.write(order(5, 1.0) + order(None, 2.0), quarantine=lambda row, why: 1 / 0)
    assert column(orders) == PRICES | {4: 1.0}


def test_a_file_s_bad_rows_go_to_the_quarantine_of_a_transaction(orders, tmp_path):
    (tmp_path / "new.csv").write_text("id,city,item,price\n4,Oslo,map,2\n5,Oslo,cup,dear\n,Oslo,hat,3\n")
    bad = {}
    with orders.begin(quarantine=lambda row, why: bad.update({row["item"]: why})) as transaction:
        transaction.write(tmp_path / "new.csv")
    assert sorted(bad) == ["cup", "hat"]
    assert "dear" in bad["cup"]
    assert column(orders) == PRICES | {4: 2.0}


def test_history_files_limit_and_explain(orders):
    commit = orders.write(order(1, 1.0) + order(4, 1.0), custom_metadata={"by": "me"})
    orders.delete("id = 3")
    counts = [(each.operation, each.inserted, each.updated, each.deleted) for each in orders.history()]
    assert counts == [("delete", 0, 0, 1), ("upsert", 1, 1, 0), ("upsert", 3, 0, 0)]
    _, entry = orders.history(2)
    assert (entry.instant, entry.completion, entry.metadata) == (commit.instant, commit.completion, {"by": "me"})
    plan = orders.read(where="city = 'Oslo'").explain()
    assert (plan.read.partitions, plan.unfiltered.partitions) == (1, 2)
    assert plan.files == [path for path in orders.files() if "Oslo" in path]
    assert plan.read.bytes == sum(Path(orders.location, path).stat().st_size for path in plan.files)
    assert orders.read(limit=2).to_arrow().num_rows == orders.read(limit=2).count() == 2


def test_indexes(orders):
    assert "secondary_index_item" in orders.create_index("secondary", "item")
    assert "expr_index_lower_item" in orders.create_index("expression", "item", function="lower")
    assert drawstring.Index("expr_index_lower_item", ["item"], "lower", True) in orders.indexes()
    assert column(orders, where="item = 'ink'") == {3: 8.0}
    assert sorted(orders.drop_index("record_index")) == ["record_index", "secondary_index_item"]


def test_services_take_arguments(tmp_path):
    table = drawstring.Table.create(tmp_path, key="id")
    for price in (3.0, 1.0, 2.0):
        table.write(order(int(price) % 2 + 10, price) + order(int(price), -price))
    assert table.clean() == []
    assert len(table.clean(keep_versions=1)[0].files) == 2
    table.cluster("price")
    assert table.to_pyarrow_table()["price"].to_pylist() == [-3.0, -2.0, -1.0, 1.0, 2.0]


@pytest.mark.parametrize("gather", [list, iter])
def test_lists_and_generators_of_batches_and_rows(orders, gather):
    parts = [
        pa.RecordBatch.from_pylist(order(4, 4.0)),
        pa.Table.from_pylist(order(5, 5)).select([3, 2, 1, 0]),
        pandas.DataFrame(order(6, 6.0)),
        polars.DataFrame(order(7, 7.0)),
    ]
    assert orders.write(gather(parts)).inserted == 4
    assert orders.write(gather(order(8, 8.0))).inserted == 1
    assert not orders.write(gather([])).committed
    assert column(orders) == PRICES | {key: key for key in range(4, 9)}


def test_a_generator_s_own_exception_ends_the_write(orders):
    def batches():
        yield pa.RecordBatch.from_pylist(order(4, 4.0))
        raise LookupError("the feed broke")

    with pytest.raises(LookupError, match="the feed broke"):
        orders.write(batches())
    assert column(orders) == PRICES


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda table: table.read(where=1), TypeError, "^`where` cannot be 1$"),
        (lambda table: table.read([1]), TypeError, r"^`columns` cannot be \[1\]$"),
        (lambda table: table.read(limit=-1), InputError, "^`limit` cannot be -1$"),
        (lambda table: table.read(as_of=3), TypeError, "^a time is a datetime"),
        (lambda table: table.update({"price": 3}), TypeError, "^`updates` cannot be {'price': 3}$"),
        (lambda table: table.update(), InputError, "needs `updates`"),
        (lambda table: table.write(3), TypeError, "not int$"),
        (lambda table: table.write([pa.table(FIRST), pa.table({"id": [1]})]), InputError, "does not fit the first"),
        (lambda table: table.write(FIRST, app_id="feed"), InputError, "go together"),
        (lambda table: table.write(FIRST, mode="append"), TypeError, "'mode'"),
        (lambda table: table.write(FIRST, quarantine="bad.csv"), TypeError, "is a function"),
        (lambda table: table.begin().write(FIRST, require="TRUE"), TypeError, "give it to `begin`"),
        (lambda table: table.alter.add_columns({"a": "integer"}), InputError, "names no type"),
        (lambda table: table.create_index("secondary"), InputError, "takes a column"),
        (lambda table: table.clean(keep_hours=1, keep_commits=1), InputError, "only one"),
        (lambda table: drawstring.Table.create(table.location, ordering=1), TypeError, "^`ordering` cannot be 1$"),
    ],
)
def test_errors_speak_of_python_s_arguments(tmp_path, call, kind, message):
    table = drawstring.Table.create(tmp_path, key="id")
    table.write(FIRST)
    with pytest.raises(kind, match=message):
        call(table)
    assert len(table.timeline()) == 1
