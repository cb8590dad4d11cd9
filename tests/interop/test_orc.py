"""Tables whose base files are ORC."""

import subprocess

import pytest
from peers import NEW_FILE_EACH_TIME, Spec, latest, orders

ORC = {"hoodie.table.base.file.format": "ORC", "hoodie.base.file.format": "ORC"}


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
def test_we_read_it_with_its_logs(tables, kind):
    ours, spark = tables.new(Spec(kind, options=NEW_FILE_EACH_TIME | ORC, metadata_table=False))
    writes = [orders(range(20_000), 1), orders([1, 19_999, 20_000], 2)]
    for rows in writes:
        spark.write(rows)
    assert list(ours.path.glob("*/*.orc"))
    assert ours.read() == latest(*writes)
    assert ours.report("read", "--count") == 20_001
    ours.check()
    refused = subprocess.run(ours.command("write", ours.stage(orders([1], 3))), capture_output=True, check=False)
    assert b"ORC is read-only" in refused.stderr
