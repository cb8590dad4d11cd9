"""A row has null for its ordering value. An update of it is logged, and queries then throw."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", None, "old"))
table.write(("p", "a", 5, "new"))

shows(answer_of(table.read), right=[("p", "a", 5, "new")], wrong="ClassCastException")
