"""A writer's heartbeat lapses while it waits for the lock. It commits while another rolls it back, and loses its file."""

import time
from contextlib import suppress

from lab import NO_METADATA_TABLE, Held, Table, failing, shows
from py4j.protocol import Py4JJavaError

timing = {
    "client.heartbeat.interval_in_ms": "2000",
    "write.lock.wait_time_ms": "100",
    "write.lock.client.wait_time_ms_between_retry": "15000",
}
table = Table(NO_METADATA_TABLE | timing | {"clean.automatic": "false"})
table.write(("p", "a", 1, "old"))
slow = Held(lambda: table.write(("p", "a", 2, "new")), r"create .*/t/p/.*\.parquet")
instant = max(table.path.glob(".hoodie/timeline/*.requested")).name.partition(".")[0]
holder = Held(lambda: table.write(("elsewhere", "b", 1, "")), r"create .*commit\.requested")
# One failed put ends a heartbeat for good.
with failing(rf"create .*\.heartbeat/{instant}"):
    slow.trap.release()
    time.sleep(5)
holder.finish()
rollback = Held(table.clean, r"delete .*/t/p/.*\.parquet")
slow.finish()
with suppress(Py4JJavaError):
    rollback.finish()

shows(table.read(where="part = 'p'"), right=[("p", "a", 2, "new")], wrong=[("p", "a", 1, "old")])
