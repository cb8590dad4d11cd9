"""Archival passes a savepoint. The archived commits after it count as failed, and the next write builds on old rows."""

from lab import NO_METADATA_TABLE, SHORT_TIMELINE, Table, shows

table = Table(NO_METADATA_TABLE | SHORT_TIMELINE | {"archive.beyond.savepoint": "true"})
table.write(("p", "a", 1, "saved"))
with table.client() as client:
    client.savepoint("user", "comment")
table.write(("p", "a", 2, "new"))
for ordering in range(4):
    table.write(("q", "b", ordering, "elsewhere"))
table.write(("p", "c", 1, "later"))

# The last write has copied the old row into its own file.
assert table.commits()[-1][0] in table.select("_hoodie_file_name", where="key = 'a'")[0][0]
shows(table.read(where="key = 'a'"), right=[("p", "a", 2, "new")], wrong=[("p", "a", 1, "saved")])
