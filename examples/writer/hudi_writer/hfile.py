"""An HFile of one data block, with no compression and no checksums: docs/format/hfile.md."""

import struct

COMPARATOR = b"org.apache.hudi.io.storage.HoodieHBaseKVComparator"
UNUSED_KEY_PARTS = bytes.fromhex("00 7fffffffffffffff 04")
HEADER_SIZE, CHECKSUM_SPAN, TRAILER_SIZE, NO_CODEC = 33, 16384, 4096, 2


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    """In Protocol Buffers."""
    return b"".join(
        varint(tag << 3) + varint(value) if isinstance(value, int) else varint(tag << 3 | 2) + delimited(value)
        for tag, value in fields
    )


def delimited(content: bytes) -> bytes:
    return varint(len(content)) + content


def block(magic: bytes, payload: bytes) -> bytes:
    stored = HEADER_SIZE + len(payload)
    checksums = bytes(4 * -(-stored // CHECKSUM_SPAN))
    header = struct.pack(">iiqBii", len(payload) + len(checksums), len(payload), -1, 0, CHECKSUM_SPAN, stored)
    return magic + header + payload + checksums


def hfile(values: dict[str, bytes], schema: str) -> bytes:
    """The least key must be shorter than 116 bytes."""
    cells = sorted((key.encode(), value) for key, value in values.items())
    cells = [(struct.pack(">H", len(key)) + key + UNUSED_KEY_PARTS, value) for key, value in cells]
    data = block(b"DATABLK*", b"".join(struct.pack(">ii", len(k), len(v)) + k + v + b"\0" for k, v in cells))
    root = struct.pack(">qiB", 0, len(data), len(cells[0][0])) + cells[0][0]
    indexes = block(b"IDXROOT2", root) + block(b"IDXROOT2", b"")
    info = {b"KEY_VALUE_VERSION": struct.pack(">i", 1), b"MAX_MEMSTORE_TS_KEY": bytes(8)}
    info |= {b"hfile.LASTKEY": cells[-1][0], b"schema": schema.encode()}
    entries = message(*((1, message((1, name), (2, value))) for name, value in info.items()))
    blocks = data + indexes + block(b"FILEINF2", b"PBUF" + delimited(entries))
    offsets = [(1, len(data + indexes)), (2, len(data)), (3, len(root)), (4, len(blocks))]
    counts = [(5, 1), (6, 0), (7, len(cells)), (8, 1), (9, 0), (10, 0)]
    trailer = b'TRABLK"$' + delimited(message(*offsets, *counts, (11, COMPARATOR), (12, NO_CODEC)))
    return blocks + trailer.ljust(TRAILER_SIZE - 4, b"\0") + struct.pack(">i", 3)
