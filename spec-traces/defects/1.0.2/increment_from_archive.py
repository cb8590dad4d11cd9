"""An incremental query whose range has an archived commit leaves out every group that has no base file."""

from lab import NO_METADATA_TABLE, NON_BLOCKING, SHORT_TIMELINE, Table, shows

table = Table(NON_BLOCKING | NO_METADATA_TABLE | SHORT_TIMELINE | {"compact.inline.trigger.strategy": "TIME_ELAPSED"})
table.write(("p", "a", 0, ""))
since = table.commits()[0][0]
for ordering in range(1, 4):
    table.write(("p", "a", ordering, ""))

shows(table.read_since(since), right=[("p", "a", 3, "")], wrong=[])
