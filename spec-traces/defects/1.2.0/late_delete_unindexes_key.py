"""A late delete loses to its row, but takes the key out of the record index. A query by that key finds nothing."""

from lab import COLUMNS, MERGE_ON_READ, Table, shows

MARKED = f"{COLUMNS}, _hoodie_is_deleted boolean"

table = Table(
    MERGE_ON_READ | {"metadata.record.index.enable": "true", "metadata.record.index.min.filegroup.count": "1"}
)
table.write(("p", "a", 2, "stays", False), columns=MARKED)
table.write(("p", "a", 1, None, True), columns=MARKED)

assert table.read() == [("p", "a", 2, "stays")]
shows(table.read(where="key = 'a'"), right=[("p", "a", 2, "stays")], wrong=[])
