"""Plants each bug of bugs.txt in a copy of the example writer. The writer traces must catch every one."""

import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from planting import bugs

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def outcomes(writer, scratch, *traces, shrink=0):
    adapter = shlex.join([sys.executable, str(writer / "writer_adapter.py")])
    command = [os.environ["DRAWSTRING_BIN"], "conform", "--json", f"--shrink={shrink}", "--adapter", adapter, *traces]
    # In UTC nobody would notice a writer that takes the local time for it.
    variables = os.environ | {"PYTHONPATH": str(EXAMPLES / "reader"), "TZ": "Asia/Kolkata", "TMPDIR": str(scratch)}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=variables, check=False).stdout)[0]["outcomes"]


def failures(writer, scratch, *traces):
    return [outcome for outcome in outcomes(writer, scratch, *traces) if outcome["verdict"] == "fail"]


def test_the_writer_passes_without_a_bug(tmp_path):
    ran = [outcome for outcome in outcomes(EXAMPLES / "writer", tmp_path) if outcome["verdict"] != "unsupported"]
    assert not [outcome for outcome in ran if outcome["verdict"] != "pass"]
    passed = Counter(outcome["id"].partition("-")[0] for outcome in ran)
    assert passed["writer"] >= 15 and passed["concurrent"] >= 10 and passed["typed"] >= 100


BUGS = {bug.name: bug for bug in bugs(Path(__file__).with_name("bugs.txt"))}


@pytest.mark.parametrize("name", BUGS)
def test_the_traces_catch_a_writer_that(name, tmp_path):
    writer = BUGS[name].planted(EXAMPLES / "writer", tmp_path / "writer")
    caught = failures(writer, tmp_path, BUGS[name].likely_case) or failures(writer, tmp_path)
    # A writer that crashes shows nothing about the audit.
    assert [outcome for outcome in caught if "the adapter" not in outcome["detail"]], caught or "the bug survives"


def test_a_stored_trace_that_fails_is_shrunk_to_one_that_replays(tmp_path):
    writer = BUGS["escapes paths as URLs"].planted(EXAMPLES / "writer", tmp_path / "writer")
    [minimal] = (outcome["minimal"] for outcome in outcomes(writer, tmp_path, "typed-escaped-paths-cow", shrink=1))
    assert [len(step["rows"]) for step in minimal["steps"]] == [1]
    (file := tmp_path / "minimal.json").write_text(json.dumps(minimal))
    assert failures(writer, tmp_path, file) and not failures(EXAMPLES / "writer", tmp_path, file)
