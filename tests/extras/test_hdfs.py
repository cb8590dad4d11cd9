"""The command on a real HDFS."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def table(tmp_path):
    return f"hdfs://127.0.0.1:{os.environ['DRAWSTRING_TEST_HDFS_PORT']}/tests/{tmp_path.name}/orders"


def rows(command, table, *arguments):
    return sorted(command("read", table, "--format", "csv", *arguments).stdout.split()[1:])


@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_the_orders_example(command, root, table, kind):
    first = command("write", table, root / "examples/orders/first.csv", "--key", "id", "--type", kind, "--json")
    command("write", table, root / "examples/orders/second.csv")
    assert rows(command, table) == ["1,book,45.8", "2,pen,3.5", "3,notebook,12.0"]
    assert rows(command, table, "--as-of", json.loads(first.stdout)["instant"]) == ["1,book,39.9", "2,pen,3.5"]
    command("check", table)


def test_two_racing_writers_lose_nothing(command, root, table, tmp_path):
    """Every commit rewrites the one file group, so a missed conflict would drop the other writer's row."""
    command("write", table, root / "examples/orders/first.csv", "--key", "id")

    def write(keys):
        conflicts = 0
        for key in keys:
            file = tmp_path / f"{key}.csv"
            file.write_text(f"id,item,price\n{key},clip,1.0\n")
            once = [
                os.environ["DRAWSTRING_BIN"],
                "write",
                table,
                file,
                "--set=hoodie.write.num.retries.on.conflict.failures=0",
            ]
            while (done := subprocess.run(once, capture_output=True, text=True, check=False)).returncode:
                assert done.returncode == 3, done.stderr
                conflicts += 1
        return conflicts

    with ThreadPoolExecutor(2) as threads:
        conflicts = sum(threads.map(write, [range(10, 15), range(15, 20)]))
    assert conflicts > 0
    assert rows(command, table, "--where", "id >= 10") == [f"{key},clip,1.0" for key in range(10, 20)]
    command("check", table)
