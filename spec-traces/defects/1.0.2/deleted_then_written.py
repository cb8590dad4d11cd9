"""With a long ordering field, a row that follows its delete in the logs cannot be read."""

from lab import MERGE_ON_READ, Table, answer_of, shows

table = Table(MERGE_ON_READ)
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, None), operation="delete")
table.write(("p", "a", 3, "again"))

shows(answer_of(table.read), right=[("p", "a", 3, "again")], wrong="ClassCastException")
