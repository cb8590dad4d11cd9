"""Assembled tables with partition values that look like a path's own syntax. Drawstring refuses to write some."""

from by_bytes import FIELDS, ByBytes, optional
from by_drawstring import WRITE
from cases import META

VALUES = ["k=v", "shop=a", "YQ==", "50%25", "x%2Fy", "a+b%20c"]
ESCAPED = ["k%3Dv", "shop%3Da", "YQ%3D%3D", "50%2525", "x%252Fy", "a+b%2520c"]
HIVE_STYLE, URL_ENCODE, DROP = "hive_style_partitioning", "partitionpath.urlencode", "drop.partition.columns"


def partitioned(name, about, flags, places):
    """`places` has the values of the partition columns under each path. Each gets two rows, one of them updated."""
    columns = [*next(iter(places.values()))]
    fields = [*FIELDS[:2], *(optional(column, "string") for column in columns)]
    properties = {(WRITE + flag).removeprefix("hoodie."): "true" for flag in flags}
    generator = "Simple" if len(columns) == 1 else "Complex"
    properties["table.keygenerator.class"] = f"org.apache.hudi.keygen.{generator}KeyGenerator"
    properties["table.partition.fields"] = ",".join(columns)
    stored, needs = (fields[:2], "dropped_partition_columns") if DROP in flags else (fields, "")
    about += " The files lack the partition columns." * (DROP in flags)
    name = f"paths-{'give-' * (DROP in flags)}{name}-lookalikes"
    with ByBytes(name, about, "F8", needs, fields=stored, properties=properties) as t:
        rows = []
        for path, values in places.items():
            t.enter(path)
            old, new = ([{"id": id, "ts": ts, META[2]: path} | values for id in range(2)] for ts in (1, 2))
            t.base(1, old)
            t.log(2, t.records(2, new[1]))
            rows += [old[0], new[1]]
        t.commit(1)
        t.commit(2)
        t.expect(rows)
        t.expect(rows, ["id", META[2]])
        for values in places.values():
            t.expect(rows, where=[(columns[-1], "=", values[columns[-1]])])


def lookalikes():
    """Each step from a path to a value is taken once, and only if its property is true."""
    for style, flags, paths in [
        ("plain", [], VALUES),
        ("hive-style", [HIVE_STYLE], [f"shop={value}" for value in VALUES]),
        ("escaped", [URL_ENCODE], ESCAPED),
    ]:
        places = {path: {"shop": value} for path, value in zip(paths, VALUES, strict=True)}
        for more in [], [DROP]:
            partitioned(
                style, f"Values look like column=value or like escapes, in {style} paths.", flags + more, places
            )
    about = "The values of two fields have equals signs and percent signs, which are not escaped."
    places = {f"item={a}/shop={b}": {"item": a, "shop": b} for a, b in zip(VALUES, VALUES[::-1], strict=True)}
    partitioned("two-hive-style", about, [HIVE_STYLE, DROP], places)
    about = "The values of two fields have slashes, so a path must be split before it is unescaped."
    places = {"item=x%2Fy/shop=z": {"item": "x/y", "shop": "z"}, "item=x/shop=y%2Fz": {"item": "x", "shop": "y/z"}}
    partitioned("two-escaped", about, [HIVE_STYLE, URL_ENCODE, DROP], places)


MAKERS = [lookalikes]
