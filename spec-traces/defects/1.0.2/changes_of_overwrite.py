"""A change query over an overwrite repeats one deleted row in place of the others."""

import json

from lab import Table, shows, spark

table = Table({"table.cdc.enabled": "true"})
table.write(("p", "a", 1, "old"), ("p", "b", 1, "old"))
table.write(("p", "c", 1, "new"), operation="insert_overwrite")
query = {
    "query.type": "incremental",
    "query.incremental.format": "cdc",
    "read.begin.instanttime": table.commits()[0][1],
}
reader = spark.read.format("hudi").options(**{f"hoodie.datasource.{key}": value for key, value in query.items()})
changes = reader.load(str(table.path)).collect()
deleted = sorted(json.loads(change.before)["key"] for change in changes if change.op == "d")
shows(deleted, right=["a", "b"], wrong=["a", "a"])
