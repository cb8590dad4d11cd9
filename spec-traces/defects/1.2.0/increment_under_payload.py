"""In version 8 a payload class merges the logs. An incremental query throws."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

partial = {"datasource.write.payload.class": "org.apache.hudi.common.model.PartialUpdateAvroPayload"}
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | partial | {"write.table.version": "8"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))

found = answer_of(lambda: table.read_since(table.commits()[0][1]))
shows(found, right=[("p", "a", 2, "new")], wrong="ArrayIndexOutOfBoundsException")
