"""A write is pending while the logs before it are compacted. On a tie, a record from those logs then wins."""

from lab import NO_METADATA_TABLE, NON_BLOCKING, Held, Table, shows

table = Table(NON_BLOCKING | NO_METADATA_TABLE)
table.write(("p", "a", 1, "old"))
table.write(("p", "b", 1, "other"))
slow = Held(lambda: table.write(("p", "a", 1, "new")), r"create .*/t/p/.*\.log")
table.compact_logs()
slow.finish()

shows(table.read(where="key = 'a'"), right=[("p", "a", 1, "new")], wrong=[("p", "a", 1, "old")])
