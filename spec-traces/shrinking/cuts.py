"""The parts that a table can lose. Each cut leaves a table that a writer could have made, or else gives None."""

import re
from dataclasses import replace

from hudi_reader.logs import MAGIC, Block
from hudi_reader.slices import DataFile, Group, data_file
from hudi_reader.timeline import FILE_NAME

from . import contents
from .contents import HISTORY, METADATA_TABLE, UNREADABLE, Files, Json, framed, history_rows, keys_of

POSITIONS = {5, 8}  # The keys of a block's header.
MARK = ".hoodie_partition_metadata"

Entry = tuple[str, int]  # A data file's path, and the number of a row, a record or a delete in it.


def name_of(path: str) -> DataFile | None:
    partition, _, name = path.rpartition("/")
    return None if path.startswith(".hoodie/") else data_file(partition, name.removesuffix(".cdc"))


def data_files(files: Files) -> dict[str, DataFile]:
    return {path: name for path in sorted(files) if (name := name_of(path))}


def whole_logs(files: Files) -> dict[str, list[Block]]:
    """A damaged log is never rewritten, since the damage may be what matters."""
    logs = {}
    for path in data_files(files):
        try:
            if files[path].startswith(MAGIC) and not path.endswith(".cdc"):
                logs[path] = contents.blocks_of(files[path])
        except UNREADABLE:
            pass
    return logs


def instant_of(path: str) -> str | None:
    """For a file of the table's own timeline."""
    name = FILE_NAME.fullmatch(path.rpartition("/")[2])
    return (
        name[1] if name and path.startswith(".hoodie/") and not path.startswith((METADATA_TABLE, ".hoodie/.")) else None
    )


def plans(files: Files) -> bytes:
    """The payloads that name files or instants, other than those of commits."""
    return b" ".join(content for path, content in files.items() if instant_of(path) and not is_write(path))


def is_write(path: str) -> bool:
    return bool(contents.COMMIT.fullmatch(path.rpartition("/")[2])) or path.endswith("inflight")


def changed(files: Files, changes: Files) -> Files:
    """With these data files in place of the old, and commits that say so. No content means no file."""
    files = {path: content for path, content in (files | changes).items() if content or path not in changes}
    gone = [name for path in changes if path not in files and (name := name_of(path))]
    logs = whole_logs({path: files[path] for path in changes if path in files})

    def restated(time: str, stat: Json) -> Json | None:
        if any(name.name == stat.get("baseFile") for name in gone):
            stat = stat | {"baseFile": ""}
        if any((name.file_id, name.time, name.number) == (stat["fileId"], stat["prevCommit"], None) for name in gone):
            stat = stat if ".log." in stat["path"] else stat | {"prevCommit": "null"}
        if stat.get("logFiles"):
            stat = stat | {"logFiles": [log for log in stat["logFiles"] if all(log != name.name for name in gone)]}
        if (path := stat["path"]) not in changes:
            return stat
        before, own = b"", files.get(path, b"")
        if path in logs:
            first = next((at for at, block in enumerate(logs[path]) if block.instant == time), 0)
            before = b"".join(map(framed, logs[path][:first]))
            own = b"".join(framed(block) for block in logs[path] if block.instant == time)
        sizes = {"fileSizeInBytes": len(before + own), "totalWriteBytes": len(own), "numWrites": len(keys_of(own))}
        return stat | sizes | ({"logOffset": len(before)} if "logOffset" in stat else {}) if own else None

    def edit(time: str, metadata: Json) -> Json:
        old = metadata.get("partitionToWriteStats") or {}
        new = {path: [it for stat in stats if (it := restated(time, stat))] for path, stats in old.items()}
        return metadata | {"partitionToWriteStats": {path: new[path] for path in old if new[path] or not old[path]}}

    emptied = {name.partition for name in gone} - {name.partition for name in data_files(files).values()}
    marks = tuple(f"{partition}/{MARK}" for partition in emptied)
    return contents.with_commits({path: files[path] for path in files if not path.startswith(marks)}, edit)


def without_metadata_table(files: Files) -> Files:
    if not any(path.startswith(METADATA_TABLE) for path in files):
        return files
    files = {path: files[path] for path in files if not path.startswith((METADATA_TABLE, ".hoodie/.index_defs/"))}
    lines = rb"(?m)^hoodie\.table\.(metadata\.partitions|index\.defs).*\n"
    return files | {".hoodie/hoodie.properties": re.sub(lines, b"", files[".hoodie/hoodie.properties"])}


