"""A base file has a key twice. A delete that has no row positions removes only the first copy."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, ONE_BUCKET, Table, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE | ONE_BUCKET)
table.write(("p", "a", 1, "row"), ("p", "a", 1, "row"), operation="bulk_insert")
table.write(("p", "a", 2, "row"), operation="delete")
table.compact()

shows(table.read(), right=[], wrong=[("p", "a", 1, "row")])
