"""Filters and columns of PyArrow, DuckDB and Polars reach the engine, and change no answer."""

from datetime import date, datetime, timezone
from decimal import Decimal

import drawstring
import duckdb
import polars
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars import col
from pyarrow.dataset import field

NOON = datetime(2024, 3, 5, 12, tzinfo=timezone.utc)
ROWS = pa.table(
    {
        "id": [1, 2, 3, 4],
        "city": ["Oslo", "Oslo", "Rome", "Rome"],
        "item": ["it's", "pen", None, "ink"],
        "price": [1.5, float("nan"), None, -0.0],
        "paid": [True, False, None, True],
        "day": [date(2024, 3, day) for day in (1, 2, 3, 4)],
        "at": [NOON.replace(microsecond=each) for each in range(4)],
        "tax": [Decimal("0.10"), Decimal("0.25"), None, Decimal("1.00")],
        "box": [{"w": 1}, {"w": 2}, None, {"w": None}],
    }
)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    table = drawstring.Table.create(tmp_path_factory.mktemp("orders"), key="id", partition_by="city")
    table.write(ROWS)
    return table


@pytest.fixture
def scans(monkeypatch):
    """The columns and the number of rows that the engine gave for each scan."""
    found, scan = [], drawstring.Query._scan

    def record(query, columns, where):
        rows = scan(query, columns, where).read_all()
        found.append((rows.column_names, rows.num_rows))
        return scan(query, columns, where)

    monkeypatch.setattr(drawstring.Query, "_scan", record)
    return found


@pytest.mark.parametrize(
    ("expression", "scanned"),
    [
        (field("id") > 2, 2),
        (ds.scalar(2) >= field("id"), 2),
        (field("item") == "it's", 1),
        (field("item") != "pen", 2),
        (field("item").isin(["pen", "ink"]), 2),
        (field("item").isin(["pen", None]), 4),
        (~field("item").isin(["pen"]), 4),
        (field("item").is_null(), 1),
        (~field("item").is_valid(), 1),
        (field("price").is_null(nan_is_null=True), 4),
        (field("price") > 1, 2),
        (field("price") == 0.0, 1),
        (field("price") >= 0.0, 3),
        (field("price") != 1.5, 2),
        (~(field("price") > 1), 4),
        (field("paid"), 2),
        (~field("paid"), 1),
        (field("day") < date(2024, 3, 2), 1),
        (field("at") > NOON, 3),
        (field("tax") >= Decimal("0.25"), 2),
        (field("box", "w") == 2, 1),
        (field("box").is_null(), 1),
        (field("id") < 2.5, 4),
        ((field("id") == 1) | (field("city") == "Rome") & field("paid"), 2),
        (~((field("id") == 1) | (field("item") == "pen")), 1),
        ((field("city") == "Oslo") & (field("id") * 2 == 4), 2),
        ((field("city") == "Oslo") | (field("id") * 2 == 8), 4),
        (~((field("city") == "Oslo") & (field("id") * 2 == 4)), 4),
    ],
    ids=str,
)
def test_a_dataset_filters_as_pyarrow_does(table, scans, expression, scanned):
    found = table.to_pyarrow_dataset().to_table(columns=["id"], filter=expression)
    assert found.sort_by("id") == ROWS.filter(expression).select(["id"])
    assert [rows for _, rows in scans] == [scanned]


def test_a_dataset_reads_only_the_columns_it_needs(table, scans):
    oslo = table.to_pyarrow_dataset().filter(field("city") == "Oslo")
    assert oslo.to_table(columns={"twice": field("id") * 2}, filter=field("paid")).to_pydict() == {"twice": [2]}
    assert scans == [(["id", "city", "paid"], 1)]
    assert (oslo.count_rows(), oslo.head(1).num_rows, table.to_pyarrow_dataset().count_rows()) == (2, 1, 4)


def test_arrow_s_own_engine_finds_the_rows_too(table):
    rome = table.read(["id", "city"]).to_pyarrow_dataset().filter(field("city") == "Rome")
    assert rome.sort_by([("id", "descending")]).to_table()["id"].to_pylist() == [4, 3]
    assert ds.Scanner.from_dataset(rome).count_rows() == 2


def test_a_filter_applies_after_a_query_s_limit(table):
    first = table.read(where="city = 'Oslo'", limit=1)
    (key,) = first.to_arrow()["id"].to_pylist()
    assert first.to_pyarrow_dataset().count_rows(filter=field("id") != key) == 0


def test_duckdb_pushes_down(table, scans):
    connection = duckdb.connect()
    connection.register("orders", table.to_pyarrow_dataset())
    assert connection.sql("select item from orders where city = 'Rome' and id > 3").fetchall() == [("ink",)]
    assert scans == [(["id", "city", "item"], 1)]
    assert connection.sql("select id from orders where item in ('ink', 'map', 'z')").fetchall() == [(4,)]
    assert scans[1:] == [(["id", "item"], 1)]
    assert connection.sql("select count(*) from orders a join orders b using (city)").fetchall() == [(8,)]
    assert connection.sql("select count(*) from orders").fetchall() == [(4,)]


@pytest.mark.parametrize(
    ("expression", "scanned"),
    [
        ((col("city") == "Rome") & (col("id") > 3), 1),
        (col("price") > 1, 2),
        (~(col("price") > 1), 1),
        (col("id").is_in([1, 3]), 2),
        (col("id").is_between(1, 3, "left"), 2),
        (~col("id").is_between(1, 3, "right"), 2),
        (col("at") > NOON, 3),
        (col("day") == date(2024, 3, 2), 1),
        (col("item").is_null() | ~col("paid"), 2),
        (col("box").struct.field("w") == 1, 1),
        (col("item").str.contains("n") & (col("id") != 4), 3),
        ((col("id") & 1) == 1, 4),
        (col("id") == 9, 0),
    ],
    ids=str,
)
def test_a_lazy_frame_filters_as_polars_does(table, scans, expression, scanned):
    found = table.to_polars().filter(expression).select("id").collect()
    assert sorted(found["id"]) == list(polars.DataFrame(ROWS).filter(expression)["id"])
    assert [(set(columns), rows) for columns, rows in scans] == [({"id", *expression.meta.root_names()}, scanned)]


def test_a_lazy_frame_counts_and_limits(table):
    lazy = table.to_polars()
    assert lazy.select(polars.len()).collect().item() == 4
    assert lazy.head(3).collect().shape == (3, 9)
    assert lazy.filter(col("id") > 3).head(1).collect()["id"].to_list() == [4]
