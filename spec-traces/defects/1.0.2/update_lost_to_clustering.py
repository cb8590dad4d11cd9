"""An update commits while a clustering of its file is inflight, and is gone when that completes."""

from lab import Held, Table, shows

table = Table()
table.write(("p", "a", 1, "old"))
table.write(("p", "b", 1, "old"), operation="bulk_insert")
update = Held(lambda: table.write(("p", "a", 2, "new")), r"create .*/t/p/.*\.parquet")
clustering = Held(table.cluster, r"create .*/t/p/.*\.parquet")
update.finish()
clustering.finish()

shows(table.read(where="key = 'a'"), right=[("p", "a", 2, "new")], wrong=[("p", "a", 1, "old")])
