"""Tables of versions 0 to 5, and tables that Drawstring has given another version."""

from pathlib import Path
from shutil import copytree
from zipfile import ZipFile

import pytest
from peers import NEW_FILE_EACH_TIME, TABLE_VERSION, Spec, Tables, assert_both_read, latest, orders

OLD_TABLES = Path(__file__).parent.parent / "tables"
UNSTATED_CLASS = {"hoodie.compaction.payload.class": "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload"}
INDEXED = {"hoodie.metadata.record.index.enable": "true", "hoodie.metadata.record.index.min.filegroup.count": "1"}


def version_of(table: Path) -> int:
    lines = (table / ".hoodie/hoodie.properties").read_text().splitlines()
    return int(dict(line.split("=", 1) for line in lines if "=" in line).get("hoodie.table.version", "0"))


@pytest.mark.hudi("0.15.0")
def test_we_read_each_version_that_hudi_downgrades_to(tables: Tables, kind: str) -> None:
    spec = Spec(kind, options=NEW_FILE_EACH_TIME)
    original, spark = tables.new(spec)
    writes = [orders(range(8), 1), orders(range(5, 11), 2)]
    for rows in writes:
        spark.write(rows)
    spark.write(orders([1], 3), "delete")
    expected = [row for row in latest(*writes) if row["id"] != 1]
    for version, name in enumerate(["ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE"]):
        # Each starts from version 6, since Hudi upgrades a merge-on-read table again as it downgrades a second time.
        copytree(original.path, tables.folder / name)
        ours, spark = tables.new(spec, name)
        spark.call("downgrade_table", to_version=name)
        assert version_of(ours.path) == version
        assert ours.read() == expected
        ours.check()


@pytest.mark.hudi("0.15.0")
def test_hudi_reads_and_writes_what_we_downgrade(tables: Tables, kind: str) -> None:
    ours, spark = tables.new(Spec(kind, keeps_version_8=False))
    writes = [orders(range(8), 1), orders(range(5, 11), 2), orders([0, 12], 3), orders([0, 13], 4)]
    ours.write(writes[0])
    ours.write(writes[1], options=NEW_FILE_EACH_TIME)
    ours.report("cluster")
    ours.report("clean", "--keep-versions=1")
    ours.report("upgrade", "--to=6")
    assert_both_read(ours, spark, latest(*writes[:2]))
    spark.write(writes[2])
    assert_both_read(ours, spark, latest(*writes[:3]))
    ours.report("upgrade", "--to=8")
    ours.write(writes[3])
    assert ours.read() == latest(*writes)
    ours.check()


@pytest.mark.hudi("1.0.2", "1.2.0")
def test_hudi_reads_and_writes_what_we_upgrade(tables: Tables, kind: str) -> None:
    name = f"v6_{kind}_shops"
    ZipFile(OLD_TABLES / f"{name}.zip").extractall(tables.folder)
    ours, spark = tables.new(Spec(kind, options=INDEXED, keeps_version_8=False), name)
    before = ours.read()
    ours.report("upgrade", f"--to={TABLE_VERSION}", options=UNSTATED_CLASS if kind == "cow" else {})
    assert_both_read(ours, spark, before)
    writes = [before, orders([0, 20], 5), orders([0, 21], 6), orders([2, 22], 7)]
    ours.write(writes[1])
    spark.write(writes[2])
    ours.write(writes[3])
    assert version_of(ours.path) == TABLE_VERSION
    assert_both_read(ours, spark, latest(*writes))
    ours.check()


@pytest.mark.hudi("1.0.2")
def test_hudi_reads_and_writes_what_we_take_down_from_version_9(tables: Tables, kind: str) -> None:
    name = f"v9_{kind}_shops"
    ZipFile(OLD_TABLES / f"{name}.zip").extractall(tables.folder)
    ours, spark = tables.new(Spec(kind, options=INDEXED), name)
    before = ours.read()
    ours.report("upgrade", "--to=8")
    spark.write(orders([0, 20], 5))
    assert_both_read(ours, spark, latest(before, orders([0, 20], 5)))
