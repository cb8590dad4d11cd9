"""A delete block has a timestamp as its ordering value, and queries throw. With a date, the write throws."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Row, Table, answer_of, shows

AS_TIMESTAMPS = {"datasource.write.keygenerator.consistent.logical.timestamp.enabled": "true"}


def after_delete(kind: str) -> list[Row]:
    columns = f"part string, key string, ord {kind}, _hoodie_is_deleted boolean"
    table = Table(MERGE_ON_READ | NO_METADATA_TABLE | AS_TIMESTAMPS)
    table.write(("p", "a", "2024-03-05", False), columns=columns)
    table.write(("p", "a", "2024-03-06", True), columns=columns)
    return table.read()


shows(answer_of(lambda: after_delete("timestamp")), right=[], wrong="ClassCastException")
shows(answer_of(lambda: after_delete("date")), right=[], wrong="UnresolvedUnionException")
