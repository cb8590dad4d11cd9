"""Tables whose base files are ORC."""

import subprocess

import pytest
from peers import Spec, latest, orders

ORC = {"hoodie.table.base.file.format": "ORC", "hoodie.base.file.format": "ORC"}
# Hudi 0.15 cannot read keys from ORC with its simple index, and no version can with its Bloom index.
BUCKETS = {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": "2"}


@pytest.mark.hudi("0.15.0", "1.0.2", "1.2.0")
def test_we_read_it_with_its_logs(tables, kind):
    ours, spark = tables.new(Spec(kind, options=ORC | BUCKETS, metadata_table=False))
    writes = [orders(range(20_000), 1), orders([1, 19_999, 20_000], 2)]
    for rows in writes:
        spark.write(rows)
    assert list(ours.path.glob("*/*.orc"))
    assert ours.read() == latest(*writes)
    assert int(ours.run(ours.command("read", "--count"))) == 20_001
    ours.check()
    refused = subprocess.run(ours.command("write", ours.stage(orders([1], 3))), capture_output=True, check=False)
    assert b"ORC is read-only" in refused.stderr
