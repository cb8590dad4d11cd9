"""A write begins before the start of a change query, and completes after it. Its changes are left out."""

from lab import NO_METADATA_TABLE, Table, shows

table = Table(NO_METADATA_TABLE | {"table.cdc.enabled": "true"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))
during_second_write = str(int(table.commits()[1][0]) + 1)

assert table.read_since(during_second_write) == [("p", "a", 2, "new")]
shows(table.changes_since(during_second_write), right=[("u",)], wrong=[])
