"""A stored table on which a reader fails is cut down, and still tells that reader from a sound one."""

import re
import shlex
import subprocess
import sys

import pytest
from cases import ROOT
from planting import bugs

READER = ROOT / "examples" / "reader"
BUGS = {bug.name: bug for bug in bugs(ROOT / "tests" / "reader" / "bugs.txt")}


def run(reader, table, scratch):
    adapter = shlex.join([sys.executable, str(reader / "adapter.py")])
    command = [sys.executable, ROOT / "spec-traces" / "corpus.py", "--shrink=1", "--adapter", adapter, table]
    return subprocess.run(command, capture_output=True, text=True, env={"TMPDIR": str(scratch)}, check=False)


@pytest.mark.parametrize(
    ("name", "instants", "rows"),
    [
        ("reads only the first record of a block", 1, 2),
        ("lets an ordered delete replace a plain one", 3, 3),
        ("cannot read gzip", 1, 0),
    ],
)
def test_it_shrinks_the_table_of_a_reader_that(name, instants, rows, tmp_path):
    faulty = BUGS[name].planted(READER, tmp_path / "reader")
    output = run(faulty, BUGS[name].likely_case, tmp_path).stdout
    shrunk = re.search(r"shrunk to (\d+) instants? and (\d+) stored rows?: (.*)", output)
    assert shrunk and (int(shrunk[1]), int(shrunk[2])) == (instants, rows), output
    assert [run(reader, f"{shrunk[3]}.json", tmp_path).returncode for reader in (faulty, READER)] == [1, 0]
