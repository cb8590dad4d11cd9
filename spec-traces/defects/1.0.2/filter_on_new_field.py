"""A record gains a field. A query throws if it needs only that field of the record, and an older file has logs."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

COLUMNS = "part string, key string, ord long, val struct<{}>"

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, {"x": 1}), columns=COLUMNS.format("x:int"))
table.write(("p", "a", 2, {"x": 2}), columns=COLUMNS.format("x:int,y:int"))

found = answer_of(lambda: table.select("key", where="val.y is null"))
shows(found, right=[("a",)], wrong="IndexOutOfBoundsException")
