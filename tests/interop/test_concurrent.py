"""Spark and Drawstring write to one table at the same time, under one ZooKeeper lock."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyspark
import pytest
from peers import Spec, assert_both_read, latest, orders
from py4j.protocol import Py4JJavaError

ROWS = 2000
SPARK_WRITES = 3


@pytest.fixture(scope="module")
def zookeeper_port(tmp_path_factory):
    """A server on loopback, run from the ZooKeeper jars that Spark ships."""
    folder = tmp_path_factory.mktemp("zookeeper")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    config = folder / "zoo.cfg"
    config.write_text(f"dataDir={folder}\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n")
    jars = Path(pyspark.__file__).parent / "jars/*"
    command = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        jars,
        "org.apache.zookeeper.server.ZooKeeperServerMain",
        config,
    ]
    with subprocess.Popen(command) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "ZooKeeper did not start"
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_neither_engine_loses_a_write(tables, kind, zookeeper_port):
    lock = {
        "hoodie.write.concurrency.mode": "OPTIMISTIC_CONCURRENCY_CONTROL",
        "hoodie.clean.failed.writes.policy": "LAZY",
        "hoodie.write.lock.provider": "org.apache.hudi.client.transaction.lock.ZookeeperBasedLockProvider",
        "hoodie.write.lock.zookeeper.url": f"127.0.0.1:{zookeeper_port}",
        "hoodie.write.lock.zookeeper.port": str(zookeeper_port),
        "hoodie.write.lock.zookeeper.base_path": "/hudi",
        "hoodie.write.lock.zookeeper.lock_key": kind,
        # Cleaning would take files from under a slow write of Spark's.
        "hoodie.clean.automatic": "false",
    }
    ours, spark = tables.new(Spec(kind, options=lock))
    acknowledged = [orders(range(ROWS), 1)]
    first = subprocess.run(ours.write_command(ours.stage(acknowledged[0])), capture_output=True, text=True, check=False)
    if "feature" in first.stderr and "DRAWSTRING_REQUIRE_PEERS" not in os.environ:
        pytest.skip("the binary was built without --features zookeeper")
    assert first.returncode == 0, first.stderr

    # Every write changes a row of its own, so none can hide the loss of another. Odd rows share Spark's file group.
    odd, even = iter(range(101, ROWS, 2)), iter(range(0, ROWS, 2))
    conflicts = []

    def write_with_spark():
        for number in range(SPARK_WRITES):
            rows = orders([2 * number + 1], 2)
            for _ in range(5):
                try:
                    spark.write(rows)
                    acknowledged.append(rows)
                    break
                except Py4JJavaError as error:
                    assert "HoodieWriteConflictException" in str(error)
                    conflicts.append(number)
            else:
                pytest.fail("Spark met a conflict on every attempt")

    contested = set()
    with ThreadPoolExecutor() as pool:
        sparks = pool.submit(write_with_spark)
        while not sparks.done():
            # Two of Spark's attempts meet a write to their file group, and the others only writes beside it.
            running = {instant["requested"] for instant in ours.pending()} - contested
            contests = running and len(contested) < 2
            contested |= running if contests else set()
            rows = orders([next(odd if contests else even)], 2)
            ours.write(rows)
            acknowledged.append(rows)
            time.sleep(0.5)
        sparks.result()

    assert conflicts
    assert_both_read(ours, spark, latest(*acknowledged))
    ours.check()
