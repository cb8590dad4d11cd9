"""SQL on the command line: queries, validators and transforms."""

import json

import pytest

SINGLE_VALUE = "hoodie.precommit.validators.single.value.sql.queries"


@pytest.fixture
def orders(command, root, tmp_path):
    command("write", tmp_path / "orders", root / "examples/orders/first.csv", "--key", "id")
    return tmp_path / "orders"


def sql(command, orders, query, status=0):
    done = command("sql", query, "--table", f"orders={orders}", "--format", "csv", status=status)
    return done.stderr if status else done.stdout.split()[1:]


def test_queries_inserts_and_time_travel(command, root, orders):
    second = command("write", orders, root / "examples/orders/second.csv", "--json")
    assert sql(command, orders, "INSERT INTO orders VALUES (2, 'pen', 4.0), (4, 'ink', 1.5)") == ["2"]
    assert sql(command, orders, "SELECT id, price FROM orders WHERE price < 10 ORDER BY id") == ["2,4.0", "4,1.5"]
    instant = json.loads(second.stdout)["instant"]
    assert sql(command, orders, f"SELECT price FROM orders TIMESTAMP AS OF '{instant}' WHERE id = 2") == ["3.5"]
    assert "colour" in sql(command, orders, "SELECT colour FROM orders", status=2)
    command("check", orders)


def test_a_failed_validator_commits_nothing(command, root, orders):
    def write(rows, status):
        rule = f"--set={SINGLE_VALUE}=SELECT count(*) FROM <TABLE_NAME>#{rows}"
        return command("write", orders, root / "examples/orders/second.csv", rule, status=status)

    assert "count(*)" in write(2, status=1).stderr
    assert sql(command, orders, "SELECT count(*) FROM orders") == ["2"]
    write(3, status=0)
    assert sql(command, orders, "SELECT count(*) FROM orders") == ["3"]


def test_ingestion_runs_a_chain_of_transforms(command, tmp_path):
    (tmp_path / "in").mkdir()
    rows = [{"id": 1, "sale": {"price": 2.0, "count": 3}}, {"id": 2, "sale": {"price": 5.0, "count": 0}}]
    (tmp_path / "in/a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    query = "SELECT id, sale_price * sale_count AS total FROM <SRC> WHERE sale_count > 0"
    steps = ["--transform", "flatten", "--transform", query]
    command("ingest", tmp_path / "orders", tmp_path / "in", "--key", "id", "--settle-ms", "0", *steps)
    assert sql(command, tmp_path / "orders", "SELECT * FROM orders") == ["1,6.0"]


def test_a_transform_gets_whole_numbers_as_the_doubles_that_their_column_had(command, tmp_path):
    (folder := tmp_path / "in").mkdir()
    query = "SELECT id, total / n AS share FROM <SRC>"
    for id, total in enumerate([7.5, 7]):
        (folder / f"{id}.json").write_text(json.dumps({"id": id, "total": total, "n": 2}))
        command("ingest", tmp_path / "t", folder, "--key=id", "--settle-ms=0", "--transform", query)
    assert sorted(command("read", tmp_path / "t", "--format=csv").stdout.split()[1:]) == ["0,3.75", "1,3.5"]
