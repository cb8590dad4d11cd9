"""Paths are not escaped, as by default. A query still unescapes a partition value, and cuts it at an equals sign."""

from lab import Table, shows

table = Table()
table.write(("50%25", "a", 1, "row"), ("k=v", "b", 1, "row"))

shows(table.select("part"), right=[("50%25",), ("k=v",)], wrong=[("50%",), ("v",)])
