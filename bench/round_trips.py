"""What everyday work costs on an object store, for Drawstring and for delta-rs, at default settings.

MinIO runs on loopback, behind a relay that holds each measured request back. "In a row" is the longest chain of
requests of which no two overlap: that times the latency is what a user waits for.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

USER, SECRET = "drawstring", "dummy-secret-key"
ROWS = 2000
Rows = list[dict[str, int]]


class Cost(NamedTuple):
    requests: float
    in_a_row: float
    seconds: float


class Relay:
    """Passes bytes on unchanged, so that signatures hold. A request lasts from its first byte to its reply's first."""

    def __init__(self, target: int) -> None:
        self.target, self.delay = target, 0.0
        self.spans: list[tuple[float, float]] = []
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = listener.getsockname()[1]
        threading.Thread(target=lambda: asyncio.run(self.serve(listener)), daemon=True).start()

    async def serve(self, listener: socket.socket) -> None:
        await (await asyncio.start_server(self.relay, sock=listener, backlog=1024)).serve_forever()

    async def relay(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection("127.0.0.1", self.target)
        began: list[float] = []

        async def requests() -> None:
            while data := await client.read(1 << 20):
                if not began:
                    began.append(time.perf_counter())
                    await asyncio.sleep(self.delay)
                to_server.write(data)
            to_server.close()

        async def replies() -> None:
            while data := await server.read(1 << 20):
                if began:
                    self.spans.append((began.pop(), time.perf_counter()))
                to_client.write(data)
            to_client.close()

        await asyncio.gather(requests(), replies(), return_exceptions=True)

    def measure(self, work: Callable[[], None], delay: float) -> Cost:
        self.delay, self.spans, start = delay, [], time.perf_counter()
        work()
        self.delay, seconds = 0.0, time.perf_counter() - start
        chain, last_end = 0, 0.0
        for began, ended in self.spans:
            if began >= last_end:
                chain, last_end = chain + 1, ended
        return Cost(len(self.spans), chain, seconds)


@contextmanager
def minio(program: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
    environment = {**os.environ, **quiet, "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data", "lake").mkdir(parents=True)
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", "certs", "data"]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as server:
            try:
                ready = f"http://127.0.0.1:{port}/minio/health/cluster"
                wait = ["curl", "--silent", "--fail", "--noproxy", "*", "--retry", "30", "--retry-all-errors", ready]
                subprocess.run([*wait, "--retry-delay", "1"], check=True)
                yield port
            finally:
                server.terminate()


class Engine(Protocol):
    def load(self, table: str, rows: Rows) -> None: ...
    def upsert(self, table: str, rows: Rows) -> None: ...
    def count(self, table: str, key: int | None) -> int: ...


class Drawstring:
    """A new process for each call."""

    def __init__(self, program: str, table_type: str) -> None:
        self.program, self.table_type = program, table_type

    def run(self, command: str, table: str, *flags: str, text: str = "") -> str:
        line = [self.program, command, f"s3://lake/{self.table_type}/{table}", *flags]
        return subprocess.run(line, input=text, text=True, check=True, stdout=subprocess.PIPE).stdout

    def load(self, table: str, rows: Rows) -> None:
        layout = ["--key", "id", "--partition-by", "part", "--type", self.table_type]
        self.run("write", table, "-", *layout, text="".join(json.dumps(row) + "\n" for row in rows))

    def upsert(self, table: str, rows: Rows) -> None:
        self.load(table, rows)

    def count(self, table: str, key: int | None) -> int:
        condition = [] if key is None else ["--where", f"id = {key}"]
        return self.run("read", table, "--format", "jsonl", *condition).count("\n")


class Delta:
    """A new handle for each call."""

    def load(self, table: str, rows: Rows) -> None:
        write_deltalake(f"s3://lake/delta/{table}", pa.Table.from_pylist(rows), partition_by=["part"])

    def upsert(self, table: str, rows: Rows) -> None:
        same_row = "old.id = new.id AND old.part = new.part"
        merge = DeltaTable(f"s3://lake/delta/{table}").merge(pa.Table.from_pylist(rows), same_row, "new", "old")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def count(self, table: str, key: int | None) -> int:
        filters = None if key is None else [("id", "=", key)]
        return int(DeltaTable(f"s3://lake/delta/{table}").to_pyarrow_table(filters=filters).num_rows)


def rows_of(keys: range, partitions: int, value: int) -> Rows:
    return [{"id": key % ROWS, "part": key % partitions, "value": value} for key in keys]


def costs(engine: Engine, measure: Callable[[Callable[[], None]], Cost], commits: int) -> dict[str, Cost]:
    numbers = iter(range(1, commits + 10))

    def upsert() -> None:
        number = next(numbers)
        engine.upsert("narrow", rows_of(range(number * 37, number * 37 + 100), 4, number))

    def expect(table: str, key: int | None, right: int) -> None:
        if (found := engine.count(table, key)) != right:
            raise SystemExit(f"{table} gave {found} rows, not {right}")

    engine.load("narrow", rows_of(range(ROWS), 4, 0))
    for _ in range(1, commits):
        upsert()
    one_key = measure(lambda: expect("narrow", 7, 1))
    upserts = [measure(upsert) for _ in range(10)]
    expect("narrow", None, ROWS)
    return {
        "Read one key": one_key,
        "Upsert 100 rows, mean of 10": Cost(*map(statistics.mean, zip(*upserts, strict=True))),
        "Load 200 partitions": measure(lambda: engine.load("wide", rows_of(range(ROWS), 200, 0))),
        "Scan 200 partitions": measure(lambda: expect("wide", None, ROWS)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawstring", required=True, help="the program to measure")
    parser.add_argument("--minio", required=True, help="the server's program")
    parser.add_argument("--commits", type=int, default=60, help="how many the table has before it is measured")
    parser.add_argument("--latency-ms", type=float, default=20)
    options = parser.parse_args()
    engines: dict[str, Engine] = {
        "Copy-on-write": Drawstring(options.drawstring, "cow"),
        "Merge-on-read": Drawstring(options.drawstring, "mor"),
        "delta-rs": Delta(),
    }
    with minio(options.minio) as port:
        relay = Relay(port)
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{relay.port}",
            AWS_ACCESS_KEY_ID=USER,
            AWS_SECRET_ACCESS_KEY=SECRET,
            AWS_REGION="us-east-1",
            AWS_ALLOW_HTTP="true",
            AWS_EC2_METADATA_DISABLED="true",
            NO_PROXY="127.0.0.1",
        )
        results = [
            costs(engine, lambda work: relay.measure(work, options.latency_ms / 1000), options.commits)
            for engine in engines.values()
        ]
    print(f"| Requests / in a row / seconds | {' | '.join(engines)} |\n|{'---|' * (len(engines) + 1)}")
    for step in results[0]:
        cells = ("{:.0f} / {:.0f} / {:.2f}".format(*result[step]) for result in results)
        print(f"| {step} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
