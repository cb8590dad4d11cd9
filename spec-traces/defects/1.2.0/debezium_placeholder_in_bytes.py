"""In version 9, Debezium's placeholder for an unchanged binary value replaces that value, and compaction keeps it."""

from base64 import b64encode

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

EVENTS = "part string, key string, ord long, val binary, _event_lsn long, _change_operation_type string"
UNCHANGED = b"__debezium_unavailable_value"

debezium = {
    "datasource.write.payload.class": "org.apache.hudi.common.model.debezium.PostgresDebeziumAvroPayload",
    "datasource.write.precombine.field": "_event_lsn",
}
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | debezium)
table.write(("p", "a", 1, b64encode(b"picture").decode(), 1, "c"), columns=EVENTS)
table.write(("p", "a", 2, b64encode(UNCHANGED).decode(), 2, "u"), columns=EVENTS)
table.compact()

shows(table.read(), right=[("p", "a", 2, b"picture", 2, "u")], wrong=[("p", "a", 2, UNCHANGED, 2, "u")])
