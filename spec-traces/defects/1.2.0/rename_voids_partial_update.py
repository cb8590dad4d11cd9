"""A column is renamed over a logged partial update. The columns that it left alone become null, and compaction keeps that."""

from lab import BY_HISTORY, COLUMNS, MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, "old", "kept?"), columns=f"{COLUMNS}, note string")
table.sql(
    "merge into t using (select 'p' part, 'a' key, 2L ord, 'new' val) s on t.key = s.key"
    " when matched then update set val = s.val, ord = s.ord"
)
right = [("p", "a", 2, "new", "kept?")]
assert table.read() == right
table.rename("val", "label")
table.options["schema.on.read.enable"] = "true"
table.compact()

shows(table.read({BY_HISTORY: "true"}), right, wrong=[("p", None, 2, "new", None)])
