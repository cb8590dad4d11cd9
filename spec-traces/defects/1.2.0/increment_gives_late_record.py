"""An incremental query returns a late record, which lost to an older row and so never was a row of the table."""

from lab import MERGE_ON_READ, Table, shows

table = Table(MERGE_ON_READ)
table.write(("p", "a", 2, "stays"))
table.write(("p", "a", 1, "late"))

assert table.read() == [("p", "a", 2, "stays")]
shows(table.read_since(table.commits()[0][1]), right=[], wrong=[("p", "a", 1, "late")])
