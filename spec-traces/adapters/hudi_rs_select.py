"""The adapter for hudi-rs, with the `select` request of spec-traces/corpus.py. Filters are not passed on."""

import json
import sys
from typing import Any

import hudi_rs
import selection

MORE = "select version_9 nested widened_column merge_rules virtual_keys dropped_partition_columns"


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["do"] != "select":
        reply = hudi_rs.answer(request)
        reply.get("capabilities", []).extend(MORE.split())
        return reply
    try:
        batches = hudi_rs.batches(request["path"], request["query"])
        return {"rows": selection.rows_of([it.select(selection.chosen(request, it.schema.names)) for it in batches])}
    except BaseException as error:  # noqa: BLE001 - a refusal is an answer, and a panic in Rust is no Exception
        return {"error": str(error)}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
