"""Times Drawstring and its peers on one workload, and checks that each ends with the right rows."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from engines import HERE, Cost, Drawstring, Engine, HudiRs, Spark

SMALL_COMMITS = 50
SCANS = 3


def fingerprint(mode: str, *paths: Path) -> str:
    """In a process of its own, because a child's peak memory counts its parent's."""
    return subprocess.check_output([sys.executable, HERE / "fingerprint.py", mode, *paths], text=True).strip()


def verify(engine: Engine, table: Path, written: list[Path], after: str) -> None:
    rows = table.with_name(f"{table.name}-rows")
    engine.scan(table, rows)
    found, expected = fingerprint("rows", rows), fingerprint("upserts", *written)
    if found != expected:
        sys.exit(f"after {after}, {engine.name} has rows with the count and hash {found}, not {expected}")
    shutil.rmtree(rows) if rows.is_dir() else rows.unlink()


def steps(engine: Engine, inputs: Path, scratch: Path, small_commits: int) -> Iterator[tuple[str, Cost]]:
    load, upserts = inputs / "load.parquet", sorted(inputs.glob("upsert-*.parquet"))
    small = sorted(inputs.glob("small-*.parquet"))[:small_commits]
    for kind, words in [("cow", "copy-on-write"), ("mor", "merge-on-read")]:
        table = scratch / f"{engine.name}-{kind}"
        # Earlier steps' files must not be flushed at this one's expense.
        os.sync()
        yield f"Bulk load, {words}", engine.load(table, load, kind)
        yield f"5 upserts, {words}", sum((engine.upsert(table, file) for file in upserts), Cost())
        yield f"Scan, {words}", min((engine.scan(table, None) for _ in range(SCANS)), key=lambda cost: cost.seconds)
        verify(engine, table, [load, *upserts], f"the upserts on {words}")
        if kind == "mor":
            yield "Compaction", engine.compact(table)
            cost, scale = sum((engine.upsert(table, file) for file in small), Cost()), SMALL_COMMITS / len(small)
            yield "50 commits of 100 rows", Cost(cost.seconds * scale, cost.cpu_seconds * scale, cost.peak_bytes)
            verify(engine, table, [load, *upserts, *small], "the small commits")
        shutil.rmtree(table)


def show(cost: Cost) -> str:
    usage = f", {cost.peak_bytes / 1e6:,.0f} MB, {cost.cpu_seconds / cost.seconds:.1f} cores" if cost.peak_bytes else ""
    return f"{cost.seconds:.2f} s{usage}"


def print_table(costs: dict[str, dict[str, Cost]]) -> None:
    ours, *peers = costs
    header = ["Step", ours, *(f"{peer} | Ratio" for peer in peers)]
    print(f"| {' | '.join(header)} |\n|{'---|' * (2 + 2 * len(peers))}")
    for step, cost in costs[ours].items():
        theirs = (f"{show(costs[peer][step])} | {costs[peer][step].seconds / cost.seconds:.1f}x" for peer in peers)
        print(f"| {' | '.join([step, show(cost), *theirs])} |")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--peers", nargs="*", choices=["hudi-rs", "spark"], default=["hudi-rs", "spark"])
    parser.add_argument("--workload", type=Path, default=HERE / "workload.py", help="makes the input")
    parser.add_argument("--input", type=Path, help="a folder that the workload has filled already")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option for Drawstring")
    parser.add_argument(
        "--spark-commits", type=int, default=5, help="Spark's small commits, whose time is scaled to 50"
    )
    return parser.parse_args()


def main() -> None:
    given = arguments()
    with tempfile.TemporaryDirectory(prefix="drawstring-bench-") as folder:
        scratch = Path(folder)
        inputs = given.input.resolve() if given.input else scratch / "input"
        if not given.input:
            subprocess.run([sys.executable, given.workload, inputs, str(given.rows)], check=True)
        costs: dict[str, dict[str, Cost]] = {}
        for name in ["drawstring", *given.peers]:
            engine: Engine
            if name == "spark":
                engine = Spark(scratch, inputs / "upsert-1.parquet")
            else:
                engine = Drawstring(given.set) if name == "drawstring" else HudiRs()
            for step, cost in steps(engine, inputs, scratch, given.spark_commits if name == "spark" else SMALL_COMMITS):
                print(f"{name}: {step}: {show(cost)}", file=sys.stderr)
                costs.setdefault(name, {})[step] = cost
    print_table(costs)


if __name__ == "__main__":
    main()
