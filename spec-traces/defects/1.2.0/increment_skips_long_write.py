"""A write takes over a day, and is then archived. An incremental query whose range has its completion skips it."""

from lab import NO_METADATA_TABLE, SHORT_TIMELINE, Held, Table, jvm, shows


def set_clock(zone: str) -> None:
    """Instants are in local time, so a zone can stand in for waiting. Hudi would wait for a clock that went back."""
    jvm.java.util.TimeZone.setDefault(jvm.java.util.TimeZone.getTimeZone(zone))
    generator = jvm.java.lang.Class.forName("org.apache.hudi.common.table.timeline.HoodieInstantTimeGenerator")
    newest = generator.getDeclaredField("LAST_INSTANT_TIME")
    newest.setAccessible(True)
    newest.get(None).set("0")


table = Table(NO_METADATA_TABLE | SHORT_TIMELINE)
try:
    set_clock("GMT-13")
    table.write(("p", "a", 1, "before"))
    slow = Held(lambda: table.write(("q", "b", 1, "slow")), r"create .*/t/q/.*\.parquet")
    set_clock("GMT+13")
    table.write(("p", "a", 2, "read"))
    checkpoint = table.commits()[-1][1]
    slow.finish()
    assert table.read_since(checkpoint) == [("q", "b", 1, "slow")]
    for ordering in 3, 4:
        table.write(("p", "a", ordering, "after"))
finally:
    set_clock("UTC")

shows(
    table.read_since(checkpoint),
    right=[("p", "a", 4, "after"), ("q", "b", 1, "slow")],
    wrong=[("p", "a", 4, "after")],
)
