"""Spark opens the columns that pandas brings, and its statistics of our floats skip no row."""

from datetime import UTC, datetime, time

import pyarrow as pa
import pytest
from peers import NEW_FILE_EACH_TIME, Spec, assert_both_read

pytestmark = pytest.mark.hudi("1.0.2", "1.2.0")
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("ts", pa.int64()),
        ("single", pa.float32()),
        ("double", pa.float64()),
        ("at", pa.timestamp("ns", "UTC")),
        ("clock", pa.time64("us")),
    ]
)
AT = datetime(2024, 3, 5, 6, 7, 8, 123456, tzinfo=UTC)


def rows(ids, ts):
    return [{"id": n, "ts": ts, "single": n / 2, "double": n / 4, "at": AT, "clock": time(1, 2, 3)} for n in ids]


def test_spark_filters_our_floats_and_opens_our_times(tables, kind):
    ours, spark = tables.new(Spec(kind, SCHEMA, partition="", metadata_table=False))
    ours.write(rows(range(40), 1))
    ours.write(rows(range(39, 80), 2), options=NEW_FILE_EACH_TIME)
    stored = [row | {"clock": "01:02:03"} for row in rows(range(39), 1) + rows(range(39, 81), 2)]
    as_stored = SCHEMA.set(4, pa.field("at", pa.timestamp("us", "UTC"))).set(5, pa.field("clock", pa.string()))

    # Spark builds its column statistics from the footers of our files.
    indexed = {"hoodie.metadata.enable": "true", "hoodie.metadata.index.column.stats.enable": "true"}
    spark.write(stored[-1:], options=NEW_FILE_EACH_TIME | indexed, schema=as_stored)
    skipping = indexed | {"hoodie.enable.data.skipping": "true"}
    for where, ids in [("double = 0.0", [0]), ("single < 1", [0, 1]), ("double > 19.5", [79, 80])]:
        assert sorted(row["id"] for row in spark.read(skipping, where=where)) == ids, where
    assert_both_read(ours, spark, ours.read())
    assert len(ours.read()) == len(stored)


def test_sparks_statistics_of_a_column_with_nan_hide_no_row(tables):
    schema = pa.schema([*SCHEMA][:4])
    ours, spark = tables.new(Spec("cow", schema, partition=""))
    values = [{"id": n, "ts": 1, "single": it, "double": it} for n, it in enumerate([-2.5, float("nan"), 3.5])]
    spark.write(values, options={"hoodie.metadata.enable": "true", "hoodie.metadata.index.column.stats.enable": "true"})
    for where, ids in [("double < -1", [0]), ("single = 3.5", [2])]:
        assert [row["id"] for row in ours.read(f"--where={where}")] == ids, where
