"""Has Hudi write the tables in tests/tables, and records its answers. Run it with `tests/interop/run make_tables.py`."""

import json
import shutil
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from peers import IDENTITY, NEW_FILE_EACH_TIME, TABLE_VERSION, Spark, Spec, orders

FOLDER = Path(__file__).parent.parent / "tables"
QUERY_TYPE = "hoodie.datasource.query.type"
INDEXED = {"hoodie.metadata.record.index.enable": "true", "hoodie.metadata.record.index.min.filegroup.count": "1"}
COMPACTING = {"hoodie.compact.inline": "true", "hoodie.compact.inline.max.delta.commits": "2"}


def answers(spark):
    """A snapshot, its base files, and the states and increments on both sides of each write."""
    queries = [({}, {}), ({"read_optimized": True}, {QUERY_TYPE: "read_optimized"})]
    action = {"cow": "commit", "mor": "deltacommit"}[spark.spec.kind]
    timeline = spark.path / (".hoodie" if TABLE_VERSION == 6 else ".hoodie/timeline")
    for file in sorted(timeline.glob(f"[0-9]*.{action}"))[:-1]:
        times = file.stem.split("_")
        requested, since = times[0], str(int(times[-1]) + 1)
        queries.append(({"as_of": requested}, {"as.of.instant": requested}))
        incremental = {QUERY_TYPE: "incremental", "hoodie.datasource.read.begin.instanttime": since}
        queries.append(({"since": since}, incremental))
    meta = (*IDENTITY, "_hoodie_commit_time")
    return [{"query": query, "rows": spark.read(options, meta)} for query, options in queries]


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
def test_make(session, kind):
    name = f"v{TABLE_VERSION}_{kind}_shops"
    # Plans hold absolute paths, so the folder's name must tell nothing of its user.
    path = Path(tempfile.mkdtemp()) / name
    spark = Spark(path, Spec(kind, options=NEW_FILE_EACH_TIME | INDEXED, keeps_version_8=False), session)
    spark.write(orders(range(8), 1))
    spark.write(orders(range(5, 11), 2), options=COMPACTING if kind == "mor" else None)
    spark.write(orders([1, 6], 3), "delete")
    spark.write(orders([0, 3, 6], 4))
    recorded = answers(spark)
    assert len(recorded[0]["rows"]) == 10
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text("[\n" + ",\n".join(map(json.dumps, recorded)) + "\n]\n")
    with ZipFile(FOLDER / f"{name}.zip", "w", ZIP_DEFLATED) as archive:
        for file in sorted(path.rglob("*")):
            if file.is_file() and file.suffix != ".crc":
                archive.write(file, file.relative_to(path.parent))
    shutil.rmtree(path.parent)
