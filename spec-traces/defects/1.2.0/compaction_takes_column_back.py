"""A write adds a column while a compaction runs. The compaction's older schema wins, and the next one erases the column."""

from lab import COLUMNS, MERGE_ON_READ, Held, Table, shows

WIDER = f"{COLUMNS}, note string"

table = Table(MERGE_ON_READ)
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "old"))
write = Held(lambda: table.write(("p", "a", 3, "new", "kept?"), columns=WIDER), r"create .*/t/p/.*\.log")
table.compact()
write.finish()
table.compact()
table.write(("q", "b", 1, "later", "brings the column back"), columns=WIDER)

shows(table.read(where="part = 'p'"), right=[("p", "a", 3, "new", "kept?")], wrong=[("p", "a", 3, "new", None)])
