#!/usr/bin/env python3
"""Takes a reader's adapter through the stored tables and the exported traces. See docs/corpus.md."""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import PIPE
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
TRACES = HERE / "reader-traces.tar.gz"
QUERY_NEEDS = {
    "changes": "change_capture",
    "since": "incremental",
    "as_of": "as_of",
    "read_optimized": "read_optimized",
}
MAY_FAIL = "an error would be right too"
ROWS_SHOWN = 5
SHRINK_SECONDS = 60


class Broken(Exception):
    """The adapter has hung, crashed or printed garbage."""


@dataclass
class Case:
    name: str
    about: str
    rules: list[str]
    needs: set[str]
    queries: list[Json]
    archive: Path  # Or the folder of a table that has been shrunk.

    def unpack(self, folder: Path) -> Path:
        table = self.archive if self.archive.is_dir() else folder / self.name
        if not table.exists():
            with tarfile.open(self.archive) as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)
                tar.extractall(folder if self.archive == TRACES else table)
        return table


def stored_tables() -> Iterator[Case]:
    for file in sorted((HERE / "tables").glob("*.json")):
        case = json.loads(file.read_bytes())
        for query in case["queries"]:
            query["allowed"] = [{key: query.pop(key)} for key in ("rows", "error") if key in query]
            query["do"] = "select"
        about, needs = f"{case['about']} Written by {case['written_by']}.", {"select", *case["needs"]}
        yield Case(file.stem, about, case["rules"], needs, case["queries"], file.with_suffix(".tar.gz"))


def exported_traces() -> Iterator[Case]:
    with tarfile.open(TRACES) as tar:
        for member in tar:
            if "/" not in member.name and (file := tar.extractfile(member)):
                name, case = member.name.removesuffix(".json"), json.load(file)
                for query in case["queries"]:
                    query["do"] = "read"
                    for outcome in filter(lambda outcome: "rows" in outcome, query["allowed"]):
                        outcome["rows"] = [[*row.values()] for row in outcome["rows"]]
                yield Case(name, case["about"], case["rules"], set(case["needs"]), case["queries"], TRACES)


def shrunk_table(file: Path) -> Case:
    case = json.loads(file.read_bytes())
    table = file.resolve().with_suffix("")
    return Case(file.stem, case["about"], case["rules"], set(case["needs"]), case["queries"], table)


def all_cases() -> list[Case]:
    return [*stored_tables(), *exported_traces()]


def needs_of(query: Json) -> set[str]:
    kind = next((need for key, need in QUERY_NEEDS.items() if key in query["query"]), "snapshot")
    return {kind, "filter"} if "filter" in query else {kind}


def known_capabilities(cases: list[Case]) -> set[str]:
    """Those of this corpus, and those that `drawstring conform` asks of writers."""
    traces = (json.loads(line) for file in HERE.glob("*.jsonl") for line in file.read_bytes().splitlines())
    return {"strict", "filter"}.union(*(case.needs for case in cases), *(trace["needs"] for trace in traces))


class Adapter:
    def __init__(self, command: str, timeout: float = 120) -> None:
        self.command, self.timeout = command, timeout
        self.start()

    def start(self) -> None:
        # No answer depends on the local zone, and in UTC nobody would notice one that did.
        variables = os.environ | {"TZ": "Asia/Kolkata"}
        self.process = subprocess.Popen(
            self.command, shell=True, stdin=PIPE, stdout=PIPE, env=variables, start_new_session=True
        )
        hello = self.ask({"do": "hello", "version": 1})
        if not isinstance(hello.get("capabilities"), list):
            self.close()
            raise Broken(f"the reply to hello has no capabilities: {hello}")
        self.name, self.capabilities = hello.get("name", self.command), set(map(str, hello["capabilities"]))

    def ask(self, request: Json) -> Json:
        """After a hang, a crash or garbage, the next request starts the adapter anew."""
        if self.process.returncode is not None:
            self.start()
        assert self.process.stdin and self.process.stdout
        alarm, asked, line = threading.Timer(self.timeout, self.kill), time.monotonic(), b""
        alarm.start()
        try:
            with contextlib.suppress(BrokenPipeError, ValueError):
                os.write(self.process.stdin.fileno(), json.dumps(request).encode() + b"\n")
                line = self.process.stdout.readline()
                if isinstance(reply := json.loads(line), dict):
                    return reply
        finally:
            alarm.cancel()
        is_late = time.monotonic() - asked >= self.timeout
        self.close()
        ended = f"gave no reply in {self.timeout:g} seconds" if is_late else f"ended with {self.process.returncode}"
        raise Broken(f"the adapter printed {line[:200]!r}" if line else f"the adapter {ended}")

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=5)
            self.kill()
            self.process.wait()


