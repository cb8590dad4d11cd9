"""One Spark session for the whole run, and a fresh table for each test."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from peers import HUDI_VERSION, Tables
from pyspark.sql import SparkSession

# The tests are many small jobs, for which a quick start beats peak speed.
JVM_FLAGS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m -Duser.timezone=UTC"
# Hudi's bloom index serialises a lock when it takes its filters from the metadata table.
JVM_FLAGS += " --add-opens=java.base/java.util.concurrent.locks=ALL-UNNAMED"


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def is_for_this_release(item: pytest.Item) -> bool:
        mark = item.get_closest_marker("hudi")
        return HUDI_VERSION in (mark.args if mark else ("1.0.2",))

    config.hook.pytest_deselected(items=[item for item in items if not is_for_this_release(item)])
    items[:] = filter(is_for_this_release, items)


@pytest.fixture(scope="session")
def session(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC")
    time.tzset()
    scratch = tmp_path_factory.mktemp("spark")
    builder = SparkSession.Builder().master("local[2]")
    for key, value in {
        "spark.driver.extraClassPath": os.environ["HUDI_BUNDLE"],
        "spark.driver.extraJavaOptions": JVM_FLAGS,
        "spark.driver.memory": "3g",
        # Hudi's timeline server learns its address from these. Without them it probes a public one.
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
        "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.default.parallelism": "1",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.local.dir": str(scratch / "local"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }.items():
        builder = builder.config(key, value)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    yield spark
    spark.stop()


@pytest.fixture
def tables(session: SparkSession, tmp_path: Path) -> Tables:
    return Tables(session, tmp_path)


@pytest.fixture(params=["cow", "mor"])
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)
