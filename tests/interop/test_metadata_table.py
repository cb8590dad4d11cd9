"""Spark trusts the metadata table that we maintain, and we maintain the one that Spark made."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from peers import TABLE_VERSION, Spec, assert_both_read, canonical, latest, orders

pytestmark = pytest.mark.hudi("0.15.0", "1.0.2")
RECORD_INDEX = {"hoodie.metadata.record.index.enable": "true", "hoodie.index.type": "RECORD_INDEX"}
BLOOM_FILTERS = {
    "hoodie.metadata.index.bloom.filter.enable": "true",
    "hoodie.index.type": "BLOOM",
    "hoodie.bloom.index.use.metadata": "true",
}
FILTERS = ["price < 2", "price >= 30", "id = 21", "ts = 3", "item is null", "shop = 'a' and id in (2, 20, 30)"]


def origins(path):
    """The files with which each partition of the metadata table began. A rebuild replaces them."""
    files = (path / ".hoodie/metadata").glob("[!.]*/*")
    return {file: file.stat().st_mtime_ns for file in files if "_0000000000000" in file.name and file.suffix != ".crc"}


def assert_spark_trusts_the_metadata_table(ours, spark, options=None):
    listed = [
        row
        for shop in "ab"
        for row in spark.call("validate_metadata_table_files", options, partition=shop, verbose=True)
    ]
    assert listed
    for row in listed:
        assert row["is_present_in_fs"] and row["is_present_in_metadata"] and row["fs_size"] == row["metadata_size"], row
    for condition in FILTERS:
        skipping = spark.read(
            {"hoodie.enable.data.skipping": "true", "hoodie.metadata.enable": "true", **(options or {})},
            where=condition,
        )
        scanning = spark.read(
            {"hoodie.enable.data.skipping": "false", "hoodie.metadata.enable": "false"}, where=condition
        )
        assert skipping == scanning == ours.read("--where", condition), condition
    ours.check()


@pytest.mark.parametrize(
    ("kind", "options", "creator"),
    [
        ("cow", RECORD_INDEX, "ours"),
        ("mor", RECORD_INDEX, "ours"),
        ("cow", BLOOM_FILTERS, "ours"),
        ("mor", RECORD_INDEX, "spark"),
    ],
    ids=["cow record index", "mor record index", "cow bloom filters", "spark's record index"],
)
def test_engines_take_turns_without_a_rebuild(tables, kind, options, creator):
    ours, spark = tables.new(
        Spec(kind, options=options | {"hoodie.parquet.small.file.limit": "0"}, metadata_table=True)
    )
    writes = [orders(range(6), 1), orders([1, 20, 21], 2), orders([2, 21, 30], 3), orders([3, 20, 30, 31], 4)]
    (ours if creator == "ours" else spark).write(writes[0])
    ours.write(writes[1])
    began = origins(ours.path)
    assert {file.parent.name for file in began} > {
        "files",
        *(["column_stats", "partition_stats"] * (TABLE_VERSION > 6)),
    }

    spark.write(writes[2])
    ours.write(writes[3])
    ours.write(orders([5], 5), "delete")
    assert began.items() <= origins(ours.path).items()
    assert_both_read(ours, spark, [row for row in latest(*writes) if row["id"] != 5])
    assert_spark_trusts_the_metadata_table(ours, spark, options)


def test_spark_carries_on_after_we_compact_clean_and_archive_it(tables, kind):
    brisk = {
        "hoodie.metadata.compact.max.delta.commits": "2",
        "hoodie.cleaner.commits.retained": "1",
        "hoodie.keep.min.commits": "2",
        "hoodie.keep.max.commits": "3",
    }
    ours, spark = tables.new(Spec(kind, options=RECORD_INDEX | brisk, metadata_table=True))
    writes = [orders([count, count + 1, 20 + count], count + 1) for count in range(12)]
    for rows in writes[:-2]:
        ours.write(rows, options={"hoodie.compact.inline": "true"})
    assert any(instant["archived"] for instant in ours.instants())
    assert any("_0000000000000" not in file.name for file in ours.path.glob(".hoodie/metadata/files/*.hfile"))

    spark.write(writes[-2])
    ours.write(writes[-1])
    assert_both_read(ours, spark, latest(*writes))
    assert_spark_trusts_the_metadata_table(ours, spark, RECORD_INDEX)


@pytest.mark.hudi("1.0.2", "1.2.0")
def test_spark_rolls_back_a_write_whose_logs_in_it_came_without_their_instant(tables, kind):
    """On an object store they are sent together, so a kill can leave that."""
    brisk = {"hoodie.metadata.compact.max.delta.commits": "3"}
    ours, spark = tables.new(Spec(kind, options=RECORD_INDEX | brisk, metadata_table=True))
    writes = [orders(range(4), 1)]
    ours.write(writes[0])
    ours.write(orders([1, 20, 21], 99), options={"hoodie.metadata.compact.max.delta.commits": "10"})
    time = ours.instants()[-1]["requested"]
    for pattern in (f".hoodie/timeline/{time}_*", f".hoodie/metadata/.hoodie/timeline/{time}*"):
        for file in ours.path.glob(pattern):
            file.unlink()
    for file in ours.path.glob(f"[ab]/*_{time}.*"):
        marker = ours.path / f".hoodie/.temp/{time}/{file.relative_to(ours.path)}.marker.CREATE"
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    assert any(ours.path.glob(f".hoodie/metadata/files/.*_{time}.log.*"))
    assert_both_read(ours, spark, writes[0])

    for ts in range(2, 6):
        writes.append(orders([ts, 20], ts))
        spark.write(writes[-1])
        assert_both_read(ours, spark, latest(*writes))
    assert not ours.pending()
    assert_spark_trusts_the_metadata_table(ours, spark, RECORD_INDEX)


def was_last_compacted_beside_a_commit(path):
    timeline = path / ".hoodie/metadata/.hoodie/timeline"
    time, completion = max((file.stem.split("_") for file in timeline.glob("*_*.commit")), default=("", ""))
    return any(time < file.stem.split("_")[1] < completion for file in timeline.glob("*_*.deltacommit"))


@pytest.mark.hudi("1.0.2", "1.2.0")
def test_spark_carries_on_after_a_compaction_beside_a_commit(tables):
    options = {"hoodie.metadata.compact.max.delta.commits": "2", "hoodie.parquet.small.file.limit": "0"}
    ours, spark = tables.new(Spec("cow", options=RECORD_INDEX | options, metadata_table=True))
    loaded, written = range(10_000, 510_000), []
    ours.write(orders(loaded, 100))
    while not was_last_compacted_beside_a_commit(ours.path):
        assert len(written) < 4000, "no compaction has left the lock"
        keys = range(len(written), len(written) + 80)
        commands = [ours.write_command(ours.stage(orders(keys[start::4], 1))) for start in range(4)]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(ours.run, commands))
        written += keys

    spark.write(orders(written, 2))
    assert spark.read(where="id < 10000") == ours.read("--where", "id < 10000") == canonical(orders(written, 2))
    assert spark.read(where="id = 20000") == canonical(orders([20_000], 100))
    ours.check()
