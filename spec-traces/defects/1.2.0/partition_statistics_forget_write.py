"""Two writers add a file each to one partition, and commit in the other order. Filters then skip the partition."""

from lab import Held, Table, shows

table = Table()
table.write(("p", "a", 1, "old"))
slow = Held(lambda: table.write(("p", "b", 9, "slow"), operation="bulk_insert"), r"create .*/t/p/.*\.parquet")
table.write(("p", "c", 2, "fast"), operation="bulk_insert")
slow.finish()

assert ("p", "b", 9, "slow") in table.read()
shows(table.read(where="ord = 9"), right=[("p", "b", 9, "slow")], wrong=[])
