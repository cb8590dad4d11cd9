"""The ordering field is binary. An update is logged, and queries then throw."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

COLUMNS = "part string, key string, ord binary, val string"

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", "YQ==", "old"), columns=COLUMNS)
table.write(("p", "a", "Yg==", "new"), columns=COLUMNS)

shows(answer_of(table.read), right=[("p", "a", b"b", "new")], wrong="ClassCastException")
