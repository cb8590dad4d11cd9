"""Assembled tables about the properties, the names of files, the timeline and its history."""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from by_bytes import GROUP, ByBytes, at, row
from cases import PAYLOADS

ROWS = [row(0, 5, "base")]


def late_record(t):
    """Only a reader that has found the table's ordering field keeps the base row."""
    t.start(row(0, 5, "base"), row(1, 5, "base"))
    t.write(2, t.records(2, row(0, 4, "late"), row(1, 6, "newer")))
    t.expect([row(0, 5, "base"), row(1, 6, "newer")])


def properties():
    about = "The properties have comments, other separators, escapes, a continued line, empty values and CR LF."
    with ByBytes("properties-in-every-syntax", about, "F8") as t:
        del t.properties["table.precombine.field"], t.properties["table.name"], t.properties["table.checksum"]
        lines = [f"  hoodie.{key} : {value}" for key, value in t.properties.items()]
        lines += [
            "# A comment is not continued\\",
            "hoodie.table.precombine.field \\u0074\\",
            "    s",
            "hoodie.table.partition.fields=",
            "",
        ]
        lines += ["hoodie.table.name=a\\=b\\:c", "hoodie.database.name=caf\xe9"]
        lines += ["#hoodie.table.version=99", f"hoodie.table.checksum={zlib.crc32('café.a=b:c'.encode())}"]
        t.put(".hoodie/hoodie.properties", "\r\n".join([*lines, "!hoodie.table.type=COPY_ON_WRITE", "other.key=a=b"]))
        late_record(t)
    with ByBytes(
        "properties-in-backup", "The properties are being rewritten, and only their backup exists.", "F8"
    ) as t:
        (t.path / ".hoodie/hoodie.properties").rename(t.path / ".hoodie/hoodie.properties.backup")
        late_record(t)
    with ByBytes(
        "properties-with-wrong-checksum", "The properties are half written, and their backup is whole.", "F8"
    ) as t:
        (t.path / ".hoodie/hoodie.properties").rename(t.path / ".hoodie/hoodie.properties.backup")
        t.put(".hoodie/hoodie.properties", "hoodie.table.version=8\nhoodie.table.name=orders\nhoodie.table.checksum=1")
        late_record(t)
    with ByBytes(
        "properties-name-the-timeline",
        "The timeline's folder has another name.",
        "F8",
        properties={"timeline.path": "events"},
    ) as t:
        t.timeline = t.timeline.rename(t.timeline.with_name("events"))
        late_record(t)
    about = "Hudi 1.1 and later give a table of version 8 the new key for ordering fields."
    renamed = {"table.precombine.field": "", "table.ordering.fields": "ts"}
    with ByBytes("properties-with-new-ordering-key", about, "M1", properties=renamed) as t:
        late_record(t)
    about = "EventTimeAvroPayload is event-time ordering."
    by_event = {"compaction.payload.class": PAYLOADS + "EventTimeAvroPayload"}
    with ByBytes("properties-with-event-time-class", about, "M1", version=6, properties=by_event) as t:
        late_record(t)
    about = "Event-time ordering without a field is commit-time ordering."
    with ByBytes("properties-without-ordering-field", about, "M2", properties={"table.precombine.field": ""}) as t:
        t.start(row(0, 5, "base"))
        t.write(2, t.records(2, row(0, 4, "late")))
        t.expect([row(0, 4, "late")])
    about = "The merge mode counts, and not the payload class beside it."
    overwrite = {"compaction.payload.class": PAYLOADS + "OverwriteWithLatestAvroPayload"}
    with ByBytes("properties-mode-before-class", about, "M1", properties=overwrite) as t:
        late_record(t)
        t.allow_error()
    with ByBytes(
        "properties-of-unknown-version", "A table of version 99 is refused.", "F8", properties={"table.version": 99}
    ) as t:
        t.start(*ROWS)
        t.expect_error()


def backups():
    """Hudi copies the properties, writes them anew and deletes the copy. It can stop at any point."""
    main, backup = ".hoodie/hoodie.properties", ".hoodie/hoodie.properties.backup"
    about = "A backup from before the table had an ordering field is left beside sound properties."
    for name, more in ("stale-backup", ""), ("backup-without-checksum", " They have no checksum."):
        with ByBytes(f"properties-beside-{name}", about + more, "F8") as t:
            lines = (t.path / main).read_text().splitlines(keepends=True)
            t.put(backup, "".join(line for line in lines if "precombine" not in line))
            t.put(main, "".join(line for line in lines if name == "stale-backup" or "checksum" not in line))
            late_record(t)
    with ByBytes("properties-beside-cut-backup", "The properties are sound, and their backup is half made.", "F8") as t:
        t.put(backup, (t.path / main).read_text().partition("hoodie.table.version")[0])
        late_record(t)


