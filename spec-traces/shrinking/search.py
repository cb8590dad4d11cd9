"""Tries ever smaller cuts of each kind, until none is left after which the reader fails as it did."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adapter import answer

from . import cuts
from .contents import Files, Json


@dataclass
class Shrunk:
    right: Json  # The reply to the query, by the example reader.
    instants: int
    rows: int  # Stored rows, log records and deletes.
    is_least: bool  # Or else the time ran out.


class Search:
    def __init__(self, table: Path, request: Json, fails_alike: Callable[[Json, Json], bool], seconds: float) -> None:
        self.request, self.fails_alike, self.deadline = request, fails_alike, time.monotonic() + seconds
        self.files = {p.relative_to(table).as_posix(): p.read_bytes() for p in table.rglob("*") if p.is_file()}
        self.folders = [p.relative_to(table) for p in table.glob(".hoodie/*") if p.is_dir() and p.name != "metadata"]
        self.right = answer(request)
        # A reader may remember what it has seen at a path.
        self.places = (table.with_name(f"{table.name}-{number}") for number in itertools.count())

    def store(self, files: Files, table: Path) -> None:
        for folder in self.folders:
            (table / folder).mkdir(parents=True)
        for path, content in files.items():
            (table / path).parent.mkdir(parents=True, exist_ok=True)
            (table / path).write_bytes(content)

    def take(self, files: Files | None) -> bool:
        """Goes on with `files`, if the reader fails on them too."""
        if files is None or files == self.files or time.monotonic() > self.deadline:
            return False
        table, right = next(self.places), None
        self.store(files, table)
        request = self.request | {"path": str(table)}
        # If the example reader cannot make sense of a table, that is no table to blame a reader for.
        with contextlib.suppress(Exception):
            right = answer(request)
        is_taken = right is not None and right.keys() == self.right.keys() and self.fails_alike(request, right)
        shutil.rmtree(table)
        if is_taken and right is not None:
            self.files, self.right = files, right
        return is_taken

    def reduce(self, parts_of: Callable[[Files], Sequence[Any]], without: Callable[[Files, Any], Files | None]) -> None:
        size = len(parts_of(self.files))
        while size and time.monotonic() < self.deadline:
            end = len(parts := parts_of(self.files))
            while end > 0 and time.monotonic() < self.deadline:
                start = max(end - size, 0)
                if self.take(without(self.files, set(parts[start:end]))):
                    parts = parts_of(self.files)
                end = min(start, len(parts))
            size //= 2


def shrink(table: Path, request: Json, fails_alike: Callable[[Json, Json], bool], to: Path, seconds: float) -> Shrunk:
    """Stores the smallest table at `to`. `fails_alike` is given a request and its right reply."""
    search, before = Search(table, request, fails_alike, seconds), None
    while search.files != before:
        before = search.files
        search.take(cuts.without_metadata_table(search.files))
        if cuts.is_described_elsewhere(search.files, request["query"]):
            search.take(cuts.without_newest_instant(search.files))
            continue
        search.take(cuts.without_positions(search.files))
        search.reduce(cuts.instants, cuts.without_instants)
        search.reduce(cuts.groups, cuts.without_groups)
        search.reduce(cuts.keys, cuts.without_keys)
        search.reduce(cuts.entries, cuts.without_entries)
    search.store(search.files, to)
    counts = len(cuts.instants(search.files)), len(cuts.entries(search.files))
    return Shrunk(search.right, *counts, is_least=time.monotonic() < search.deadline)
