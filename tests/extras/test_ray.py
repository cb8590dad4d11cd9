"""The benchmark's steps on a Ray cluster of two workers.

DRAWSTRING_TEST_ROWS sets their size, and DRAWSTRING_TEST_TYPES="cow mor" takes both table types.
"""

import json
import os
import resource
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import drawstring
import psutil
import pyarrow as pa
import pytest

ROWS = int(os.environ.get("DRAWSTRING_TEST_ROWS", "20000"))
LAYOUT = {"key": "id", "partition_by": "part", "ordering": "ts"}
# Inserts that filled the small files would leave no logs to compact.
OPTIONS = {"hoodie.compact.inline": False, "hoodie.parquet.small.file.limit": 0}


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    # Unless it is told that it is in no cloud, Ray asks the clouds' metadata addresses.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # With its statistics off, Ray still reports that they are off. This is a URL that nothing can open.
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "nowhere:")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import drawstring.ray  # noqa: F401
        import ray
        from ray.cluster_utils import Cluster

        node = {"node_ip_address": "127.0.0.1", "object_store_memory": max(100_000_000, 100 * ROWS)}
        # Starting a process takes longer than the tasks here do.
        keeps_processes = {"idle_worker_killing_time_threshold_ms": 3_600_000}
        head = node | {"num_cpus": 0, "include_dashboard": False, "_system_config": keeps_processes}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, **node)
            ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
            ray.data.DataContext.get_current().enable_progress_bars = False
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="module")
def inputs(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("input")
    subprocess.run([sys.executable, root.parent / "shared/bench/workload.py", folder, str(ROWS)], check=True)
    return [folder / "load.parquet", *sorted(folder.glob("upsert-*.parquet"))]


@pytest.fixture(scope="module")
def fingerprint(root):
    return lambda *given: subprocess.check_output([sys.executable, root / "bench/fingerprint.py", *given], text=True)


@pytest.fixture(scope="module")
def of_one_process(command, inputs, fingerprint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    layout = ["--type", "mor", "--key", "id", "--partition-by", "part", "--ordering", "ts"]
    command("write", folder / "table", inputs[0], "--op", "bulk-insert", *layout)
    for file in inputs[1:]:
        command("write", folder / "table", file)
    command("read", folder / "table", "--format", "parquet", "--output", folder / "rows.parquet")
    found = fingerprint("rows", folder)
    assert found == fingerprint("upserts", *inputs)
    return found


@contextmanager
def killing_a_worker(task, folder):
    """Kills a process that runs `task`, once a task of the block has begun a file."""
    killed, has_ended = [], threading.Event()

    def watch():
        while not killed and not has_ended.is_set():
            if any(names for _, _, names in os.walk(folder / ".hoodie/.temp")):
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        if not killed and task in "".join(process.cmdline()[:1]):
                            process.kill()
                            killed.append(process)
            time.sleep(0.005)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()
    assert killed


def read_with_spark(root, tables, scratch):
    steps = [os.environ["SPARK_PYTHON"], root / "bench/spark_steps.py", os.environ["HUDI_BUNDLE"], scratch]
    requests = "".join(json.dumps(["scan", str(table), f"{table}-by-spark"]) + "\n" for table in tables)
    environment = os.environ | {"PYTHONPATH": str(root / "spec-traces/adapters")}
    subprocess.run(steps, input=requests, text=True, check=True, env=environment)
    return [f"{table}-by-spark" for table in tables]


def test_the_benchmark_gives_the_rows_of_one_process_though_workers_die(
    ray, root, command, inputs, fingerprint, of_one_process, tmp_path
):
    tables = [tmp_path / kind for kind in os.environ.get("DRAWSTRING_TEST_TYPES", "mor").split()]
    for folder in tables:
        table = drawstring.Table.create(folder, type=folder.name, options=OPTIONS, **LAYOUT)
        with killing_a_worker("_write_group", folder):
            load = drawstring.ray.write(table, ray.data.read_parquet(str(inputs[0])), "bulk_insert")
        assert load.inserted == ROWS
        with killing_a_worker("_write_group", folder):
            upserts = [drawstring.ray.write(table, ray.data.read_parquet(str(file))) for file in inputs[1:]]
        assert {(commit.inserted, commit.updated) for commit in upserts} == {(ROWS // 100, 9 * ROWS // 100)}
        drawstring.ray.read(table).write_parquet(f"{folder}-by-ray")
        assert fingerprint("rows", f"{folder}-by-ray") == of_one_process
        if folder.name == "mor":
            with killing_a_worker("_compact_slice", folder):
                assert len(drawstring.ray.compact(table)) == 1
            drawstring.ray.read(table.read(read_optimized=True)).write_parquet(f"{folder}-compacted")
            assert fingerprint("rows", f"{folder}-compacted") == of_one_process
        # The marker of a file that a killed task had yet to create stays, in case it still comes.
        findings = json.loads(command("check", folder, "--json").stdout)["findings"]
        assert [it for it in findings if it["cause"] != "leftover-markers"] == []
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"the driver's peak memory at {ROWS:,} rows is {peak_mb:.0f} MB")
    assert peak_mb < 800
    for rows in read_with_spark(root, tables, tmp_path):
        assert fingerprint("rows", rows) == of_one_process


def test_a_bad_row_on_a_worker_is_an_input_error_and_commits_nothing(ray, tmp_path):
    table = drawstring.Table.create(tmp_path / "orders", key="id")
    with pytest.raises(drawstring.InputError, match="id"):
        drawstring.ray.write(table, ray.data.from_items([{"id": 1}, {"id": None}], override_num_blocks=1))
    assert [instant for instant in table.timeline() if instant.action != "rollback"] == []
    assert drawstring.ray.read(table).count() == 0


@pytest.mark.parametrize("stage", ["_route_shard", "_write_group"])
def test_rows_that_differ_from_those_planned_for_are_a_conflict(ray, tmp_path, monkeypatch, stage):
    task = getattr(drawstring.ray, stage)

    class WithOtherRows:
        @staticmethod
        def remote(origin, job, checksums, *buffers):
            rebuilt = (pa.py_buffer(bytes(buffer).replace(b"first", b"other")) for buffer in ray.get(list(buffers)))
            return task.remote(origin, job, checksums, *rebuilt)

    monkeypatch.setattr(drawstring.ray, stage, WithOtherRows)
    table = drawstring.Table.create(tmp_path / "orders", key="id")
    with pytest.raises(drawstring.ConflictError, match="other rows"):
        drawstring.ray.write(table, ray.data.from_items([{"id": 1, "item": "first"}]), retries=0)
    assert table.read().count() == 0


def test_one_large_partition_is_looked_up_by_several_tasks(ray, tmp_path, monkeypatch):
    task, parcel_counts = drawstring.ray._write_group, []

    class Counting:
        @staticmethod
        def remote(origin, job, checksums, *parcels):
            parcel_counts.append(len(parcels))
            return task.remote(origin, job, checksums, *parcels)

    monkeypatch.setattr(drawstring.ray, "_write_group", Counting)
    table = drawstring.Table.create(tmp_path / "orders", key="id", partition_by="day")
    rows = [{"id": number % 900, "day": "monday", "item": number} for number in range(1000)]
    drawstring.ray.write(table, ray.data.from_items(rows, override_num_blocks=3), shards=4)
    assert parcel_counts == [4]
    assert sorted(table.read().to_arrow()["item"].to_pylist()) == list(range(100, 1000))
