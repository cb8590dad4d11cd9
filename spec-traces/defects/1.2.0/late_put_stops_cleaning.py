"""The put of an inflight file times out and is repeated. It lands after archival, and then every clean fails."""

from lab import MERGE_ON_READ, SHORT_TIMELINE, Row, Table, answer_of, shows

table = Table(MERGE_ON_READ | SHORT_TIMELINE | {"metadata.compact.max.delta.commits": "1"})
table.write(("p", "a", 1, "old"))
table.write(("p", "a", 2, "new"))
inflight = max(table.path.glob(".hoodie/timeline/*.inflight"))
under_way = inflight.read_bytes()
for number in range(4):
    table.write(("elsewhere", "b", number, ""))
if inflight.exists():
    raise RuntimeError("the commit has not been archived")
inflight.write_bytes(under_way)


def clean() -> list[Row]:
    table.clean()
    return []


shows([answer_of(clean) for _ in range(3)], right=[[]] * 3, wrong=["HoodieMetadataException"] * 3)
