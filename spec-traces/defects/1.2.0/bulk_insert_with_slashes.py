"""Dates are filed as three folders. A bulk insert fails."""

from lab import Row, Table, answer_of, shows

table = Table({"datasource.write.slash.separated.date.partitioning": "true"})


def load() -> list[Row]:
    table.write(("2024-03-05", "a", 1, "x"), operation="bulk_insert")
    return table.select("val")


shows(answer_of(load), right=[("x",)], wrong="ClassCastException")
