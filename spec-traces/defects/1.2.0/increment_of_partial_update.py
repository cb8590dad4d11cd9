"""MERGE INTO logs only the columns that it sets. An incremental query returns those under other columns."""

from lab import MERGE_ON_READ, Table, shows

table = Table(MERGE_ON_READ)
table.write(("p", "a", 1, "old"))
source = "(select 'p' part, 'a' key, 2L ord, 'new' val) s"
table.sql(f"merge into t using {source} on t.key = s.key when matched then update set t.ord = s.ord, t.val = s.val")

assert table.read() == [("p", "a", 2, "new")]
shows([val for *_, val in table.read_since(table.commits()[0][1])], right=["new"], wrong=["p"])
