"""Two columns swap their names. A logged record is still read by the old ones."""

from lab import BY_HISTORY, COLUMNS, MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE | {"schema.on.read.enable": "true"})
for ordering in 1, 2:
    table.write(("p", "a", ordering, "first", "second"), columns=f"{COLUMNS}, more string")
for old, new in ("val", "spare"), ("more", "val"), ("spare", "more"):
    table.rename(old, new)

found = table.read({BY_HISTORY: "true"})
shows(found, right=[("p", "a", 2, "first", "second")], wrong=[("p", "a", 2, "second", "first")])
