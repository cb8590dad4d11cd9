"""The same random operations, through Spark and through Drawstring, leave the same table."""

import json
import os
import random
from dataclasses import replace

import pyarrow as pa
import pytest
from peers import IDENTITY, ORDERS, Spec, canonical, orders

SEED = int(os.environ.get("DRAWSTRING_SEED", "1"))
STEPS = 8
SHOPS = "abc"
SCHEMA = ORDERS.append(pa.field("_hoodie_is_deleted", pa.bool_()))
BUCKETS = {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": "2"}
BLOOM = {"hoodie.index.type": "BLOOM"}


class Workload:
    """Draws operations whose result Hudi defines, whichever files hold the rows."""

    def __init__(self, seed, spec):
        self.random, self.spec = random.Random(seed), spec
        self.is_global = spec.options["hoodie.index.type"].startswith("GLOBAL")
        self.ids = 0
        self.clock = 10
        # Whether a late row loses to a delete depends on when each engine forgets the tombstone.
        self.deleted = set()

    def row(self, number, late=False, deleted=False):
        self.clock += 10
        ts = self.random.randrange(1, self.clock // 10) * 10 if late and number not in self.deleted else self.clock
        if deleted:
            self.deleted.add(number)
        shop = self.random.choice(SHOPS) if self.is_global else SHOPS[number % len(SHOPS)]
        return {
            "id": number,
            "item": f"v{self.clock}",
            "price": self.random.random(),
            "ts": ts,
            "shop": shop,
            "_hoodie_is_deleted": deleted,
        }

    def fresh(self, count):
        self.ids += count
        return [self.row(number) for number in range(self.ids - count, self.ids)]

    def known(self, count):
        return self.random.sample(range(self.ids), count)

    def upsert(self):
        numbers = self.known(6)
        rows = [
            self.row(number, late=self.random.random() < 0.5, deleted=self.random.random() < 0.2) for number in numbers
        ]
        twice = [self.row(numbers[0])] if self.spec.ordering and not self.is_global else []
        return twice + rows + self.fresh(2)

    def operations(self):
        yield "upsert", self.fresh(12)
        extras = ["insert", "insert-overwrite", "drop-partition", "bulk-insert"]
        if self.is_global or self.spec.options["hoodie.index.type"] == "BUCKET":
            extras = ["upsert", "upsert"] if self.is_global else extras[:3]
        names = ["upsert", "delete", *self.random.sample(extras, 2), *["upsert"] * (STEPS - 6)]
        self.random.shuffle(names)
        for name in [*names, "upsert"]:
            if name == "upsert":
                yield name, self.upsert()
            elif name == "delete":
                yield name, [self.row(number, deleted=True) for number in self.known(3)]
            elif name == "drop-partition":
                yield name, self.random.choice(SHOPS)
            else:
                yield name, self.fresh(1 if name == "insert-overwrite" else 4)


def apply(peer, operation, argument):
    if operation == "drop-partition":
        peer.drop_partition(argument)
    else:
        peer.write(argument, operation)


def compare(tables, spec, name):
    """One table is all Spark's, one all ours, and on the third they alternate, each finding the other's keys."""
    _, reference = tables.new(spec, "sparks")
    ours, spark_on_ours = tables.new(spec, "ours")
    shared = tables.new(spec, "shared")
    for step, (operation, argument) in enumerate(Workload(f"{SEED} {name}", spec).operations()):
        for peer in (reference, ours, shared[step % 2]):
            apply(peer, operation, argument)
        expected = reference.read(meta=IDENTITY)
        context = f"seed {SEED}, step {step}: {operation} {argument}"
        assert ours.read(meta=IDENTITY) == expected, context
        assert shared[0].read(meta=IDENTITY) == expected, context
    assert expected
    assert spark_on_ours.read(meta=IDENTITY) == expected
    assert shared[1].read(meta=IDENTITY) == expected
    ours.check()
    shared[0].check()


VARIANTS = {
    "bloom": Spec("", SCHEMA, options=BLOOM),
    "bucket": Spec("", SCHEMA, options=BUCKETS),
    "commit time": Spec("", SCHEMA, key="id,shop", ordering="", options={"hoodie.index.type": "SIMPLE"}),
    "global bloom": Spec("", SCHEMA, options={"hoodie.index.type": "GLOBAL_BLOOM"}),
}


CASES = [
    *(("cow", variant) for variant in VARIANTS),
    *(("mor", variant) for variant in VARIANTS if variant != "global bloom"),
    # After a late delete that lost, 1.0.2's global index misses the key, and its next move leaves it twice.
    pytest.param("mor", "global bloom", marks=pytest.mark.hudi("1.2.0")),
]


@pytest.mark.parametrize(("kind", "variant"), CASES)
def test_random_operations_agree(tables, kind, variant):
    compare(tables, replace(VARIANTS[variant], kind=kind), f"{kind} {variant}")


@pytest.mark.hudi("1.2.0")
@pytest.mark.parametrize("index", [BLOOM, BUCKETS], ids=["bloom", "bucket"])
def test_random_operations_agree_under_a_long_ordering_field(tables, index):
    """Hudi 1.0.2 cannot read its own table once such a key is deleted and written again."""
    schema = SCHEMA.set(SCHEMA.get_field_index("ts"), pa.field("ts", pa.int64()))
    compare(tables, Spec("mor", schema, options=index), f"long {index}")


def changes(rows):
    """Spark gives the images as JSON text without their nulls."""

    def image(value):
        value = json.loads(value) if isinstance(value, str) else value
        return value and canonical([{name: item for name, item in value.items() if item is not None}])[0]

    return canonical(row | {"before": image(row["before"]), "after": image(row["after"])} for row in rows)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("cow", "DATA_BEFORE_AFTER"), ("cow", "DATA_BEFORE"), ("cow", "OP_KEY_ONLY"), ("mor", "DATA_BEFORE_AFTER")],
)
def test_both_engines_capture_the_same_changes(tables, kind, mode):
    ours, spark = tables.new(
        Spec(kind, options={"hoodie.table.cdc.enabled": "true", "hoodie.table.cdc.supplemental.logging.mode": mode})
    )
    ours.write(orders(range(6), 1))
    ours.write(orders([1, 2, 6], 2))
    spark.write(orders([2, 3], 3))
    ours.write(orders([4], 0))  # Too late to change anything.
    ours.write(orders([0, 3], 4), "delete")
    query = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.query.incremental.format": "cdc",
        "hoodie.datasource.read.begin.instanttime": "0",
    }
    found = changes(spark.read(query))
    assert changes(ours.read("--cdc", "--since", "0")) == found
    summary = sorted((row["op"], (row["after"] or row["before"])["id"]) for row in found)
    assert summary == [("d", 0), ("d", 3), *(("i", n) for n in range(7)), ("u", 1), ("u", 2), ("u", 2), ("u", 3)]
