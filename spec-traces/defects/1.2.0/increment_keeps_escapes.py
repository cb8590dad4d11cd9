"""An incremental query returns a partition value as it is escaped in the path."""

from lab import Table, shows

table = Table({"datasource.write.partitionpath.urlencode": "true"})
table.write(("09:30", "a", 1, ""))

assert table.read() == [("09:30", "a", 1, "")]
shows(table.read_since("0"), right=[("09:30", "a", 1, "")], wrong=[("09%3A30", "a", 1, "")])
