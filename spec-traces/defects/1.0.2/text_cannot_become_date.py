"""A column of text becomes a date. Queries throw on a value that lies in a log."""

from datetime import date

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, avro_schema, shows

DATE = {"type": "int", "logicalType": "date"}

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
for ordering in 1, 2:
    table.write(("p", "a", ordering, "2024-03-05"))
table.options["write.schema"] = avro_schema({"name": "val", "type": ["null", DATE], "default": None})
table.write(("q", "b", 1, "2024-03-06"), columns="part string, key string, ord long, val date")

found = answer_of(lambda: table.select("val", where="part = 'p'"))
shows(found, right=[(date(2024, 3, 5),)], wrong="AvroTypeException")
