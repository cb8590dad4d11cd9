"""A key is deleted and written again, into the same group. The record index lacks it, and a query by it finds nothing."""

from lab import MERGE_ON_READ, Table, shows

table = Table(
    MERGE_ON_READ | {"metadata.record.index.enable": "true", "metadata.record.index.min.filegroup.count": "1"}
)
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 1, "old"), operation="delete")
table.write(("p", "a", 2, "back"))

assert table.read() == [("p", "a", 2, "back")]
shows(table.read(where="key = 'a'"), right=[("p", "a", 2, "back")], wrong=[])
