"""The adapter for Hudi on Spark, with the typed traces too. It takes the same arguments."""

import base64
import json
from typing import Any

import spark
from spark import Message

WRITE = "hoodie.datasource.write."
OPTIONS = {
    "hoodie.table.recordkey.fields": WRITE + "recordkey.field",
    "hoodie.table.partition.fields": WRITE + "partitionpath.field",
    "hoodie.table.ordering.fields": WRITE + "precombine.field",
    "hoodie.table.version": "hoodie.write.table.version",
}
GENERATORS = {"SIMPLE": "Simple", "COMPLEX": "Complex", "TIMESTAMP": "TimestampBased"}
TYPES = {name: name for name in ("boolean", "int", "long", "float", "double", "string", "date")}
TYPES |= {"bytes": "binary", "timestamp-micros": "timestamp"}


class Unsupported(Exception):
    """Spark has no such type."""


def options(properties: dict[str, str]) -> dict[str, str]:
    given = {OPTIONS.get(key, key): value for key, value in properties.items()}
    if given.get(WRITE + "drop.partition.columns") == "true":
        # Clustering finds the dropped columns by the generator, which a plain client does not infer.
        given.setdefault("hoodie.table.keygenerator.type", "SIMPLE")
    if kind := given.pop("hoodie.table.keygenerator.type", None):
        given[WRITE + "keygenerator.class"] = f"org.apache.hudi.keygen.{GENERATORS[kind]}KeyGenerator"
    if key := given.get(WRITE + "recordkey.field"):
        given["hoodie.bucket.index.hash.field"] = key
    return given


def without_null(avro: Any) -> Message:
    kind = avro[-1] if isinstance(avro, list) else avro
    return kind if isinstance(kind, dict) else {"type": kind}


def spark_type(avro: Any) -> str:
    kind = without_null(avro)
    match kind.get("logicalType", kind["type"]):
        case "record":
            return "struct<" + ",".join(f"`{it['name']}`:{spark_type(it['type'])}" for it in kind["fields"]) + ">"
        case "array":
            return f"array<{spark_type(kind['items'])}>"
        case "map":
            return f"map<string,{spark_type(kind['values'])}>"
        case "decimal":
            return f"decimal({kind['precision']},{kind['scale']})"
        case name if name in TYPES:
            return TYPES[name]
        case name:
            raise Unsupported(name)


def spark_value(value: Any, avro: Any) -> Any:
    """Spark's JSON has bytes in Base64, and times with their zone."""
    kind = without_null(avro)
    match None if value is None else kind.get("logicalType", kind["type"]):
        case "record":
            return {it["name"]: spark_value(value.get(it["name"]), it["type"]) for it in kind["fields"]}
        case "array":
            return [spark_value(item, kind["items"]) for item in value]
        case "map":
            return {key: spark_value(item, kind["values"]) for key, item in value.items()}
        case "bytes":
            return base64.b64encode(bytes.fromhex(value)).decode()
        case "timestamp-micros":
            return value + "Z"
    return value


class TypedAdapter(spark.Adapter):
    def hello(self, request: Message) -> Message:
        reply = super().hello(request)
        return reply | {"capabilities": [*reply["capabilities"], "any_schema"]}

    def answer(self, request: Message) -> Message:
        try:
            spark_type(json.loads(request.get("schema", '"int"')))
        except Unsupported as error:
            return {"unsupported": str(error)}
        return super().answer(request)

    def create(self, request: Message) -> None:
        super().create(request | {"options": options(request.get("properties", {})) | request.get("options", {})})

    def write(self, request: Message) -> None:
        if "rows" in request:
            return super().write(request)
        given = spark.write_options(self.created) | {WRITE + "operation": request["operation"]}
        if "partitions" in request:
            given[WRITE + "partitions.to.delete"] = ",".join(request["partitions"])
        avro, source = json.loads(request["schema"]), self.scratch / "input.json"
        source.write_text("\n".join(json.dumps(spark_value(it, avro)) for it in request.get("records", [])))
        columns = ", ".join(f"`{it['name']}` {spark_type(it['type'])}" for it in avro["fields"])
        frame = self.spark.read.schema(columns).option("mode", "FAILFAST").json(str(source))
        frame.write.format("hudi").options(**given).mode("append").save(request["path"])


if __name__ == "__main__":
    spark.main(TypedAdapter)
