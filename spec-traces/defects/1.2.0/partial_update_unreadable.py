"""A table has the column `_hoodie_is_deleted`. After a MERGE INTO that assigns only other columns, queries throw."""

from lab import COLUMNS, MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, "old", False), columns=f"{COLUMNS}, _hoodie_is_deleted boolean")
table.sql(
    "merge into t using (select 'p' part, 'a' key, 2L ord, 'new' val) s on t.key = s.key"
    " when matched then update set val = s.val, ord = s.ord"
)

shows(answer_of(table.read), right=[("p", "a", 2, "new")], wrong="IllegalArgumentException")
