"""Time travel to what a pending clean has deleted returns the rows that are left."""

from lab import NO_METADATA_TABLE, Held, Table, shows

table = Table(NO_METADATA_TABLE | {"clean.automatic": "false", "clean.commits.retained": "1"})
table.write(("p", "a", 1, "first"), ("q", "b", 1, "first"))
table.write(("p", "a", 2, "second"))
table.write(("p", "a", 3, "third"))
clean = Held(table.clean, r"create .*/timeline/\d+_\d+\.clean")
found = table.read_as_of(table.commits()[0][0])
clean.finish()

shows(found, right="an error", wrong=[("q", "b", 1, "first")])
