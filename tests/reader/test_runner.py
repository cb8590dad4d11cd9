"""What spec-traces/corpus.py tells the author of an adapter."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cases import ROOT, TABLES

TABLE = "files-codec-gzip"
ROWS = json.loads((TABLES / f"{TABLE}.json").read_text())["queries"][0]["rows"]
ABLE = ["select", "snapshot", "merge_on_read"]


def replying(reply, capabilities=ABLE):
    hello = shlex.quote(json.dumps({"name": "Mine", "capabilities": capabilities}))
    then = reply if isinstance(reply, str) else f"echo {shlex.quote(json.dumps(reply))}"
    return f"read request; echo {hello}; while read request; do {then}; done"


@pytest.fixture
def run(tmp_path):
    def run(adapter, *arguments):
        # Without site packages, since the runner must need none.
        command = [sys.executable, "-S", ROOT / "spec-traces" / "corpus.py", "--adapter", adapter, *arguments]
        variables = os.environ | {"TMPDIR": str(tmp_path)}
        done = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
        return done.returncode, done.stdout + done.stderr

    return run


def test_rows_pass_in_any_order(run, tmp_path):
    rows = [dict(reversed(row.items())) | {"ts": float(row["ts"])} for row in reversed(ROWS)]
    assert run(replying({"rows": rows}), TABLE) == (0, "Mine: 1 pass, 0 fail, 0 limit, 0 unsupported\n")
    assert not any(tmp_path.iterdir())


def test_a_failure_names_the_topic_the_rules_the_table_and_the_rows(run):
    status, output = run(replying({"rows": [ROWS[1], *ROWS[1:]]}), TABLE)
    assert status == 1
    assert "with the codec gzip" in output and "rule Q1: " in output
    assert re.findall(r'(missing|surplus) {"id": (\d)', output) == [("missing", "0"), ("surplus", "1")]
    assert Path(re.search(r"^ +table (.*)", output, re.MULTILINE)[1], ".hoodie", "hoodie.properties").exists()


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ({"error": "no codec"}, "no codec"),
        ({"rows": [ROWS[0] | {"ts": True}, *ROWS[1:]]}, '"ts": true'),
        ({}, "the reply is {}"),
        ("echo hello", "printed b'hello"),
        ("exit 1", "the adapter ended with 1"),
        ("sleep 60", "no reply in 2 seconds"),
    ],
)
def test_any_other_reply_fails(run, reply, told):
    status, output = run(replying(reply), TABLE, "--timeout=2")
    assert status == 1 and told in output and "1 fail" in output


def test_a_query_that_must_fail_takes_an_error_and_no_crash(run):
    assert run(replying({"error": "missing"}), "damaged-log-is")[0] == 0
    assert "must fail" in run(replying({"rows": []}), "damaged-log-is")[1]
    assert "0 pass, 3 fail" in run(replying("exit 1"), "damaged-log-is")[1]


@pytest.mark.parametrize("adapter", [replying({"rows": ROWS}, ["snapshot"]), replying({"unsupported": "gzip"})])
def test_a_run_in_which_nothing_ran_fails(run, adapter):
    status, output = run(adapter, TABLE)
    assert status == 1 and "Nothing ran" in output


def test_an_unknown_capability_table_or_command_is_an_error(run):
    for (status, output), told in [
        (run(replying({"rows": ROWS}, [*ABLE, "snapshots"]), TABLE), "unknown capabilities: snapshots"),
        (run(replying({"rows": ROWS}), TABLE, "Z9"), "matches Z9"),
        (run("exit 127", TABLE), "the adapter ended"),
    ]:
        assert status == 2 and told in output


def test_a_known_failure_must_fail(run, tmp_path):
    (known := tmp_path / "known.txt").write_text(f"{TABLE}  # no gzip yet\n")
    assert run(replying({"error": "no codec"}), TABLE, "--known-failures", known)[0] == 0
    assert run(replying({"rows": ROWS}), TABLE, "--known-failures", known)[0] == 1


def test_known_failures_may_be_saved_on_windows_and_be_of_another_adapter(run, tmp_path):
    known, failing = tmp_path / "known.txt", replying({"error": "no codec"})
    for text, encoding, status in [
        (f"{TABLE}\r\n", "utf-8-sig", 0),
        (f"[Mine]\nother {TABLE}\n", "utf-8", 0),
        (f"[Yours]\n{TABLE}\n", "utf-8", 1),
        (TABLE, "utf-16", 2),
    ]:
        known.write_bytes(text.encode(encoding))
        assert run(failing, TABLE, "--known-failures", known)[0] == status
