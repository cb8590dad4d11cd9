"""Values in the JSON form of docs/corpus.md, from Spark and from Arrow."""

import math
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any


def plain(value: Any) -> Any:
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


def chosen(request: dict[str, Any], names: list[str]) -> list[str]:
    data = [name for name in names if not name.startswith("_hoodie_") or name == "_hoodie_is_deleted"]
    return list(request.get("columns", data))


def rows_of(batches: list[Any]) -> list[Any]:
    return [plain(row) for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict")]
