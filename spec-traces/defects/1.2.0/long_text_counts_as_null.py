"""A text is too long for Parquet's statistics. Hudi records the column as all null, and filters then skip the file."""

from lab import Table, shows

table = Table()
table.write(("p", "a", 1, "x" * 9000), ("p", "b", 1, "short"))

shows(table.read(where="val = 'short'"), right=[("p", "b", 1, "short")], wrong=[])
