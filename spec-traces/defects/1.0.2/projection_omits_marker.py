"""In version 6 a payload class merges the logs. A query that does not select the class's own column throws."""

from lab import COLUMNS, MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

dms = {"datasource.write.payload.class": "org.apache.hudi.common.model.AWSDmsAvroPayload"}
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | dms | {"write.table.version": "6"})
table.write(("p", "a", 1, "old", "I"), columns=f"{COLUMNS}, Op string")
table.write(("p", "a", 2, "new", "U"), columns=f"{COLUMNS}, Op string")

assert table.read() == [("p", "a", 2, "new", "U")]
shows(answer_of(lambda: table.select("val")), right=[("new",)], wrong="AvroRuntimeException")
