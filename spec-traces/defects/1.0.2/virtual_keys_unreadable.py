"""Keys are not stored. An update is logged, and queries then throw."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE | {"populate.meta.fields": "false", "index.type": "SIMPLE"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))

shows(answer_of(table.read), right=[("p", "a", 2, "new")], wrong="NullPointerException")
