"""One read of a new file's footer fails. The write succeeds, and filters then skip the partition."""

from lab import Table, failing, shows

table = Table()
table.write(("p", "a", 1, "old"))
with failing(r"create .*/t/p/.*\.parquet", r"open .*/t/p/.*\.parquet"):
    table.write(("p", "b", 9, "new"), operation="bulk_insert")

assert ("p", "b", 9, "new") in table.read()
shows(table.read(where="ord = 9"), right=[("p", "b", 9, "new")], wrong=[])
