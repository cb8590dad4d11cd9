"""The reader as an adapter: one JSON request a line in, and one reply a line out."""

import json
import math
import sys
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from hudi_reader import Table, TableError, select
from hudi_reader.queries import Result

QUERIES = ["snapshot", "read_optimized", "as_of", "incremental", "change_capture"]
TABLES = ["copy_on_write", "merge_on_read", "version_6", "decimal", "renamed_column", "partial_updates", "strict"]
MORE = ["select", "filter", "version_9", "nested", "widened_column", "merge_rules", "virtual_keys"]
MORE += ["dropped_partition_columns"]


def run(table: Table, query: dict[str, Any]) -> Result:
    if "changes" in query:
        changes = table.changes(query["since"], query.get("until"))
        return changes.before if query["changes"] == "before" else changes.after
    if "since" in query:
        return table.incremental(query["since"], query.get("until"))
    if "as_of" in query:
        return table.as_of(query["as_of"])
    return table.read_optimized() if query.get("read_optimized") else table.snapshot()


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["do"] == "hello":
        return {"name": "Example reader", "capabilities": QUERIES + TABLES + MORE}
    try:
        result = run(Table(Path(request["path"])), request["query"])
        rows = select(result, request.get("columns"), request.get("filter", []))
    except TableError as error:
        return {"error": str(error)}
    if request["do"] == "select":
        return {"rows": plain(rows)}
    # A trace's row is an array, and its only decimals are whole numbers.
    return {"rows": [[int(value) if isinstance(value, Decimal) else value for value in row.values()] for row in rows]}


def plain(value: Any) -> Any:
    """The JSON form that docs/corpus.md gives."""
    match value:
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
        case float() if not math.isfinite(value):
            return str(Decimal(value))
        case Decimal():
            return f"{value:f}"
        case datetime() | time():
            return value.replace(tzinfo=None).isoformat(timespec="microseconds")
        case date():
            return value.isoformat()
        case bytes():
            return value.hex()
    return value


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
