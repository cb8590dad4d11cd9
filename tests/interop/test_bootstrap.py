"""A table that Hudi has made of a folder of Parquet files, without copying them."""

import subprocess
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from peers import ORDERS, TABLE_VERSION, Spec, Tables, assert_both_read, canonical, latest, orders

# Hudi keeps no statistics of a bootstrapped table.
OPTIONS = {
    "hoodie.datasource.write.hive_style_partitioning": "true",
    "hoodie.metadata.index.column.stats.enable": "false",
}


def test_we_read_it_before_and_after_hudi_updates_it(tables: Tables, kind: str) -> None:
    source, rows = tables.folder / "source", orders(range(20_000), 1)
    layout = {"partition_cols": ["shop"], "row_group_size": 3000, "basename_template": "part {i}.parquet"}
    pq.write_to_dataset(pa.Table.from_pylist(rows, ORDERS), source, **layout)
    ours, spark = tables.new(Spec(kind, options=OPTIONS))
    options = {"hoodie.datasource.write.operation": "bootstrap", "hoodie.bootstrap.base.path": str(source)}
    frame = tables.session.read.parquet(str(source)).limit(0)
    frame.write.format("hudi").options(**spark.table_options(), **OPTIONS, **options).mode("overwrite").save(
        str(ours.path)
    )
    assert_both_read(ours, spark, rows)

    spark.write(orders([1, 19_999], 2))
    expected = latest(rows, orders([1, 19_999], 2))
    assert_both_read(ours, spark, expected)
    for low, high in [(0, 4), (19_998, 20_000)]:
        found = ours.run(ours.command("read", "--format=arrow", f"--where=price >= {low} AND price < {high}"))
        assert canonical(pa.ipc.open_stream(found).read_all().to_pylist()) == [
            row for row in expected if low <= row["price"] < high
        ]
    ours.check()

    (source / "shop=a/part 0.parquet").unlink()
    failed = subprocess.run(ours.command("read", "--count"), capture_output=True, check=False)
    assert (failed.returncode, b"shop=a/part 0.parquet is gone" in failed.stderr) == (4, True)


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
@pytest.mark.parametrize("folders", [["shop"], []], ids=["partitioned", "flat"])
def test_hudi_reads_and_updates_the_one_that_we_make(tables: Tables, kind: str, folders: list[str]) -> None:
    source, writes = tables.folder / "source", [orders(range(3000), 1), orders([1, 5000], 2), orders([2, 1], 3)]
    layout = {"partition_cols": folders, "max_rows_per_file": 1000, "row_group_size": 300}
    pq.write_to_dataset(pa.Table.from_pylist(writes[0], ORDERS), source, basename_template="part {i}.parquet", **layout)
    options = OPTIONS if folders else {"hoodie.metadata.index.column.stats.enable": "false"}
    ours, spark = tables.new(Spec(kind, partition="".join(folders), options=options))
    version = {"hoodie.table.version": str(min(TABLE_VERSION, 8))}
    ours.report("bootstrap", source, "--key=id", "--ordering=ts", f"--type={kind}", options=version)
    assert_both_read(ours, spark, writes[0])
    ours.write(writes[1])
    if kind == "mor":
        ours.report("compact", "--schedule-only")
        spark.call("run_compaction", op="run")
        assert ours.read("--read-optimized") == latest(*writes[:2])
    spark.write(writes[2])
    assert_both_read(ours, spark, latest(*writes))
    ours.check()


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
@pytest.mark.parametrize("value", [True, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5)], ids=["flag", "date", "time"])
def test_hudi_reads_the_columns_that_folders_name(tables: Tables, value: object) -> None:
    source, rows = tables.folder / "source", [row | {"part": value} for row in orders(range(4), 1)]
    pq.write_to_dataset(pa.Table.from_pylist(rows), source, partition_cols=["part"])
    ours, spark = tables.new(Spec("cow", partition="part", options=OPTIONS))
    version = {"hoodie.table.version": str(min(TABLE_VERSION, 8))}
    if TABLE_VERSION == 6 and isinstance(value, datetime):
        with pytest.raises(AssertionError, match="as null"):
            ours.report("bootstrap", source, "--key=id", options=version)
        assert not ours.path.exists()
    else:
        ours.report("bootstrap", source, "--key=id", options=version)
        assert_both_read(ours, spark, rows)
