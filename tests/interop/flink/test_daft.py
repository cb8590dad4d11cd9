"""Daft, which reads copy-on-write tables of version 6 without Hudi's code."""

import json
import os
import subprocess

import pytest
from peers import Drawstring, Spec, canonical, latest, orders

pytestmark = pytest.mark.hudi("0.15.0")
READ = "import daft, json, sys; print(json.dumps(daft.read_hudi(sys.argv[1]).to_pylist()))"
OFFLINE = {"DAFT_ANALYTICS_ENABLED": "0", "DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "true", "DAFT_PROGRESS_BAR": "0"}


@pytest.mark.parametrize("partition", ["shop", ""])
def test_daft_reads_our_copy_on_write_table(tmp_path, partition, compared):
    ours = Drawstring(tmp_path / "orders", Spec("cow", partition=partition))
    writes = [orders(range(8), 1), orders(range(5, 11), 2)]
    for rows in writes:
        ours.write(rows)
    ours.write(orders([1], 3), "delete")
    ours.report("clean", "--keep-versions=2")
    environment = os.environ | OFFLINE | {"AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run(
        [os.environ["DAFT_PYTHON"], "-c", READ, ours.path], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert canonical(json.loads(done.stdout)) == [row for row in latest(*writes) if row["id"] != 1]
    compared("cow", "event-time", "Drawstring", "Daft")
