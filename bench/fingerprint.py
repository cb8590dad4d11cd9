"""Prints the number of rows and the sum of their hashes.

fingerprint.py rows PATH        of an Arrow stream, or of a folder of Parquet files
fingerprint.py upserts FILE...  of the newest version of each key in Parquet files
"""

import sys
from pathlib import Path

import duckdb
import pyarrow as pa

ROW_HASH = "hash(id, part, ts, customer, quantity, price, weight, city, state, note)"


def main() -> None:
    mode, *paths = sys.argv[1:]
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    if mode == "upserts":
        rows = database.read_parquet(paths).aggregate(f"arg_max({ROW_HASH}, ts) AS row_hash", "id")
    elif Path(paths[0]).is_dir():
        rows = database.read_parquet(f"{paths[0]}/*.parquet").project(f"{ROW_HASH} AS row_hash")
    else:
        rows = database.from_arrow(pa.ipc.open_stream(paths[0])).project(f"{ROW_HASH} AS row_hash")
    print(*rows.aggregate("count(*), sum(row_hash)").fetchall()[0])


if __name__ == "__main__":
    main()
