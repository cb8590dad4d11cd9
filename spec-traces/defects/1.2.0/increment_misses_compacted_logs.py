"""An incremental range ends before a log compaction, and both are archived. The range's rows are left out."""

from lab import NO_METADATA_TABLE, NON_BLOCKING, SHORT_TIMELINE, Table, shows

table = Table(NON_BLOCKING | NO_METADATA_TABLE | SHORT_TIMELINE)
table.write(("p", "a", 1, "before"))
table.write(("p", "b", 1, "within"))
(_, since), (_, until) = table.commits()
table.compact_logs()
assert table.read_since(since, until) == [("p", "b", 1, "within")]
table.options |= {"compact.inline.trigger.strategy": "TIME_ELAPSED"}
for ordering in range(3):
    table.write(("elsewhere", "c", ordering, ""))

shows(table.read_since(since, until), right=[("p", "b", 1, "within")], wrong=[])
