"""The Avro schema has a decimal on bytes, which Spark would put on a fixed. An update is logged, and queries throw."""

from decimal import Decimal

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, avro_schema, shows

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}

schema = avro_schema({"name": "val", "type": ["null", DECIMAL], "default": None})
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | {"write.schema": schema})
for number in 1, 2:
    table.write(("p", "a", number, number), columns="part string, key string, ord long, val decimal(9,2)")

shows(answer_of(table.read), right=[("p", "a", 2, Decimal("2.00"))], wrong="AvroTypeException")
