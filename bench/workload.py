"""`workload.py FOLDER ROWS` makes the benchmark's input: one load, five large upserts and fifty small ones."""

import sys
from pathlib import Path

import duckdb

UPSERTS = 5
SMALL_COMMITS = 50
SMALL_ROWS = 100

# Key and partition follow from a record's number alone; its other values also from the version.
RECORDS = """
    select md5(n::varchar)[:21] as id,
           'p' || n % 8 as part,
           $version::bigint as ts,
           (hash(n, ts, 'customer') % 1000000)::bigint as customer,
           (hash(n, ts, 'quantity') % 19 + 1)::integer as quantity,
           hash(n, ts, 'price') % 100000 / 100 as price,
           hash(n, ts, 'weight') / 2 ** 64 as weight,
           'town ' || (hash(n, ts, 'city') % 200 + 100) as city,
           ['open', 'billed', 'picked', 'on its way', 'refunded'][(hash(n, ts, 'state') % 5 + 1)::bigint] as state,
           'reference ' || md5(concat(n, '/', ts))[:13] as note
    from (
        (select range as n from range($stored) order by hash(range, $version) limit $updates)
        union all
        from range($first_new, $first_new + $inserts)
    )
"""


def write(folder: Path, rows: int) -> None:
    def batch(name: str, version: int, updates: int, first_new: int = 0, inserts: int = 0) -> None:
        values = {"version": version, "stored": rows, "updates": updates, "first_new": first_new, "inserts": inserts}
        duckdb.sql(RECORDS, params=values).write_parquet(str(folder / f"{name}.parquet"))

    folder.mkdir(parents=True)
    batch("load", 0, updates=0, inserts=rows)
    new = rows // 100
    for index in range(UPSERTS):
        batch(f"upsert-{index + 1}", index + 1, updates=9 * new, first_new=rows + index * new, inserts=new)
    for index in range(SMALL_COMMITS):
        batch(f"small-{index:02}", UPSERTS + 1 + index, updates=SMALL_ROWS)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
