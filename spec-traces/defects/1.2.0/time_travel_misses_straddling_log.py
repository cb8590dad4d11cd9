"""A write completes after a later compaction. Time travel to that very write leaves it out."""

from lab import MERGE_ON_READ, Held, Table, shows

table = Table(MERGE_ON_READ)
table.write(("p", "a", 1, "first"))
table.write(("p", "a", 2, "second"))
slow = Held(lambda: table.write(("p", "a", 3, "third")), r"create .*/t/p/.*\.log")
table.compact()
slow.finish()

shows(table.read_as_of(table.commits()[2][0]), right=[("p", "a", 3, "third")], wrong=[("p", "a", 2, "second")])
