"""A date is filed under three folders. The write succeeds, and queries throw."""

from datetime import date

from lab import NO_METADATA_TABLE, Table, answer_of, shows

table = Table(NO_METADATA_TABLE | {"datasource.write.slash.separated.date.partitioning": "true"})
table.write(("2024-03-05", "a", 1, "row"), columns="part date, key string, ord long, val string")

shows(answer_of(table.read), right=[(date(2024, 3, 5), "a", 1, "row")], wrong="ClassCastException")
