"""A float column becomes a double. 0.1 stays 0.1 in a base file, and gains digits in a log."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

COLUMNS = "part string, key string, ord long, val {}"

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, 0.1), ("p", "b", 1, 0.1), columns=COLUMNS.format("float"))
table.write(("p", "b", 2, 0.1), columns=COLUMNS.format("float"))
table.write(("q", "c", 1, 0.1), columns=COLUMNS.format("double"))

found = table.select("key", "val", where="part = 'p'")
shows(found, right=[("a", 0.1), ("b", 0.1)], wrong=[("a", 0.1), ("b", 0.10000000149011612)])
