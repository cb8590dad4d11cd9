"""One Spark session for the whole run, and a fresh table for each test."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import spark_session
from peers import HUDI_VERSION, SPARK_ZONE, TABLE_VERSION, Tables
from pyspark.sql import SparkSession

JVM_FLAGS = f"{spark_session.QUICK_START} -Duser.timezone={SPARK_ZONE}"
# Hudi's bloom index serialises a lock when it takes its filters from the metadata table.
JVM_FLAGS += " --add-opens=java.base/java.util.concurrent.locks=ALL-UNNAMED"


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def is_for_this_release(item: pytest.Item) -> bool:
        mark = item.get_closest_marker("hudi")
        return HUDI_VERSION in (mark.args if mark else ("1.0.2",))

    config.hook.pytest_deselected(items=[item for item in items if not is_for_this_release(item)])
    items[:] = filter(is_for_this_release, items)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, [])]
    lines = {
        f"{line}  {'equal' if report.passed else 'FAILED'}"
        for report in reports
        for name, line in report.user_properties
        if name == "compared"
    }
    if lines:
        terminalreporter.section("version, type, merge rule, written by, read by, rows")
        terminalreporter.write_line("\n".join(sorted(lines)))


@pytest.fixture
def compared(record_property: Callable[[str, str], None]) -> Callable[[str, str, str, str], None]:
    """Adds a line to the matrix that ends the run."""

    def add(kind: str, rule: str, writers: str, readers: str) -> None:
        record_property("compared", f"{TABLE_VERSION}  {kind}  {rule:15} {writers:18} {readers:24}")

    return add


@pytest.fixture(scope="session")
def session(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    os.environ["TZ"] = "UTC"
    time.tzset()
    settings = {
        "spark.driver.extraJavaOptions": JVM_FLAGS,
        "spark.driver.memory": "3g",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.default.parallelism": "1",
    }
    bundle, scratch = Path(os.environ["HUDI_BUNDLE"]), tmp_path_factory.mktemp("spark")
    spark = spark_session.start(bundle, scratch, 2, settings, SPARK_ZONE)
    # Only the JVM is in that zone.
    os.environ["TZ"] = "UTC"
    spark.sparkContext.setLogLevel("ERROR")
    yield spark
    spark.stop()


@pytest.fixture
def tables(session: SparkSession, tmp_path: Path) -> Tables:
    return Tables(session, tmp_path)


@pytest.fixture(params=["cow", "mor"])
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)
