"""A column of text becomes a decimal that Avro stores as bytes. A logged text is taken for the number's bytes."""

from decimal import Decimal

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, avro_schema, shows

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, "1.0"))
table.write(("p", "a", 2, "1.5"))
table.options["write.schema"] = avro_schema({"name": "val", "type": ["null", DECIMAL], "default": None})
table.write(("q", "b", 1, 2), columns="part string, key string, ord long, val decimal(9,2)")

found = table.read(where="part = 'p'")
shows(found, right=[("p", "a", 2, Decimal("1.50"))], wrong=[("p", "a", 2, Decimal("32230.93"))])
