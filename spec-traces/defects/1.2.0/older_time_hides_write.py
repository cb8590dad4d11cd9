"""A writer stalls between its instant and its snapshot, while another commits. Its own commit is then never seen."""

from lab import Held, Table, shows

table = Table()
table.write(("p", "a", 1, "old"), ("p", "b", 1, "old"))
slow = Held(lambda: table.write(("p", "a", 2, "slow")), r"create .*commit\.requested", r"open .*hoodie\.properties")
table.write(("p", "b", 2, "fast"))
slow.finish()

shows(
    table.read(),
    right=[("p", "a", 2, "slow"), ("p", "b", 2, "fast")],
    wrong=[("p", "a", 1, "old"), ("p", "b", 2, "fast")],
)
