"""Cuts a table down for as long as a reader fails on it. The example reader gives each smaller table's answer."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples" / "reader"))

from .search import Shrunk, shrink

__all__ = ["Shrunk", "shrink"]
