"""Plants each bug of bugs.txt in a copy of the example reader. The corpus must catch every one."""

import shlex
import sys
from pathlib import Path

import corpus
import pytest
from cases import ROOT
from planting import bugs


@pytest.fixture(scope="module")
def cases():
    return corpus.all_cases()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def first_failure(reader, cases, tables):
    # What a bug does can depend on the order of a set.
    adapter = corpus.Adapter("PYTHONHASHSEED=0 " + shlex.join([sys.executable, str(reader / "adapter.py")]))
    try:
        return next((case.name for case in cases if corpus.judge(case, adapter, tables)[0] != "pass"), None)
    finally:
        adapter.close()


def test_the_reader_passes_without_a_bug(cases, tables):
    assert first_failure(ROOT / "examples" / "reader", cases, tables) is None


@pytest.mark.parametrize("bug", bugs(Path(__file__).with_name("bugs.txt")), ids=lambda bug: bug.name)
def test_the_corpus_catches_a_reader_that(bug, cases, tables, tmp_path, capfd):
    reader = bug.planted(ROOT / "examples" / "reader", tmp_path / "reader")
    caught_by = first_failure(reader, sorted(cases, key=lambda case: case.name != bug.likely_case), tables)
    assert caught_by, "the bug survives"
    assert "NameError" not in capfd.readouterr().err, "the patch is broken, which any table would show"
