"""A key is deleted and written again. Log compaction repeats the delete in the record index, which loses the live row."""

from lab import MERGE_ON_READ, Table, shows

index = {"index.type": "RECORD_INDEX", "metadata.record.index.enable": "true"}
table = Table(MERGE_ON_READ | index | {"metadata.record.index.min.filegroup.count": "1"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "old"))
table.write(("p", "a", 3, None), operation="delete")
table.write(("p", "a", 4, "again"))
table.compact_logs()
table.write(("p", "a", 5, None), operation="delete")

shows(table.read(), right=[], wrong=[("p", "a", 4, "again")])