def pending_files():
    """An instant is in the furthest state of which it has a file, whichever others are there."""
    for kind, version in ("cow", 6), ("cow", 8), ("mor", 8):
        for kept, lacking in [("requested", "inflight"), ("inflight", "requested")][: 1 if version == 6 else 2]:
            about = f"A pending write has only its {kept} file, and a commit after it has only its completed file."
            with ByBytes(f"timeline-only-{kept}-{kind}-v{version}", about, "T3 F1 Q2", kind=kind, version=version) as t:
                t.start(*ROWS)
                t.begin(2)
                if kept == "inflight":
                    t.base(2, [row(0, 9, "pending")])
                t.base(3, [row(1, 5, "later")], group="later")
                t.commit(3)
                for time, state in (2, lacking), (3, "requested"), (3, "inflight"):
                    next(t.timeline.glob(f"{at(time)}*.{state}")).unlink()
                t.expect([*ROWS, row(1, 5, "later")])
                t.expect(ROWS, as_of=at(1))
                t.expect_error(as_of=at(3))
                if version == 6:
                    t.expect([], since=at(1))


def names():
    about = "Files that are no part of the table lie among its own, and file ids have underscores and share a prefix."
    with ByBytes("files-among-foreign-ones", about, "F1") as t:
        groups = ["a_b-0", "a_b-01", "a_c-0"]
        for id, group in enumerate(groups):
            t.base(1, [row(id, 5, "base"), row(id + 3, 5, "base")], group=group, token=f"{id}-123-4567")
        t.commit(1)
        t.write(2, t.records(2, row(1, 6, "log")), group=groups[1])
        stray = t.parquet(1, [row(9, 9, "stray")])
        for name in f"copy/{GROUP}_0-1-1_{at(0)}.parquet", f".hoodie/.temp/{GROUP}_0-1-1_{at(0)}.parquet":
            t.put(name, stray)
        for name in "_SUCCESS", "notes.txt", ".hoodie/timeline/README", f".hoodie/timeline/{at(3)}_{at(4)}.commit.tmp":
            t.put(name, "not Hudi's")
        t.expect([row(1, 6, "log"), *(row(id, 5, "base") for id in (0, 2, 3, 4, 5))])
    with ByBytes(
        "files-beside-plain-parquet", "A Parquet file with no name of Hudi's has no rows of the table.", "F1"
    ) as t:
        t.start(*ROWS)
        t.put("export.parquet", t.parquet(1, [row(9, 9, "stray")]))
        t.expect(ROWS)
        t.allow_error()
    about = "A group's newest base file has the least write token, and a newer one is from a pending write."
    with ByBytes("files-newest-by-time", about, "F1 F2", kind="cow") as t:
        for n in 1, 2, 3:
            t.base(n, [row(0, n, "base")], token=f"{9 - n}-1-1")
        t.commit(1)
        t.commit(2)
        t.begin(3)
        t.expect([row(0, 2, "base")])
        t.expect([row(0, 2, "base")], read_optimized=True)
    about = "Commits of an old release have times of 14 digits."
    with ByBytes("timeline-of-short-times", about, "F1 F2", kind="cow", version=6) as t:
        t.start(row(0, 1, "old"))
        t.base(2, [row(0, 2, "short")])
        t.commit(2)
        for file in [file for file in t.path.rglob("*") if at(2) in file.name]:
            content = file.read_bytes()
            file.unlink()
            short = content if file.suffix == ".parquet" else content.replace(at(2).encode(), at(2)[:14].encode())
            file.with_name(file.name.replace(at(2), at(2)[:14])).write_bytes(short)
        t.expect([row(0, 2, "short")])
    about = "A commit has zero bytes. It wrote nothing, or is damaged."
    with ByBytes("timeline-with-empty-commit", about, "F1", kind="cow", version=6) as t:
        t.start(*ROWS)
        t.put(f".hoodie/{at(3)}.commit", "")
        t.expect(ROWS)
        t.allow_error()
    with ByBytes(
        "timeline-without-commits", "The table's only write is pending, so it has no rows.", "F1 T3", kind="cow"
    ) as t:
        t.base(1, ROWS)
        t.begin(1)
        t.expect([])


