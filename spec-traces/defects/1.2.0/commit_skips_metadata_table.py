"""One listing fails while an overwrite commits. It succeeds without the metadata table, and the partition is empty."""

from lab import Table, failing, shows

LISTING = r"list .*/metadata/\.hoodie/timeline"

table = Table()
table.write(("p", "a", 1, "old"))
with failing(r"create .*/t/p/.*\.parquet", LISTING, LISTING):
    table.write(("p", "b", 1, "new"), operation="insert_overwrite")
table.write(("q", "c", 1, "later"))

shows(table.read(where="part = 'p'"), right=[("p", "b", 1, "new")], wrong=[])