def canonical(value: Any) -> Any:
    """JSON libraries differ in whether they print a whole number with a point."""
    if isinstance(value, dict):
        return {key: canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def counted(rows: list[Any]) -> Counter[str]:
    return Counter(json.dumps(canonical(row), ensure_ascii=False) for row in rows)


def differences(outcome: Json, reply: Json) -> list[str]:
    if not isinstance(reply.get("rows"), list):
        is_right = "error" in reply and "error" in outcome
        return [] if is_right else [f"the reply is {json.dumps(reply)[:500]}"]
    if "rows" not in outcome:
        return [f"the query must fail, and gave {len(reply['rows'])} rows"]
    expected, found = counted(outcome["rows"]), counted(reply["rows"])
    lines = []
    for label, rows in ("missing", [*(expected - found).elements()]), ("surplus", [*(found - expected).elements()]):
        lines += [f"{label} {row}" for row in rows[:ROWS_SHOWN]]
        lines += [f"{label} {len(rows) - ROWS_SHOWN} more"] * (len(rows) > ROWS_SHOWN)
    return lines


def judge(case: Case, adapter: Adapter, folder: Path) -> tuple[str, list[str], Json]:
    """A verdict, what went wrong, and the request with which it did. Queries that the adapter cannot run are left out."""
    verdict = "unsupported"
    for query in case.queries:
        if not case.needs | needs_of(query) <= adapter.capabilities:
            continue
        request = {key: query[key] for key in query if key != "allowed"} | {"path": str(case.unpack(folder))}
        try:
            reply = adapter.ask(request)
        except Broken as error:
            return "fail", [str(error)], request
        if "unsupported" in reply:
            continue
        outcomes = [each for each in query["allowed"] if not (each.get("limit") and "strict" in adapter.capabilities)]
        met = next((outcome for outcome in outcomes if not differences(outcome, reply)), None)
        if met is None:
            may_fail = "rows" in outcomes[0] and any("error" in outcome for outcome in outcomes)
            return "fail", differences(outcomes[0], reply) + [MAY_FAIL] * may_fail, request
        verdict = "limit" if met.get("limit") or verdict == "limit" else "pass"
    return verdict, [], {}


def symptom(faults: list[str]) -> set[str]:
    """Whether rows are missing or surplus, or else the words of an error without its names and numbers."""
    rows = {line.split()[0] for line in faults} & {"missing", "surplus"}
    return rows or {re.sub(r"\S*[\d/]\S*", "", line)[:80] for line in faults if line != MAY_FAIL}


def shrunk(case: Case, request: Json, faults: list[str], adapter: Adapter, folder: Path) -> list[str]:
    """Leaves the smallest table on which the adapter fails alike beside the first, and says how it fails."""
    try:
        import shrinking
    except ImportError as error:
        return [
            f"to have the table shrunk: pip install -r {HERE.parent / 'examples/reader/requirements.txt'} ({error})"
        ]
    file = folder / f"{case.name}-shrunk.json"

    def faults_on(request: Json, right: Json) -> list[str]:
        query = request | {"allowed": [right]}
        return judge(replace(case, queries=[query], archive=Path(request["path"])), adapter, folder)[1]

    def fails_alike(request: Json, right: Json) -> bool:
        return symptom(faults_on(request, right)) == symptom(faults)

    least = shrinking.shrink(case.unpack(folder), request, fails_alike, file.with_suffix(""), SHRINK_SECONDS)
    query = {key: request[key] for key in request if key != "path"} | {"allowed": [least.right]}
    facts = {"about": case.about, "rules": case.rules, "needs": sorted(case.needs), "queries": [query]}
    file.write_text(json.dumps(facts, indent=1))
    size = f"{least.instants} instant{'s' * (least.instants != 1)} and {least.rows} stored row{'s' * (least.rows != 1)}"
    return [
        f"shrunk to {size}{'' if least.is_least else ', when the time ran out'}: {file.with_suffix('')}",
        *("    " + line for line in faults_on(request | {"path": str(file.with_suffix(""))}, least.right)),
        "    to run it again: " + shlex.join([sys.argv[0], "--adapter", adapter.command, str(file)]),
    ]


def stated_rules(numbers: list[str]) -> list[str]:
    page = HERE.parent / "docs" / "spec.md"
    texts = dict(
        re.findall(r"^\| ([A-Z]\d+) \| (.*?) \|", page.read_text("utf-8") if page.exists() else "", re.MULTILINE)
    )
    return [f"rule {number}: {texts.get(number, 'see docs/spec.md')}" for number in numbers]


def known_failures(text: str, adapter: str) -> Iterator[str]:
    """A line `[NAME]` confines what follows to the adapter of that name."""
    applies = True
    for line in (line.partition("#")[0].strip() for line in text.splitlines()):
        if line.startswith("["):
            applies = line == f"[{adapter}]"
        elif applies:
            yield from line.split()


def run(cases: list[Case], known: set[str], options: argparse.Namespace, folder: Path) -> int:
    listed = options.known_failures.read_text("utf-8-sig") if options.known_failures else ""
    adapter = Adapter(options.adapter, options.timeout)
    expected_to_fail = set(known_failures(listed, adapter.name))
    verdicts: Counter[str] = Counter()
    surprises = failures = 0
    try:
        if unknown := adapter.capabilities - known:
            raise Broken(f"the adapter claims unknown capabilities: {', '.join(sorted(unknown))}")
        for case in cases:
            verdict, faults, request = judge(case, adapter, folder)
            verdicts[verdict] += 1
            if (verdict == "fail") == (case.name in expected_to_fail):
                continue
            surprises, failures = surprises + 1, failures + bool(faults)
            facts = [case.about, *stated_rules(case.rules), f"table {request.get('path')}"]
            facts.append(f"request {json.dumps(request, ensure_ascii=False)}")
            details = facts + faults if faults else ["It is listed as a known failure."]
            print(f"{verdict} {case.name}", *details, sep="\n    ", flush=True)
            if faults and failures <= options.shrink and not case.archive.is_dir():
                print(*("    " + line for line in shrunk(case, request, faults, adapter, folder)), sep="\n", flush=True)
    finally:
        adapter.close()
    print(
        f"{adapter.name}:", ", ".join(f"{verdicts[each]} {each}" for each in ("pass", "fail", "limit", "unsupported"))
    )
    needs = set().union(*(case.needs | needs_of(query) for case in cases for query in case.queries))
    if verdicts["unsupported"] and (lacking := needs - adapter.capabilities):
        print("Not claimed:", ", ".join(sorted(lacking)))
    if verdicts["unsupported"] == len(cases):
        print("Nothing ran.")
        return 1
    return 1 if surprises else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only",
        nargs="*",
        metavar="TABLE",
        help="parts of names, rules such as M3, or a shrunk table's .json; by default all",
    )
    parser.add_argument("--adapter", required=True, metavar="COMMAND", help="the command that starts the adapter")
    parser.add_argument("--known-failures", type=Path, metavar="FILE", help="the tables that are expected to fail")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one request; 120 by default")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="how many failures to shrink; 3 by default")
    options = parser.parse_args()

    cases = all_cases()
    known = known_capabilities(cases)
    files = [word for word in options.only if word.endswith(".json") and Path(word).with_suffix("").is_dir()]
    words = [word for word in options.only or [""] if word not in files]
    chosen = {word: [case.name for case in cases if word in case.name or word in case.rules] for word in words}
    if unmatched := [word for word, names in chosen.items() if not names]:
        parser.error(f"no table or rule matches {', '.join(unmatched)}")
    cases = [case for case in cases if any(case.name in names for names in chosen.values())]

    folder = Path(tempfile.mkdtemp(prefix="hudi-corpus-"))
    try:
        status = run(cases + [shrunk_table(Path(file)) for file in files], known, options, folder)
    except (Broken, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except UnicodeDecodeError:
        print(f"error: {options.known_failures} is not in UTF-8", file=sys.stderr)
        status = 2
    if status != 1 or not any(folder.iterdir()):
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