def history():
    def archived(name, about, change=None):
        """Write 2 ended after the compaction 4, so its log applies. That of write 3 would bring a row back."""
        with ByBytes(f"history-{name}", about, "F2 F7") as t:
            t.base(1, [row(0, 5, "old")])
            t.log(2, t.records(2, row(1, 5, "straddles")))
            t.log(3, t.records(3, row(2, 5, "folded")))
            t.base(4, [row(0, 5, "new")])
            files = [t.history_file((1, 1)), t.history_file((2, 5), (3, 3)), t.history_file((4, 4))]
            t.manifest(9, files[0])
            t.manifest(10, *files)
            t.write(6, t.records(6, row(3, 5, "active")))
            if change:
                change(t, t.timeline / "history", files)
            t.expect([row(0, 5, "new"), row(1, 5, "straddles"), row(3, 5, "active")])
            t.expect([row(1, 5, "straddles"), row(3, 5, "active")], since=at(5))

    def begin_next(t, folder, files):
        (folder / f"{at(1)}_{at(4)}_1.parquet").write_text("PAR1")

    archived("of-several-files", "An archived log is placed by a completion time from the middle file of the history.")
    archived(
        "without-version-file",
        "Without _version_, manifest 10 is the newest.",
        lambda t, folder, _: (folder / "_version_").unlink(),
    )
    archived("half-written", "A file that no manifest names yet is half written.", begin_next)
    archived(
        "pruned",
        "The history's oldest file has been deleted.",
        lambda t, folder, files: (folder / files[0]["fileName"]).unlink(),
    )
    archived(
        "and-pending-files", "An archived write still has its pending files on the timeline.", lambda t, *_: t.begin(2)
    )

    about = "The history is absent, so files older than the timeline count. Those of a later, failed write do not."
    for version in 6, 8:
        with ByBytes(f"history-absent-v{version}", about, "F1", version=version) as t:
            t.base(1, [row(0, 5, "old"), row(1, 5, "old")])
            t.log(2, t.records(2, row(1, 5, "old log")))
            t.base(3, [row(2, 5, "active")], group="active")
            t.commit(3)
            t.base(4, [row(3, 5, "failed")], group="failed")
            t.commit(5)
            t.expect([row(0, 5, "old"), row(1, 5, "old log"), row(2, 5, "active")])
            t.expect([row(0, 5, "old"), row(1, 5, "old")], as_of=at(1))
            t.allow_error()
    about = "Archival has passed a savepoint, so the commit of that savepoint is not the start of the timeline."
    with ByBytes("history-beyond-savepoint", about, "F1 S5", kind="cow", version=6) as t:
        t.start(row(0, 5, "saved"))
        for name in "savepoint.inflight", "savepoint":
            t.put(f".hoodie/{at(1)}.{name}", "")
        t.base(2, [row(0, 6, "archived")])
        t.commit(3)
        t.expect([row(0, 6, "archived")])
    about = "The file that marks a partition is in Parquet, and is no base file."
    marker = {"partition.metafile.use.base.format": "true"}
    with ByBytes("paths-marked-in-parquet", about, "F8", kind="cow", version=6, properties=marker) as t:
        (t.path / ".hoodie_partition_metadata").unlink()
        footer = pa.schema([("dummy", pa.string())], {"commitTime": at(1), "partitionDepth": "0"})
        pq.write_table(footer.empty_table(), t.path / ".hoodie_partition_metadata.parquet")
        t.base(1, ROWS)
        t.commit(2)
        t.expect(ROWS)


def groups_of_one_task():
    """A task that fills a file starts the next under the same UUID, with the next number."""
    about = "Three groups of a partition have one UUID, and differ in the number after it."
    for kind in "cow", "mor":
        with ByBytes(f"files-with-one-uuid-{kind}", about, "F2 Q1 Q4", kind=kind) as t:
            groups = [GROUP.removesuffix("0") + number for number in ("0", "1", "10")]
            first = [row(id, 5, "first") for id in range(3)]
            for group, each in zip(groups, first, strict=True):
                t.base(1, [each], group=group)
            t.commit(1)
            if kind == "mor":
                t.log(2, t.records(2, row(1, 6, "second")), group=groups[1])
            else:
                t.base(2, [row(1, 6, "second")], group=groups[1])
            t.commit(2)
            t.base(3, [row(0, 7, "third")], group=groups[0])
            t.commit(3)
            t.expect([row(0, 7, "third"), row(1, 6, "second"), first[2]])
            t.expect(first, as_of=at(1))
            t.expect([row(0, 7, "third"), row(1, 6, "second")], since=at(2))


def merged_history():
    about = "An archived log is placed by a completion time from a file of level 1, whose inputs have been deleted."
    with ByBytes("history-of-two-levels", about, "F2 F7") as t:
        t.base(1, [row(0, 5, "old")])
        t.log(2, t.records(2, row(1, 5, "straddles")))
        t.base(3, [row(0, 5, "new")])
        t.log(5, t.records(5, row(2, 5, "archived last")))
        t.manifest(12, t.history_file((1, 1), (2, 4), (3, 3), level=1), t.history_file((5, 5)))
        t.write(6, t.records(6, row(3, 5, "active")))
        logged = [row(1, 5, "straddles"), row(2, 5, "archived last"), row(3, 5, "active")]
        t.expect([row(0, 5, "new"), *logged])
        t.expect(logged, since=at(4))


MAKERS = [properties, backups, pending_files, names, groups_of_one_task, history, merged_history]
