"""The writer as an adapter: one JSON request a line in, and one reply a line out."""

import json
import sys
from pathlib import Path
from typing import Any

from hudi_writer import Conflict, Table, Write, from_json

OPERATIONS = ["upsert", "insert", "bulk_insert", "delete", "insert_overwrite", "insert_overwrite_table"]
CAPABILITIES = [*OPERATIONS, "delete_partition", "transactions", "compaction", "metadata_table", "any_schema"]
# The table of a trace of version 1.
PLAIN = {"table.version": "8", "table.recordkey.fields": "key", "table.partition.fields": "part"}
PLAIN["table.ordering.fields"] = "ord"
BUCKETS = "hoodie.bucket.index.num.buckets"


class Adapter:
    table: Table
    schema: str
    writes: dict[str, Write]

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        match request["do"]:
            case "hello":
                return {"name": "Example writer", "capabilities": ["copy_on_write", "merge_on_read", *CAPABILITIES]}
            case "create" if any("metadata" in option for option in request.get("options", {})):
                return {"unsupported": "indexes"}
            case "create":
                self.create(request)
            case "choose_time":
                pass
            case "begin":
                self.writes[request["txn"]] = Write(self.table, request["operation"])
            case "write":
                self.write(request)
            case "commit":
                self.writes.pop(request["txn"]).commit()
            case "compact":
                Write.compact(self.table, json.loads(self.schema))
            case other:
                return {"unsupported": other}
        return {}

    def create(self, request: dict[str, Any]) -> None:
        setup, given = request["table"], request.get("properties", {})
        properties = {key.removeprefix("hoodie."): value for key, value in given.items()} or dict(PLAIN)
        properties["table.type"] = setup["type"].upper()
        properties["record.merge.mode"] = setup["merge_mode"].upper() + "_ORDERING"
        buckets = int(request.get("options", {}).get(BUCKETS, 0))
        self.table = Table(Path(request["path"]), properties, buckets, setup["metadata_table"])
        self.schema, self.writes = request["schema"], {}

    def write(self, request: dict[str, Any]) -> None:
        rows = request.get("rows", [])
        write = self.writes[request["txn"]] if "txn" in request else Write(self.table, request["operation"])
        self.schema = request.get("schema", self.schema)
        schema = json.loads(self.schema)
        if request["operation"] == "delete_partition":
            write.replace(request.get("partitions") or [row[0] for row in rows])
        else:
            plain = [{"part": p, "key": k, "ord": o, "val": v, "_hoodie_is_deleted": v is None} for p, k, o, v in rows]
            write.add(schema, [from_json(record, schema) for record in request.get("records", plain)])
        if "txn" not in request:
            write.commit()


if __name__ == "__main__":
    adapter = Adapter()
    for line in sys.stdin:
        try:
            reply = adapter.answer(json.loads(line))
        except Conflict as conflict:
            reply = {"conflict": str(conflict)}
        print(json.dumps(reply), flush=True)
