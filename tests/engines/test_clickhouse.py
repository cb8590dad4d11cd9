"""ClickHouse's table function `hudi`, which lists a table's folder on S3."""

import json

import chdb
import pyarrow as pa
import pytest
from lake import KINDS, LAYOUTS, LIVES, ORDERS, TYPED_TABLES, current_files
from store import KEY_ID, SECRET, change_with_compactions
from values import is_bytes, only, rows_of

LOGGED = ["mor_changed", "mor_types_changed"]


def select(source, schema, names=None):
    names = names or schema.names
    columns = ", ".join(f"hex(`{name}`)" if is_bytes(schema.field(name).type) else f"`{name}`" for name in names)
    settings = "output_format_json_quote_decimals = 1, session_timezone = 'UTC'"
    lines = chdb.query(f"select {columns} from {source} settings {settings}", "JSONCompactEachRow").bytes()
    return rows_of(map(json.loads, lines.splitlines()), schema, names)


def folder(store, name, *more):
    arguments = ", ".join(f"'{it}'" for it in (f"{store.endpoint}/lake/{name}/", KEY_ID, SECRET, *more))
    return f"hudi({arguments})"


def without_nested_nulls(value, kind):
    """ClickHouse has no null list, map or struct."""
    if pa.types.is_struct(kind):
        return {it.name: without_nested_nulls((value or {}).get(it.name), it.type) for it in kind}
    if value is None and pa.types.is_nested(kind):
        return {} if pa.types.is_map(kind) else []
    return value


@pytest.mark.parametrize("name", [it for it in LIVES if not it.endswith("unfinished") and it not in LOGGED] + LAYOUTS)
def test_it_reads_the_current_base_files(lake, store, name):
    table = lake[name]
    names = [it for it in table.schema.names if it != "note"]
    assert select(folder(store, name), table.schema, names) == only(table.base_rows, names)


@pytest.mark.parametrize("name", [it for it in TYPED_TABLES if it not in LOGGED])
def test_it_reads_every_type_but_shows_null_collections_as_empty(lake, store, name):
    table = lake[name]
    expected = [
        {it.name: without_nested_nulls(row[it.name], it.type) for it in table.schema} for row in table.base_rows
    ]
    assert select(folder(store, name), table.schema) == expected


@pytest.mark.parametrize("name", LOGGED)
def test_it_refuses_logs(lake, store, name):
    with pytest.raises(Exception, match="log files that are not compacted"):
        select(folder(store, name), lake[name].schema)


@pytest.mark.parametrize("kind", KINDS)
def test_it_shows_uncommitted_rows_until_they_are_rolled_back(lake, store, kind):
    table, name = lake[f"{kind}_unfinished"], f"{kind}_rolled_back"
    store.upload(table.path, name)
    assert select(folder(store, name), ORDERS) == table.uncommitted_rows != table.rows
    store.table(name).run("rollback", store.table(name).report("timeline")[-1]["requested"])
    assert select(folder(store, name), ORDERS) == table.rows


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_of_the_current_files_hides_uncommitted_rows(lake, store, kind):
    name = f"{kind}_unfinished"
    files = f"{store.endpoint}/lake/{name}/{{{','.join(current_files(store.table(name)))}}}"
    assert select(f"s3('{files}', '{KEY_ID}', '{SECRET}')", ORDERS) == lake[name].rows


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_older_files_lack_must_be_declared(lake, store, kind):
    name = f"{kind}_widened"
    with pytest.raises(Exception, match="Unknown expression identifier `note`"):
        select(folder(store, name), lake[name].schema)
    columns = "id Int64, city String, item String, ts Int64, note Nullable(String)"
    assert select(folder(store, name, "Parquet", columns), lake[name].schema) == lake[name].rows


def test_a_compaction_after_each_write_serves_it(lake, store):
    for rows in change_with_compactions(lake, store, "for_clickhouse"):
        assert select(folder(store, "for_clickhouse"), ORDERS) == rows
