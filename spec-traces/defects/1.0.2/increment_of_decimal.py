"""An incremental query on version 6 throws on a Parquet log block that stores a decimal as an integer."""

from decimal import Decimal

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, answer_of, shows

COLUMNS = "part string, key string, ord long, val decimal(10,2)"

old = {"write.table.version": "6", "logfile.data.block.format": "parquet"}
merger = {"write.record.merge.custom.implementation.classes": "org.apache.hudi.DefaultSparkRecordMerger"}
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | old | merger)
table.write(("p", "a", 1, 1.5), columns=COLUMNS)
table.write(("p", "a", 2, 2.5), columns=COLUMNS)

assert table.read() == [("p", "a", 2, Decimal("2.50"))]
shows(answer_of(lambda: table.read_since("0")), right=table.read(), wrong="UnsupportedOperationException")
