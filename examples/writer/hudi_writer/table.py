"""A new table, and its properties: docs/format/properties.md and writing.md."""

import zlib
from pathlib import Path

from .metadata_table import MetadataTable
from .timeline import Timeline

PAYLOADS = {
    "EVENT_TIME_ORDERING": ("DefaultHoodieRecordPayload", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"),
    "COMMIT_TIME_ORDERING": ("OverwriteWithLatestAvroPayload", "ce9acb64-bde0-424c-9b91-f6ebba25356d"),
}
GENERATORS = {"SIMPLE": "Simple", "COMPLEX": "Complex", "NON_PARTITION": "Nonpartitioned"}
METADATA_TABLE = {
    "table.version": "8",
    "table.type": "MERGE_ON_READ",
    "table.base.file.format": "HFILE",
    "table.recordkey.fields": "key",
    "populate.meta.fields": "false",
    "record.merge.mode": "CUSTOM",
    "record.merge.strategy.id": "00000000-0000-0000-0000-000000000000",
    "compaction.payload.class": "org.apache.hudi.metadata.HoodieMetadataPayload",
}


class Table:
    """Creates a table. `properties` are named as after `hoodie.`."""

    def __init__(self, root: Path, properties: dict[str, str], buckets: int = 0, is_listed: bool = False) -> None:
        self.root, self.properties, self.buckets = root, properties, buckets
        self.version = int(properties["table.version"])
        self.is_merge_on_read = properties["table.type"] == "MERGE_ON_READ"
        self.key_fields = self.names("table.recordkey.fields")
        self.partition_fields = self.names("table.partition.fields")
        self.ordering_fields = self.names("table.ordering.fields")
        self.generator = properties.get("table.keygenerator.type") or self.usual_generator()
        self.timeline = Timeline(root, self.version)
        self.metadata_table = MetadataTable(root / ".hoodie" / "metadata") if is_listed else None
        stored = self.stored_properties()
        if self.metadata_table:
            store_properties(self.metadata_table.root, "orders_metadata", METADATA_TABLE)
            stored["table.metadata.partitions"] = "files"
        store_properties(root, "orders", stored)

    def names(self, key: str) -> list[str]:
        return [name for name in self.properties.get(key, "").split(",") if name]

    def flag(self, key: str) -> bool:
        return self.properties.get(key) == "true"

    def usual_generator(self) -> str:
        if not self.partition_fields:
            return "NON_PARTITION"
        return "SIMPLE" if len(self.key_fields) == len(self.partition_fields) == 1 else "COMPLEX"

    def stored_properties(self) -> dict[str, str]:
        stored = dict(self.properties)
        payload, strategy = PAYLOADS[stored["record.merge.mode"]]
        if self.version < 9:
            stored["table.precombine.field"] = stored.pop("table.ordering.fields")
            stored["compaction.payload.class"] = "org.apache.hudi.common.model." + payload
        if self.version == 6:
            del stored["record.merge.mode"]
            stored["table.keygenerator.class"] = f"org.apache.hudi.keygen.{GENERATORS[self.generator]}KeyGenerator"
        else:
            stored |= {"table.keygenerator.type": self.generator, "record.merge.strategy.id": strategy}
        return stored


def store_properties(root: Path, name: str, properties: dict[str, str]) -> None:
    layout = "1" if properties["table.version"] == "6" else "2"
    entries = {"table.name": name, "table.checksum": str(zlib.crc32(f".{name}".encode()))}
    entries |= {"timeline.layout.version": layout, "table.timeline.timezone": "UTC"} | properties
    text = "".join(f"hoodie.{key}={value}\n" for key, value in entries.items())
    (root / ".hoodie" / "hoodie.properties").write_text(text, "latin-1")
