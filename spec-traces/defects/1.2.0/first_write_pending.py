"""The table's first write has failed, and a later one has completed. The failed write's rows are returned."""

from contextlib import suppress

from lab import NO_METADATA_TABLE, Table, failing, shows
from py4j.protocol import Py4JJavaError

table = Table(NO_METADATA_TABLE | {"clean.automatic": "false"})
with failing(r"create .*/timeline/\d+_\d+\.commit"), suppress(Py4JJavaError):
    table.write(("p", "a", 1, "failed"))
table.write(("q", "b", 1, "committed"))

assert len(table.commits()) == 1
shows(table.read(), right=[("q", "b", 1, "committed")], wrong=[("p", "a", 1, "failed"), ("q", "b", 1, "committed")])
