"""The benchmark's steps, taken by Hudi on Spark. Each line of stdin is a step, which is answered by "done"."""

import json
import os
import sys
from pathlib import Path

import spark_session

OPTIONS = {
    "table.name": "bench",
    "datasource.write.recordkey.field": "id",
    "datasource.write.partitionpath.field": "part",
    "datasource.write.precombine.field": "ts",
    "parquet.compression.codec": "snappy",
    "embed.timeline.server": "false",
    "index.type": "RECORD_INDEX",
    "metadata.record.index.enable": "true",
    "metadata.record.index.min.filegroup.count": "4",
    "metadata.index.column.stats.enable": "true",
    "metadata.index.partition.stats.enable": "true",
    "compact.inline": "false",
    "datasource.compaction.async.enable": "false",
}


def main() -> None:
    cores = os.cpu_count() or 1
    settings = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": str(2 * cores)}
    spark = spark_session.start(Path(sys.argv[1]), Path(sys.argv[2]), cores, settings)
    spark.sparkContext.setLogLevel("OFF")
    kinds: dict[str, str] = {}

    def write(table: str, file: str, operation: str) -> None:
        more = {"datasource.write.operation": operation, "datasource.write.table.type": kinds[table]}
        options = {f"hoodie.{key}": value for key, value in (OPTIONS | more).items()}
        spark.read.parquet(file).write.format("hudi").options(**options).mode("append").save(table)

    for line in sys.stdin:
        match json.loads(line):
            case ["load", table, file, kind]:
                kinds[table] = "COPY_ON_WRITE" if kind == "cow" else "MERGE_ON_READ"
                write(table, file, "bulk_insert")
            case ["upsert", table, file]:
                write(table, file, "upsert")
            case ["compact", table]:
                options = OPTIONS | {"compact.inline.max.delta.commits": "1"}
                text = ",".join(f"hoodie.{key}={value}" for key, value in options.items())
                spark.sql(f"call run_compaction(op => 'run', path => '{table}', options => '{text}')").collect()
            case ["scan", table, output]:
                rows = spark.read.format("hudi").load(table)
                writer = rows.drop(*(name for name in rows.columns if name.startswith("_hoodie"))).write
                writer.format("parquet" if output else "noop").mode("overwrite").save(output or None)
        print("done", flush=True)


if __name__ == "__main__":
    main()
