"""Two writers rewrite one file. The first to commit is archived before the second looks for conflicts."""

from lab import NO_METADATA_TABLE, SHORT_TIMELINE, Held, Table, shows

table = Table(NO_METADATA_TABLE | SHORT_TIMELINE)
table.write(("p", "a", 1, "old"), ("p", "b", 1, "old"))
first = Held(lambda: table.write(("p", "a", 2, "first")), r"create .*/t/p/.*\.parquet")
for ordering in range(3):
    table.write(("elsewhere", "c", ordering, ""))
second = Held(lambda: table.write(("p", "b", 2, "second")), r"create .*/t/p/.*\.parquet")
first.finish()
second.finish()

shows(
    table.read(where="part = 'p'"),
    right=[("p", "a", 2, "first"), ("p", "b", 1, "old")],
    wrong=[("p", "a", 1, "old"), ("p", "b", 2, "second")],
)
