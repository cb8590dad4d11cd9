"""Log compaction merges the logs on both sides of a pending write. On a tie, a record from before it then wins."""

from lab import NON_BLOCKING, Held, Table, shows

table = Table(NON_BLOCKING)
table.write(("p", "a", 1, "old"))
slow = Held(lambda: table.write(("p", "a", 1, "new")), r"create .*/t/p/.*\.log")
table.write(("p", "b", 1, "other"))
table.compact_logs()
slow.finish()

shows(table.read(where="key = 'a'"), right=[("p", "a", 1, "new")], wrong=[("p", "a", 1, "old")])
