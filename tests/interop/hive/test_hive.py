"""Hive 2.3, which PySpark carries, reads and filters every type that we accept through Hudi's input formats."""

import json
import os
import subprocess
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyspark
import pytest
from peers import Drawstring, Spec
from typed import HIGH_IDS, TYPES, fill

pytestmark = pytest.mark.hudi("1.0.2", "1.2.0")
META = ["commit_time", "commit_seqno", "record_key", "partition_path", "file_name"]
INPUT_FORMATS = {"cow": "HoodieParquetInputFormat", "mor": "realtime.HoodieParquetRealtimeInputFormat"}
PARQUET = "org.apache.hadoop.hive.ql.io.parquet"


def hive(statements, scratch):
    bundle = Path(os.environ["HUDI_BUNDLE"])
    jars = [Path(pyspark.__file__).parent / "jars/*", bundle, *bundle.parent.glob("calcite-core-*.jar")]
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": scratch / "warehouse",
        "hive.exec.scratchdir": scratch / "scratch",
        "hive.cbo.enable": "false",
        "file.encoding": "UTF-8",
        "user.timezone": "UTC",
    }
    command = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-cp",
        os.pathsep.join(map(str, jars)),
        *(f"-D{key}={value}" for key, value in settings.items()),
    ]
    command += [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("net", "nio", "lang", "util")]
    command.append(str(Path(__file__).with_name("Statements.java")))
    done = subprocess.run(
        command, input="\n".join(statements), cwd=scratch, capture_output=True, text=True, timeout=600, check=False
    )
    answers = [line for line in done.stdout.splitlines() if line.startswith(("ROWS ", "ERROR "))]
    assert len(answers) == len(statements), done.stderr[-3000:]
    return [sorted(filter(None, answer.removeprefix("ROWS ").split("|"))) for answer in answers]


def shown(value, typed):
    """A value as Hive prints it."""
    match value:
        case None:
            return "NULL"
        case bytes():
            return value.hex().upper()
        case Decimal():
            return f"{value:f}"
        case datetime():
            return value.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
        case bool() | list() | dict():
            return json.dumps(value, separators=(",", ":"))
    return str(value)


def test_hive_reads_and_filters_every_type(tmp_path, kind):
    ours = Drawstring(tmp_path / "t", Spec(kind, partition=""))
    fill(ours, list(TYPES))
    columns = [f"`_hoodie_{name}` string" for name in META] + ["id bigint", "ts int"]
    columns += [f"`{name}` {typed.hive}" for name, typed in TYPES.items()]
    create = (
        f"create external table t ({', '.join(columns)}) row format serde '{PARQUET}.serde.ParquetHiveSerDe' "
        f"stored as inputformat 'org.apache.hudi.hadoop.{INPUT_FORMATS[kind]}' "
        f"outputformat '{PARQUET}.MapredParquetOutputFormat' location 'file://{ours.path}'"
    )
    names = list(TYPES)
    expected = {create: []}
    for name in names:
        low, high = (shown(value, TYPES[name]) for value in (TYPES[name].low, TYPES[name].high))
        column = f"hex(`{name}`)" if TYPES[name].hive == "binary" else f"`{name}`"
        expected[f"select id, {column} from t"] = [f"1\t{low}", f"2\t{high}", "3\tNULL", f"4\t{high}"]
        if TYPES[name].is_high:
            expected[f"select id from t where `{name}` {TYPES[name].is_high}"] = [str(key) for key in HIGH_IDS]
    assert dict(zip(expected, hive(list(expected), tmp_path), strict=True)) == expected
