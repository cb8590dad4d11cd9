"""The first write to a bucket has failed. The rows that are then committed to it are left out."""

from contextlib import suppress

from lab import NO_METADATA_TABLE, NON_BLOCKING, Table, failing, shows
from py4j.protocol import Py4JJavaError

table = Table(NON_BLOCKING | NO_METADATA_TABLE | {"clean.automatic": "false"})
table.write(("elsewhere", "a", 1, ""))
with failing(r"create .*/timeline/\d+_\d+\.deltacommit"), suppress(Py4JJavaError):
    table.write(("p", "b", 1, "failed"))
table.write(("p", "c", 1, "committed"))

shows(table.read(where="part = 'p'"), right=[("p", "c", 1, "committed")], wrong=[])
