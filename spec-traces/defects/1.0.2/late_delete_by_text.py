"""The ordering field is text. A late delete removes a newer record that lies in a log."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

COLUMNS = "part string, key string, ord string, _hoodie_is_deleted boolean"

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", "1", False), columns=COLUMNS)
table.write(("p", "a", "3", False), columns=COLUMNS)
table.write(("p", "a", "2", True), columns=COLUMNS)

shows(table.read(), right=[("p", "a", "3")], wrong=[])
