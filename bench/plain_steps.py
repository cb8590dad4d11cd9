"""One step of the benchmark without Hudi. Prints its seconds, which leave out Python's start.

plain_steps.py load TABLE FILE      delta-rs, at its defaults
plain_steps.py upsert TABLE FILE    its merge, by the rule of an ordering field
plain_steps.py scan TABLE FILE      its rows, as an Arrow stream
plain_steps.py rewrite FROM TO      pyarrow reads a Parquet file and writes it again
"""

import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake


def load(table: str, file: str) -> None:
    write_deltalake(table, pq.read_table(file), partition_by=["part"])


def upsert(table: str, file: str) -> None:
    same_key = "stored.id = new.id and stored.part = new.part"
    merge = DeltaTable(table).merge(pq.read_table(file), same_key, source_alias="new", target_alias="stored")
    merge.when_matched_update_all("new.ts >= stored.ts").when_not_matched_insert_all().execute()


def scan(table: str, file: str) -> None:
    rows = DeltaTable(table).to_pyarrow_table()
    with pa.ipc.new_stream(file, rows.schema) as stream:
        stream.write_table(rows)


def rewrite(source: str, target: str) -> None:
    pq.write_table(pq.read_table(source), target)


if __name__ == "__main__":
    step = {"load": load, "upsert": upsert, "scan": scan, "rewrite": rewrite}[sys.argv[1]]
    started = time.perf_counter()
    step(*sys.argv[2:])
    print(time.perf_counter() - started)
