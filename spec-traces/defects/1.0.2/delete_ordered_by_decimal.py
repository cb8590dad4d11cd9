"""A delete block has a decimal as its ordering value, and queries throw."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

COLUMNS = "part string, key string, ord decimal(9,2), _hoodie_is_deleted boolean"

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, False), columns=COLUMNS)
table.write(("p", "a", 2, True), columns=COLUMNS)

shows(answer_of(table.read), right=[], wrong="ClassCastException")