def is_described_elsewhere(files: Files, query: Json) -> bool:
    """Whether a metadata table or change logs would contradict a data file that is changed."""
    return any(path.startswith(METADATA_TABLE) or ("changes" in query and path.endswith(".cdc")) for path in files)


def without_newest_instant(files: Files) -> Files | None:
    """Its mirror in the metadata table goes with it, unless that has been compacted or its files cleaned."""
    newest = max(instants(files), default="")
    mirrored = [path for path in files if path.startswith(METADATA_TABLE)]
    times = [re.search(r"\d{17}", path.rpartition("/")[2]) for path in mirrored]
    if any(time and time[0] > newest for time in times) or any(newest in p and ".clean" in p for p in files):
        return None
    own = {path for path, time in zip(mirrored, times, strict=True) if time and time[0] == newest}
    return without_instants({path: files[path] for path in files if path not in own}, {newest})


def without_positions(files: Files) -> Files:
    def plain(block: Block) -> bytes:
        return framed(replace(block, header={key: block.header[key] for key in block.header if key not in POSITIONS}))

    return changed(files, {path: b"".join(map(plain, blocks)) for path, blocks in logs_with_positions(files).items()})


def logs_with_positions(files: Files) -> dict[str, list[Block]]:
    return {path: log for path, log in whole_logs(files).items() if any(POSITIONS & set(it.header) for it in log)}


def instants(files: Files) -> list[str]:
    archived = [row["instantTime"] for path in files if HISTORY.fullmatch(path) for row in history_rows(files[path])]
    return sorted({*filter(None, map(instant_of, files)), *archived})


def without_instants(files: Files, times: set[str]) -> Files | None:
    files = {path: files[path] for path in files if instant_of(path) not in times}
    has_commit = any(instant_of(path) and contents.COMMIT.fullmatch(path.rpartition("/")[2]) for path in files)
    if not has_commit and any(HISTORY.fullmatch(path) for path in files):
        return None  # Archival leaves the newest commit.
    files = contents.with_history(files, lambda rows: [row for row in rows if row["instantTime"] not in times])
    changes = {path: b"" for path, name in data_files(files).items() if name.time in times}
    for path, blocks in whole_logs(files).items():
        if any(block.instant in times for block in blocks):
            changes[path] = b"".join(framed(block) for block in blocks if block.instant not in times)
        else:
            changes.pop(path, None)
    files = changed(files, changes)
    # What stays must not refer to them: no name, plan, header or commit time, and no schema of a later commit.
    texts = [*data_files(files), *(str(block.header) for log in whole_logs(files).values() for block in log)]
    texts += [
        path for path in files if path.endswith(".schemacommit") and max(instants(files), default="") > min(times)
    ]
    texts += [str(contents.commit_times(files[path])) for path in data_files(files)]
    mentions = " ".join(texts).encode() + plans(files)
    return None if any(time.encode() in mentions for time in times) else files


def groups(files: Files) -> list[Group]:
    return sorted({(name.partition, name.file_id) for name in data_files(files).values()})


def without_groups(files: Files, gone: set[Group]) -> Files | None:
    if any(file_id.encode() in plans(files) for _, file_id in gone):
        return None
    return changed(files, {path: b"" for path, it in data_files(files).items() if (it.partition, it.file_id) in gone})


def entries(files: Files) -> list[Entry]:
    return [(path, number) for path in data_files(files) for number in range(len(keys_of(files[path])))]


def without_entries(files: Files, gone: set[Entry]) -> Files | None:
    """A group whose logs have positions keeps every row."""
    names, paths = data_files(files), {path for path, _ in gone}
    if {names[path].file_id for path in logs_with_positions(files)} & {names[path].file_id for path in paths}:
        return None
    stays = {path: [(path, number) not in gone for number in range(len(keys_of(files[path])))] for path in paths}
    changes = {path: contents.with_only(files[path], stays[path]) for path in paths}
    is_planned = any(names[path].name.encode() in plans(files) for path in paths if not changes[path])
    return None if is_planned else changed(files, changes)


def keys(files: Files) -> list[str]:
    return sorted({key for path in data_files(files) for key in keys_of(files[path]) if key})


def without_keys(files: Files, gone: set[str]) -> Files | None:
    return without_entries(files, {(path, at) for path, at in entries(files) if keys_of(files[path])[at] in gone})
