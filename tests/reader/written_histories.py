"""Tables by Drawstring about time: queries of the past, services, and damage."""

from by_drawstring import NEW_FILE_EACH_TIME, TIME, ByDrawstring, orders

SHOPS = {"partition_by": "shop"}
SHORT_TIMELINE = {"hoodie.keep.min.commits": 2, "hoodie.keep.max.commits": 3, "hoodie.clean.commits.retained": 1}


def queries():
    for version in 6, 8, 9:
        for kind in "cow", "mor":
            about = "Inserts, updates and deletes in three partitions, queried at and after every write."
            settings = {"options": NEW_FILE_EACH_TIME, **SHOPS}
            with ByDrawstring(f"queries-{kind}-v{version}", about, "Q1 Q2 Q3 Q4", "", kind, version, **settings) as t:
                t.upsert(orders(range(6), 1))
                t.upsert(orders(range(4, 8), 2))
                t.delete(orders([0, 5], 3))
                t.upsert(orders([1, 4], 4))
                t.expect_past()
                t.expect(t.rows if kind == "cow" else orders(range(6), 1) + orders([6, 7], 2), read_optimized=True)
                t.expect(t.rows, since="20000101000000000")
                t.expect(t.states[0].rows, as_of=str(int(t.states[1].requested) - 1))
                t.expect(t.rows, as_of="29990101000000000")
    about = "A commit that completed exactly at `since` is out of the range, and one at `until` is in it."
    with ByDrawstring("queries-at-exact-bounds", about, "Q4", kind="cow") as t:
        for id in range(3):
            t.upsert(orders([id], 1))
        t.expect(orders([1], 1), since=t.states[0].completed, until=t.states[1].completed)


def changes():
    for kind, mode in ("cow", "DATA_BEFORE_AFTER"), ("cow", "OP_KEY_ONLY"), ("mor", "DATA_BEFORE"):
        about = f"Change queries over inserts, updates, a late record and deletes, with change logs of {mode}."
        options = {"hoodie.table.cdc.enabled": "true", "hoodie.table.cdc.supplemental.logging.mode": mode}
        name = f"changes-{kind}-{mode.lower().replace('_', '-')}"
        with ByDrawstring(name, about, "Q5", kind=kind, options=options, **SHOPS) as t:
            t.upsert(orders(range(6), 5))
            t.upsert(orders([0, 1, 6], 6), orders([2], 4))
            t.run("compact" if kind == "mor" else "cluster")
            t.delete(orders([1, 3], 7))
            t.upsert(orders([0], 8))
            t.expect(t.rows)
            since, until = (str(int(state.completed) + 1) for state in t.states[:2])
            t.expect(orders([0, 1], 5), since=since, until=until, changes="before")
            t.expect(orders([0, 1, 3], 5) + orders([0, 1], 6), since=since, changes="before")
            t.expect(orders([0, 1, 6], 6) + orders([0], 8), since=since, changes="after")


def repeated_writes():
    about = "A write gives a row the values that it has. That is an update, with two equal images."
    for kind in "cow", "mor":
        options = {"hoodie.table.cdc.enabled": "true"}
        with ByDrawstring(f"changes-to-equal-values-{kind}", about, "Q4 Q5 M1", kind=kind, options=options) as t:
            t.upsert(orders(range(3), 5))
            t.upsert(orders([0], 5) + orders([1], 6))
            since = str(int(t.states[0].completed) + 1)
            t.expect(t.rows, ["id", TIME])
            t.expect_increment(0)
            t.expect(orders([0, 1], 5), since=since, changes="before")
            t.expect(orders([0], 5) + orders([1], 6), since=since, changes="after")


