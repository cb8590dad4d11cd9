"""Times Drawstring and its peers on one workload, and checks that each ends with the right rows."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from engines import AS_HUDI_PEERS, HERE, Cost, DeltaRs, Drawstring, Engine, HudiRs, Merging, Spark, plain_step

SMALL_COMMITS = 50
SCANS = 3
KINDS = {"cow": "copy-on-write", "mor": "merge-on-read"}
PEERS = ["delta-rs", "hudi-rs", "spark"]

Costs = dict[str, Cost]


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


def steps(
    engine: Engine, inputs: Path, scratch: Path, kinds: Iterable[str] = KINDS, small_commits: int = SMALL_COMMITS
) -> Iterator[tuple[str, Cost]]:
    load, upserts = inputs / "load.parquet", sorted(inputs.glob("upsert-*.parquet"))
    small = sorted(inputs.glob("small-*.parquet"))[:small_commits]
    for kind in kinds:
        words, table = KINDS[kind], scratch / f"{engine.name}-{kind}"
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


def run(engine: Engine, timed: Iterator[tuple[str, Cost]]) -> Costs:
    costs = {}
    for step, cost in timed:
        print(f"{engine.name}: {step}: {show(cost)}", file=sys.stderr)
        costs[step] = cost
    return costs


def print_table(costs: dict[str, Costs]) -> None:
    ours, *peers = costs
    header = ["Step", ours, *(f"{peer} | Ratio" for peer in peers)]
    print(f"| {' | '.join(header)} |\n|{'---|' * (2 + 2 * len(peers))}")
    for step, cost in costs[ours].items():
        theirs = (f"{show(costs[peer][step])} | {costs[peer][step].seconds / cost.seconds:.1f}x" for peer in peers)
        print(f"| {' | '.join([step, show(cost), *theirs])} |")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--workload", type=Path, default=HERE / "workload.py", help="makes the input")
    parser.add_argument("--input", type=Path, help="a folder that the workload has filled already")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option for Drawstring")
    parser.add_argument(
        "--spark-commits", type=int, default=5, help="Spark's small commits, whose time is scaled to 50"
    )
    return parser.parse_args()


def beside_hudi(given: argparse.Namespace, inputs: Path, scratch: Path) -> None:
    ours = Drawstring(AS_HUDI_PEERS + given.set)
    costs = {ours.name: run(ours, steps(ours, inputs, scratch))}
    if "hudi-rs" in given.peers:
        hudi_rs = HudiRs()
        costs[hudi_rs.name] = run(hudi_rs, steps(hudi_rs, inputs, scratch))
    if "spark" in given.peers:
        spark = Spark(scratch, inputs / "upsert-1.parquet")
        costs[spark.name] = run(spark, steps(spark, inputs, scratch, small_commits=given.spark_commits))
    print_table(costs)
    rewrite = plain_step("rewrite", inputs / "load.parquet", scratch / "rewritten.parquet").seconds
    upserts = costs[ours.name]["5 upserts, merge-on-read"].seconds
    print(f"\npyarrow rewrites the loaded file in {rewrite:.2f} s.", end=" ")
    print(f"The merge-on-read upserts take {upserts / rewrite:.1f} times that.")


def beside_delta(given: argparse.Namespace, inputs: Path, scratch: Path) -> None:
    engines: list[Engine] = [Drawstring(given.set), Merging(given.set), DeltaRs()]
    print("\nAt default settings:\n")
    print_table({engine.name: run(engine, steps(engine, inputs, scratch, ["cow"])) for engine in engines})


def main() -> None:
    given = arguments()
    with tempfile.TemporaryDirectory(prefix="drawstring-bench-") as folder:
        scratch = Path(folder)
        inputs = given.input.resolve() if given.input else scratch / "input"
        if not given.input:
            subprocess.run([sys.executable, given.workload, inputs, str(given.rows)], check=True)
        beside_hudi(given, inputs, scratch)
        if "delta-rs" in given.peers:
            beside_delta(given, inputs, scratch)


if __name__ == "__main__":
    main()
