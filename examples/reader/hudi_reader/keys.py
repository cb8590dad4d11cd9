"""Record keys and partition values, where no column has them: docs/format/keys.md."""

from urllib.parse import unquote

from .properties import Properties
from .types import Row, Type, value_at
from .values import java_text, parse

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partition_fields(properties: Properties) -> list[str]:
    return [field.partition(":")[0] for field in properties.names("table.partition.fields")]


def generator(properties: Properties) -> str:
    name = properties.get("table.keygenerator.class") or properties.get("table.keygenerator.type", "SIMPLE")
    return name.rpartition(".")[2].lower()


def has_slashed_dates(properties: Properties) -> bool:
    by_extractor = properties.get("table.partition_extractor_class").endswith(".SlashEncodedDayPartitionValueExtractor")
    return by_extractor or properties.flag("datasource.write.slash.separated.date.partitioning")


def partition_values(path: str, properties: Properties, schema: Type) -> Row:
    """The values of partition columns that a path gives. They replace those in the files, if there are any."""
    fields = partition_fields(properties)
    texts = path.split("/") if len(fields) > 1 else [path]
    dropped = properties.flag("datasource.write.drop.partition.columns")
    if len(texts) != len(fields) or not (dropped or generator(properties).startswith(("simple", "complex"))):
        return {}
    values = {}
    for field, text in zip(fields, texts, strict=True):
        if properties.flag("datasource.write.hive_style_partitioning"):
            text = text.removeprefix(field + "=")
        if has_slashed_dates(properties):
            text = text.replace("/", "-")
        if properties.flag("datasource.write.partitionpath.urlencode"):
            text = unquote(text)
        kind = schema.find(field) or Type("string")
        if dropped or (text != NULL_PARTITION and "timestamp" not in kind.name and "." not in field):
            values[field] = None if text == NULL_PARTITION else parse(text, kind)
    return values


def record_key(row: Row, properties: Properties, schema: Type) -> str:
    if stored := row["_hoodie_record_key"]:
        return str(stored)
    fields = properties.names("table.recordkey.fields")
    texts = []
    for field in fields:
        value, kind = value_at(row, field), schema.find(field) or Type("string")
        texts.append("__null__" if value is None else java_text(value, kind.name) or "__empty__")
    if len(fields) == 1 and not (generator(properties).startswith("complex") and properties.version == 9):
        return texts[0]
    return ",".join(f"{field}:{text}" for field, text in zip(fields, texts, strict=True))
