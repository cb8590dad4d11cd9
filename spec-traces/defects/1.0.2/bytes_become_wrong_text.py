"""A binary column becomes text. A logged value is read as the description of a Java buffer."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, avro_schema, shows

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
for ordering in 1, 2:
    table.write(("p", "a", ordering, "eA=="), columns="part string, key string, ord long, val binary")
table.options["write.schema"] = avro_schema({"name": "val", "type": ["null", "string"], "default": None})
table.write(("q", "b", 1, "text"))

found = table.select("val", where="part = 'p'")
shows(found, right=[("x",)], wrong=[("java.nio.HeapByteBuffer[pos=0 lim=1 cap=1]",)])
