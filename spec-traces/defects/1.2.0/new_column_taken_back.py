"""A write adds a column, and commits after a write that began later. The column is gone, and compaction erases it."""

from lab import COLUMNS, MERGE_ON_READ, Held, Table, shows

WIDER = f"{COLUMNS}, note string"

table = Table(MERGE_ON_READ)
table.write(("p", "a", 1, "old"))
slow = Held(lambda: table.write(("p", "a", 2, "slow", "kept?"), columns=WIDER), r"create .*/t/p/.*\.log")
table.write(("q", "b", 1, "fast"))
slow.finish()
table.compact()
table.write(("q", "b", 2, "later", "brings the column back"), columns=WIDER)

shows(table.read(where="part = 'p'"), right=[("p", "a", 2, "slow", "kept?")], wrong=[("p", "a", 2, "slow", None)])
