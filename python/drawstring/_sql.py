"""Python's names and values in the SQL of conditions and assignments, and its times as the engine takes them."""

import math
from datetime import date, datetime
from decimal import Decimal

Time = str | date
"""An instant time, a date or a date and time as text, or a `date` or `datetime`. A naive one is in the local zone."""


def time_text(time: Time | None) -> str | None:
    if isinstance(time, datetime):
        return time.astimezone().isoformat(timespec="milliseconds")
    if isinstance(time, date):
        return time.isoformat()
    if time is None or isinstance(time, str):
        return time
    raise TypeError(f"a time is a datetime, a date or text such as '20240305060708000', not {time!r}")


def quoted(text: str, quote: str = "`") -> str:
    return quote + text.replace(quote, 2 * quote) + quote


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case float() if not math.isfinite(value):
            return quoted(str(Decimal(value)), "'")
        case int() | float() | Decimal():
            return str(value)
        case str():
            return quoted(value, "'")
        case bytes():
            return f"X'{value.hex()}'"
        case date():
            return ("TIMESTAMP " if isinstance(value, datetime) else "DATE ") + quoted(value.isoformat(), "'")
    raise TypeError(f"a value is None, a bool, a number, text, bytes, a date or a datetime, not {value!r}")