def services():
    for version in 6, 8, 9:
        for name, about, rules, *command in [
            ("compaction", "Writes before and after a compaction.", "F2 Q3", "compact"),
            (
                "pending-compaction",
                "Writes before and after the plan of a compaction.",
                "F3 Q3",
                "compact",
                "--schedule-only",
            ),
            ("log-compaction", "Writes before and after a log compaction.", "M4", "compact", "--logs"),
            ("clustering", "Writes before and after a clustering.", "F4 Q3", "cluster", "--sort-by=item"),
        ]:
            options = NEW_FILE_EACH_TIME | {"hoodie.log.compaction.blocks.threshold": 2}
            with ByDrawstring(
                f"services-{name}-v{version}", about, rules + " Q2 Q4", version=version, options=options, ordering=""
            ) as t:
                t.upsert(orders(range(5), 1))
                t.upsert(orders([0, 1, 5], 2))
                t.delete(orders([1, 2], 3))
                t.run(*command)
                folded = t.rows if name in ("compaction", "clustering") else orders(range(5), 1) + orders([5], 2)
                t.upsert(orders([0, 3], 4))
                t.expect_past()
                t.expect(folded, read_optimized=True)
        about = "A planned clustering has replaced nothing yet, and does not stop time travel."
        with ByDrawstring(
            f"services-pending-clustering-v{version}", about, "F4 Q2", "", "cow", version, options=NEW_FILE_EACH_TIME
        ) as t:
            t.upsert(orders([0], 1))
            t.upsert(orders([1], 2))
            t.run("cluster", "--schedule-only")
            t.upsert(orders([2], 3))
            t.expect_past()

        about = "A partition is overwritten, another dropped and filled again, and the whole table overwritten."
        with ByDrawstring(f"services-overwrites-v{version}", about, "F4 W4 Q2 Q4", version=version, **SHOPS) as t:
            t.upsert(orders(range(6), 5))
            t.overwrite(orders([0, 9], 2))
            t.run("drop-partition", "b")
            t.rows = [row for row in t.rows if row["shop"] != "b"]
            t.upsert(orders([1, 2], 6))
            t.overwrite(orders([5], 1), whole_table=True)
            t.expect_past()

    about = "A clustering has moved a write's rows to a group that no write has touched. They still count as changed."
    with ByDrawstring("services-clustering-in-range", about, "F4 Q4", kind="cow", options=NEW_FILE_EACH_TIME) as t:
        for id in range(3):
            t.upsert(orders([id], 1))
        t.run("cluster")
        t.expect_past()


def cleans_and_restores():
    for version in 6, 8:
        about = "A clean has deleted old slices. Time travel works from its boundary on, and fails before it."
        with ByDrawstring(f"services-clean-v{version}", about, "S2 Q2", "", "cow", version, **SHOPS) as t:
            t.upsert(orders(range(3), 1))
            for ts in range(2, 7):
                t.upsert(orders([0], ts))
            t.run("clean", "--keep-commits=2")
            t.expect_past(first=4)
            t.expect_error(as_of=t.states[0].requested)
        about = "The second of two cleans has moved the boundary past a time whose files are all there."
        with ByDrawstring(f"services-two-cleans-v{version}", about, "S2 Q2", "", "cow", version, **SHOPS) as t:
            for id in 0, 1:
                for ts in range(4):
                    t.upsert(orders([id], ts))
                t.run("clean", "--keep-commits=1")
            t.expect(t.rows)
            t.expect_error(as_of=t.states[3].requested)
        about = "A clean is only planned, and its boundary binds already."
        with ByDrawstring(f"services-pending-clean-v{version}", about, "S2 Q2", "", "cow", version) as t:
            for ts in range(4):
                t.upsert(orders([0], ts))
            t.run("clean", "--keep-commits=1", "--schedule-only")
            t.expect(t.rows)
            t.expect_error(as_of=t.states[0].requested)
        about = "A restore has undone two writes, and another write has followed."
        with ByDrawstring(f"services-restore-v{version}", about, "S5 Q6", version=version, **SHOPS) as t:
            t.upsert(orders(range(3), 1))
            t.upsert(orders([0], 2))
            t.run("savepoint", "create")
            t.upsert(orders([0, 1, 7], 9))
            t.delete(orders([2], 9))
            t.run("restore", t.states[1].requested)
            t.expect_error(since=t.states[2].completed)
            t.rows, t.states = t.states[1].rows, t.states[:2]
            t.upsert(orders([1], 3))
            t.expect_past()


