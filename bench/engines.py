"""The programs that are compared. Each of Hudi's keeps the same metadata table: files, statistics and the record index."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

HERE = Path(__file__).resolve().parent
AS_HUDI_PEERS = ["hoodie.index.type=RECORD_INDEX", "hoodie.compact.inline=false"]


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        peak = max(self.peak_bytes, other.peak_bytes)
        return Cost(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, peak)


class Engine(Protocol):
    name: str

    def load(self, table: Path, file: Path, kind: str) -> Cost: ...
    def upsert(self, table: Path, file: Path) -> Cost: ...
    def compact(self, table: Path) -> Cost: ...
    def scan(self, table: Path, output: Path | None) -> Cost:
        """Reads every data column. The rows go to `output`, as an Arrow stream or a folder of Parquet files."""


def measure(*command: str | Path, output: Path | None = None) -> Cost:
    with open(output or os.devnull, "wb") as stdout:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with status {process.returncode}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


class Drawstring:
    """One process for each commit."""

    name = "drawstring"

    def __init__(self, options: list[str]) -> None:
        self.program = os.environ["DRAWSTRING_BIN"]
        self.options = [f"--set={option}" for option in options]

    def load(self, table: Path, file: Path, kind: str) -> Cost:
        layout = ["--type", kind, "--key", "id", "--partition-by", "part", "--ordering", "ts"]
        return measure(self.program, "write", table, file, "--op", "bulk-insert", *layout, *self.options)

    def upsert(self, table: Path, file: Path) -> Cost:
        return measure(self.program, "write", table, file, *self.options)

    def compact(self, table: Path) -> Cost:
        return measure(self.program, "compact", table, *self.options)

    def scan(self, table: Path, output: Path | None) -> Cost:
        return measure(self.program, "read", table, "--format", "arrow", *self.options, output=output)


class Merging(Drawstring):
    """Upserts by the clauses that delta-rs is given."""

    name = "drawstring-merge"

    def upsert(self, table: Path, file: Path) -> Cost:
        clauses = ["MATCHED AND source.ts >= target.ts THEN UPDATE SET *", "NOT MATCHED THEN INSERT *"]
        return measure(self.program, "merge", table, file, *(f"--when={it}" for it in clauses), *self.options)


class HudiRs:
    """One process for each commit."""

    name = "hudi-rs"

    def __init__(self) -> None:
        self.program = os.environ["HUDI_RS_BIN"]

    def load(self, table: Path, file: Path, kind: str) -> Cost:
        return measure(self.program, "load", table, file, kind)

    def upsert(self, table: Path, file: Path) -> Cost:
        return measure(self.program, "upsert", table, file)

    def compact(self, table: Path) -> Cost:
        return measure(self.program, "compact", table)

    def scan(self, table: Path, output: Path | None) -> Cost:
        return measure(self.program, "scan", table, output=output)


def plain_step(*arguments: str | Path) -> Cost:
    with tempfile.NamedTemporaryFile() as printed:
        whole = measure(sys.executable, HERE / "plain_steps.py", *arguments, output=Path(printed.name))
        seconds = float(printed.read())
    return Cost(seconds, whole.cpu_seconds * seconds / whole.seconds, whole.peak_bytes)


class DeltaRs:
    """One process for each commit. Its tables are copy-on-write."""

    name = "delta-rs"

    def load(self, table: Path, file: Path, kind: str) -> Cost:
        return plain_step("load", table, file)

    def upsert(self, table: Path, file: Path) -> Cost:
        return plain_step("upsert", table, file)

    def compact(self, table: Path) -> Cost:
        raise NotImplementedError("a table of delta-rs has no logs")

    def scan(self, table: Path, output: Path | None) -> Cost:
        return plain_step("scan", table, output or os.devnull)


class Spark:
    """One JVM for all steps. Its start, and a first round on a small table, are not counted."""

    name = "spark"

    def __init__(self, scratch: Path, sample: Path) -> None:
        command = [os.environ["SPARK_PYTHON"], str(HERE / "spark_steps.py"), os.environ["HUDI_BUNDLE"], str(scratch)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        table = scratch / "warm-up"
        self.load(table, sample, "mor")
        self.upsert(table, sample)
        self.scan(table, None)
        self.compact(table)

    def ask(self, *request: str | Path) -> Cost:
        assert self.process.stdin and self.process.stdout
        started = time.perf_counter()
        print(json.dumps(list(map(str, request))), file=self.process.stdin, flush=True)
        if "done\n" not in self.process.stdout:
            sys.exit(f"Spark failed in {request}")
        return Cost(time.perf_counter() - started)

    def load(self, table: Path, file: Path, kind: str) -> Cost:
        return self.ask("load", table, file, kind)

    def upsert(self, table: Path, file: Path) -> Cost:
        return self.ask("upsert", table, file)

    def compact(self, table: Path) -> Cost:
        return self.ask("compact", table)

    def scan(self, table: Path, output: Path | None) -> Cost:
        return self.ask("scan", table, output or "")
