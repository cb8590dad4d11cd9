"""Under a global index that moves no rows, an update that names another partition gives its key a second row."""

from lab import MERGE_ON_READ, Table, shows

table = Table(MERGE_ON_READ | {"index.type": "GLOBAL_SIMPLE", "simple.index.update.partition.path": "false"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "old"))
table.write(("q", "a", 3, "new"))

shows(table.read(), right=[("p", "a", 3, "new")], wrong=[("p", "a", 2, "old"), ("p", "a", 3, "new")])