def archival():
    for kind, version in ("cow", 6), ("mor", 6), ("cow", 8), ("mor", 8), ("mor", 9):
        about = "Most rows are in files of commits that have been archived, in several rounds."
        options = SHORT_TIMELINE | NEW_FILE_EACH_TIME | {"hoodie.timeline.compaction.batch.size": 3}
        with ByDrawstring(
            f"archived-{kind}-v{version}", about, "F1 F7", "", kind, version, options=options, **SHOPS
        ) as t:
            t.upsert(orders(range(3), 1))
            for ts in range(2, 12):
                t.upsert(orders([ts - 1, ts + 1], ts))
                if kind == "mor" and ts in (4, 9):
                    t.run("compact")
                t.run("archive")
            t.expect(t.rows)
            t.expect(t.rows, ["id", TIME])
            t.expect_increment(-2)
            if version > 6:
                t.expect(t.states[1].rows, as_of=t.states[1].requested)
                t.expect_increment(1, 5)

    about = (
        "Only a listing finds the files of archived commits, in deep folders with odd names, beside a metadata table."
    )
    options = SHORT_TIMELINE | {"hoodie.metadata.enable": "true", "hoodie.metadata.compact.max.delta.commits": 2}
    options |= {"drawstring.services": "inline"}
    with ByDrawstring("archived-in-deep-folders", about, "F1 F8", version=6, options=options, **SHOPS) as t:
        t.upsert([row for shop in ("a/b/c/d", "a/e", "_f", ".g", "h i+ø") for row in orders([0], 1, shop=shop)])
        for ts in range(2, 9):
            t.upsert(orders([1], ts))
        t.run("archive")
        t.expect(t.rows)


def layouts():
    about = (
        "Groups of a bucket index under non-blocking control have only logs, and so no rows for a read-optimized query."
    )
    options = {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": 3}
    options |= {"hoodie.write.concurrency.mode": "NON_BLOCKING_CONCURRENCY_CONTROL"}
    with ByDrawstring("files-only-logs", about, "F5 M1 Q3", options=options) as t:
        t.upsert(orders(range(8), 5))
        t.upsert(orders([1, 8], 6), orders([2], 4))
        t.delete(orders([3, 99], 7))
        t.expect_past()
        t.expect([], read_optimized=True)
    about = "Three partitions have groups with the same file id and the same keys. One of them has been dropped."
    with ByDrawstring("files-with-one-id-in-three-partitions", about, "F4 Q1", options=options, **SHOPS) as t:
        t.upsert([row for shop in "abc" for row in orders([0, 1], 1, shop=shop)])
        t.upsert(orders([0], 2, shop="b"))
        t.run("drop-partition", "c")
        t.expect([row for row in t.rows if row["shop"] != "c"])
    about = "Change logs lie beside the logs and base files of version 6, and are no data."
    with ByDrawstring(
        "files-beside-change-logs", about, "F2", version=6, options={"hoodie.table.cdc.enabled": "true"}
    ) as t:
        t.upsert(orders(range(3), 1))
        t.delete(orders([0], 2))
        t.upsert(orders([0, 1], 3))
        t.upsert(orders([2], 4))
        t.expect(t.rows)
    for old, new in (6, 8), (8, 9):
        about = f"A table of version {old} has been upgraded, and keeps its older files."
        with ByDrawstring(f"files-upgraded-from-v{old}", about, "F1 F2", version=new, **SHOPS) as t:
            t.first_options["hoodie.table.version"] = old
            t.upsert(orders(range(6), 1))
            t.upsert(orders([0, 1], 2))
            t.run("upgrade", f"--to={new}")
            t.upsert(orders([1, 2], 3), orders([3], 0))
            t.expect(t.rows)
            t.expect(t.states[1].rows, as_of=t.states[1].requested)


def damage():
    def cut(file):
        file.write_bytes(file.read_bytes()[:-40])

    for name, kind, pattern, harm in [
        ("base-file-is-missing", "cow", "*_{}.parquet", lambda file: file.unlink()),
        ("base-file-is-cut", "cow", "*_{}.parquet", cut),
        ("log-is-missing", "mor", ".*_{}.log.*", lambda file: file.unlink()),
        ("log-is-empty", "mor", ".*_{}.log.*", lambda file: file.write_bytes(b"")),
        ("log-is-cut", "mor", ".*_{}.log.*", cut),
        ("commit-is-cut", "cow", ".hoodie/timeline/{}_*.commit", cut),
    ]:
        about = f"The newest {name.replace('-', ' ')}, and the older rows must not pass for the answer."
        with ByDrawstring(f"damaged-{name}", about, "F6", kind=kind) as t:
            t.upsert(orders(range(3), 1))
            t.upsert(orders([1], 2))
            harm(next(t.path.glob(pattern.format(t.states[1].requested))))
            t.expect_error()


MAKERS = [queries, changes, repeated_writes, services, cleans_and_restores, archival, layouts, damage]
