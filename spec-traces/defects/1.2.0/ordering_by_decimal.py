"""The ordering field of a copy-on-write table is a decimal. No row can be updated."""

from lab import Row, Table, answer_of, shows

columns = "part string, key string, ord decimal(9,2), val string"
table = Table()
table.write(("p", "a", 1, "old"), columns=columns)


def update() -> list[Row]:
    table.write(("p", "a", 2, "new"), columns=columns)
    return table.select("val")


shows(answer_of(update), right=[("new",)], wrong="ClassCastException")
