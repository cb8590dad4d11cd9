"""A second process rolls back a running compaction and repeats it. Both complete, under one instant."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Held, Table, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))
plan = table.plan_compaction()
first = Held(lambda: table.compact(plan), r"create .*/t/p/.*\.parquet")
table.compact(plan)
first.finish()

shows(sum(requested == plan for requested, _ in table.commits()), right=1, wrong=2)
