"""Reads and rewrites a table's files in memory. What is not cut keeps its bytes, or at least its codec and layout."""

import io
import json
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from hudi_reader import TableError, logs
from hudi_reader.logs import Block, Cursor, Header, Kind

Json = dict[str, Any]
Files = dict[str, bytes]  # By path in the table.

METADATA_TABLE = ".hoodie/metadata/"
COMMIT = re.compile(r"(\d+)(_\d+)?\.(commit|deltacommit|replacecommit)")
HISTORY = re.compile(r"\.hoodie/(?!metadata/).*/\d+_\d+_\d+\.parquet")
UNREADABLE = (TableError, pa.ArrowException, OSError, KeyError, ValueError, IndexError, EOFError, StopIteration)


def parquet_rows(content: bytes) -> Any:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


def parquet_like(content: bytes, rows: Any) -> bytes:
    old, out = pq.read_metadata(pa.BufferReader(content)), io.BytesIO()
    groups = [old.row_group(number) for number in range(old.num_row_groups)]
    chunks = [groups[0].column(number) for number in range(old.num_columns)] if groups else []
    codec = chunks[0].compression.replace("UNCOMPRESSED", "NONE") if chunks else "NONE"
    options = {"compression": codec, "write_statistics": any(chunk.is_stats_set for chunk in chunks)}
    with pq.ParquetWriter(out, rows.schema, store_schema=False, **options) as writer:
        # One row in each group, so that a fault in any but the first needs only two rows.
        writer.write_table(rows, 1 if len(groups) > 1 else None)
        # Drawstring's checksums are of the old bytes. The key range and the bloom filter still cover every key.
        writer.add_key_value_metadata({k: v for k, v in (old.metadata or {}).items() if b"drawstring" not in k})
    return out.getvalue()


def blocks_of(log: bytes) -> list[Block]:
    return list(logs.split(log, [range(len(log))]))


def sized(content: bytes) -> bytes:
    return struct.pack(">i", len(content)) + content


def framed(block: Block) -> bytes:
    # Outside a command, key 3 is Drawstring's checksum of the old bytes.
    header = {key: text for key, text in block.header.items() if key != 3 or block.kind == Kind.COMMAND}
    entries = b"".join(struct.pack(">i", key) + sized(text.encode()) for key, text in header.items())
    body = struct.pack(">iii", 1, block.kind, len(header)) + entries + struct.pack(">q", len(block.content))
    body += block.content + bytes(4)
    return logs.MAGIC + struct.pack(">q", len(body) + 8) + body + struct.pack(">q", len(body) + 14)


def encoded_entries(block: Block) -> list[bytes]:
    """Those of an Avro block or a delete block."""
    content, entries = Cursor(block.content[8:]), []
    if block.kind == Kind.AVRO:
        return [content.take(content.integer()) for _ in range(int.from_bytes(block.content[4:8], "big"))]
    for _ in content.items():
        start = content.tell()
        content.datum(["null", "string"]), content.datum(["null", "string"]), logs.ordering_values(content)
        entries.append(content.getvalue()[start : content.tell()])
    return entries


def block_keys(block: Block) -> list[str | None]:
    if block.kind == Kind.DELETE:
        return [key for key, _ in block.deletes()]
    if block.kind == Kind.AVRO:
        return [row["_hoodie_record_key"] for row in block.records(json.loads(block.header[Header.SCHEMA]))]
    return parquet_rows(block.content)["_hoodie_record_key"].to_pylist() if block.kind == Kind.PARQUET else []


@lru_cache(4096)
def keys_of(content: bytes) -> list[str | None]:
    """Those of a base file's rows, or of a log's records and deletes. A damaged file has none."""
    try:
        if content.startswith(logs.MAGIC):
            return [key for block in blocks_of(content) for key in block_keys(block)]
        return list(parquet_rows(content)["_hoodie_record_key"].to_pylist())
    except UNREADABLE:
        return []


@lru_cache(4096)
def commit_times(content: bytes) -> set[str]:
    """Those in a base file."""
    try:
        return set(parquet_rows(content)["_hoodie_commit_time"].to_pylist())
    except UNREADABLE:
        return set()


def with_only(content: bytes, stays: list[bool]) -> bytes:
    """`stays` has one flag for each of `keys_of`. A block that is left with nothing goes."""
    if not content.startswith(logs.MAGIC):
        return parquet_like(content, parquet_rows(content).filter(pa.array(stays, pa.bool_())))
    log, flags = b"", iter(stays)
    for block in blocks_of(content):
        own = [next(flags) for _ in block_keys(block)]
        if all(own):
            log += framed(block)
        elif any(own):
            log += framed(replace(block, content=block_with_only(block, own)))
    return log


def block_with_only(block: Block, stays: list[bool]) -> bytes:
    if block.kind == Kind.PARQUET:
        return with_only(block.content, stays)
    entries = [entry for entry, flag in zip(encoded_entries(block), stays, strict=True) if flag]
    if block.kind == Kind.AVRO:
        return block.content[:4] + struct.pack(">i", len(entries)) + b"".join(map(sized, entries))
    count = io.BytesIO()
    fastavro.schemaless_writer(count, "long", len(entries))
    return block.content[:4] + sized(count.getvalue() + b"".join(entries) + b"\0")


def edited_commit(payload: bytes, edit: Callable[[Json], Json]) -> bytes:
    try:
        reader = fastavro.reader(io.BytesIO(payload)) if payload.startswith(b"Obj") else None
        metadata: Any = next(reader) if reader else json.loads(payload)
    except UNREADABLE:
        return payload
    if (new := edit(metadata)) == metadata:
        return payload
    if not reader:
        return json.dumps(new).encode()
    out = io.BytesIO()
    fastavro.writer(out, json.loads(reader.metadata["avro.schema"]), [new])
    return out.getvalue()


def history_rows(content: bytes) -> list[Json]:
    try:
        return list(parquet_rows(content).to_pylist())
    except UNREADABLE:
        return []


def with_history(files: Files, edit: Callable[[list[Json]], list[Json]]) -> Files:
    """Changes the rows of each file of the history, and its entry in the manifests."""
    files = dict(files)
    for path in [path for path in files if HISTORY.fullmatch(path)]:
        if (new := edit(old := history_rows(files[path]))) == old:
            continue
        files[path] = parquet_like(files[path], pa.Table.from_pylist(new, parquet_rows(files[path]).schema))
        folder, _, name = path.rpartition("/")
        for manifest in [other for other in files if other.startswith(f"{folder}/manifest_")]:
            entries = [each for each in json.loads(files[manifest])["files"] if new or each["fileName"] != name]
            entries = [each | {"fileLen": len(files[path])} if each["fileName"] == name else each for each in entries]
            files[manifest] = json.dumps({"files": entries}).encode()
        if not new:
            del files[path]
    return files


def with_commits(files: Files, edit: Callable[[str, Json], Json]) -> Files:
    """Changes the metadata of each commit, active or archived. `edit` is also given its requested time."""

    def edited(time: str, payload: bytes) -> bytes:
        return edited_commit(payload, lambda metadata: edit(time, metadata))

    def archived(row: Json) -> Json:
        is_commit = row["action"].endswith("commit") and row["metadata"]
        return row | {"metadata": edited(row["instantTime"], row["metadata"])} if is_commit else row

    files = with_history(files, lambda rows: [archived(row) for row in rows])
    for path, content in files.items():
        if path.startswith(".hoodie/") and (name := COMMIT.fullmatch(path.rpartition("/")[2])):
            files[path] = edited(name[1], content)
    return files
