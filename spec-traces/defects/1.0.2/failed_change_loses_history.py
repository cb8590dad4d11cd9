"""A change of the schema deletes the history before it commits, and fails. A column renamed earlier is then null."""

from contextlib import suppress

from lab import BY_HISTORY, NO_METADATA_TABLE, Table, failing, shows

table = Table(NO_METADATA_TABLE | {"schema.on.read.enable": "true"})
table.write(("p", "a", 1, "row"))
table.rename("val", "label")
right = [("p", "a", 1, "row")]
assert table.read({BY_HISTORY: "true"}) == right
with failing(r"create .*/\.schema/.*requested.*"), suppress(Exception):
    table.rename("label", "title")

shows(table.read({BY_HISTORY: "true"}), right, wrong=[("p", "a", 1, None)])
