"""Two writers cluster inline. The second rolls back the first's running plan and repeats it, and both complete."""

from lab import Held, Table, shows

BASE_FILE = r"create .*/t/p/.*\.parquet"

table = Table({"clustering.inline": "true", "clustering.inline.max.commits": "2"})
table.write(("p", "a", 1, ""), operation="bulk_insert")
first = Held(
    lambda: table.write(("p", "b", 1, ""), operation="bulk_insert"), r"create .*clustering\.inflight", BASE_FILE
)
table.write(("elsewhere", "c", 1, ""))
first.finish()

a, b = ("p", "a", 1, ""), ("p", "b", 1, "")
shows(table.read(where="part = 'p'"), right=[a, b], wrong=[a, a, b, b])
