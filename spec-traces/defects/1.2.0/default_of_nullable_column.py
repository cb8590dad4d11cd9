"""A column may be null, and its Avro default is a value. Writes succeed, and queries throw."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, avro_schema, shows

schema = avro_schema({"name": "val", "type": ["string", "null"], "default": "none"})
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | {"write.schema": schema})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))

shows(answer_of(table.read), right=[("p", "a", 2, "new")], wrong="AvroTypeException")
