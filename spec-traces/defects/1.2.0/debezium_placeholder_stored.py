"""In version 8, Debezium's placeholder for an unchanged value replaces that value, and compaction makes it final."""

from lab import COLUMNS, MERGE_ON_READ, Table, shows

EVENTS = f"{COLUMNS}, _event_lsn long, _change_operation_type string"
UNCHANGED = "__debezium_unavailable_value"

debezium = {
    "datasource.write.payload.class": "org.apache.hudi.common.model.debezium.PostgresDebeziumAvroPayload",
    "datasource.write.precombine.field": "_event_lsn",
}
table = Table(MERGE_ON_READ | debezium | {"write.table.version": "8"})
table.write(("p", "a", 1, "long text", 1, "c"), columns=EVENTS)
table.write(("p", "a", 2, UNCHANGED, 2, "u"), columns=EVENTS)
table.compact()

shows(table.read(), right=[("p", "a", 2, "long text", 2, "u")], wrong=[("p", "a", 2, UNCHANGED, 2, "u")])
