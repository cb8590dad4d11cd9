import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def command():
    """Runs `drawstring`, and checks its exit status."""

    def run(*arguments, status=0):
        done = subprocess.run(
            [os.environ["DRAWSTRING_BIN"], *map(str, arguments)], capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    return run
