"""A group has only logs, as under non-blocking control. A change query throws."""

from lab import NO_METADATA_TABLE, NON_BLOCKING, Table, answer_of, shows

table = Table(NON_BLOCKING | NO_METADATA_TABLE | {"table.cdc.enabled": "true"})
table.write(("p", "a", 1, "row"))

shows(answer_of(lambda: table.changes_since("0")), right=[("i",)], wrong="NoSuchElementException")
