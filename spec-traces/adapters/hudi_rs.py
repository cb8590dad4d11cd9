"""Conformance adapter for hudi-rs, the `hudi` package on PyPI. It only reads."""

import json
import sys
from importlib.metadata import version
from typing import Any

from hudi import HudiQueryType, HudiReadOptions, HudiTableBuilder

CAPABILITIES = """
    copy_on_write merge_on_read snapshot as_of read_optimized incremental version_6 decimal renamed_column
    partial_updates
"""


def batches(path: str, query: dict[str, Any]) -> list[Any]:
    options = HudiReadOptions()
    if "read_optimized" in query:
        options = options.with_hudi_option("hoodie.read.use.read_optimized.mode", "true")
    if "as_of" in query:
        options = options.with_as_of_timestamp(query["as_of"])
    if "since" in query:
        options = options.with_query_type(HudiQueryType.Incremental).with_start_timestamp(query["since"])
    if "until" in query:
        options = options.with_end_timestamp(query["until"])
    return list(HudiTableBuilder.from_base_uri(path).build().read(options))


def read(path: str, query: dict[str, Any]) -> list[list[Any]]:
    rows = [row for batch in batches(path, query) for row in batch.to_pylist()]
    return [[row["part"], row["key"], row["ord"], None if row["val"] is None else int(row["val"])] for row in rows]


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["do"] == "hello":
        return {"name": f"hudi-rs {version('hudi')}", "capabilities": CAPABILITIES.split()}
    try:
        return {"rows": read(request["path"], request["query"])}
    except Exception as error:  # noqa: BLE001 - a refusal is an answer, and the runner judges it
        return {"error": str(error)}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
