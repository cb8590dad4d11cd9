"""A record with the table's delete marker lies in a data block. A query returns it, unless its options name the marker."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, Table, shows

MARKER = {"hoodie.payload.delete.field": "val", "hoodie.payload.delete.marker": "gone"}

table = Table(MERGE_ON_READ | NO_METADATA_TABLE)
table.write(("p", "a", 1, "row"))
table.write(("p", "a", 2, "gone"))
# A writer that knew the marker would have put the key in a delete block.
properties = table.path / ".hoodie" / "hoodie.properties"
with properties.open("a") as file:
    file.writelines(f"hoodie.record.merge.property.{key}={value}\n" for key, value in MARKER.items())
properties.with_name(".hoodie.properties.crc").unlink(missing_ok=True)

assert table.read(MARKER) == []
shows(table.read(), right=[], wrong=[("p", "a", 2, "gone")])
