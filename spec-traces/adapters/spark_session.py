"""A local Spark with Hudi that stays on loopback. The interoperability tests and the benchmark use it too."""

import os
from pathlib import Path

from pyspark.sql import SparkSession

# For many small jobs, a quick start beats peak speed.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m -Djol.skipHotspotSAAttach=true"


def start(bundle: Path, scratch: Path, cores: int, more: dict[str, str], zone: str = "UTC") -> SparkSession:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "TZ": zone}
    settings = {
        "spark.driver.extraClassPath": str(bundle.resolve()),
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
        "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
        # Without a driver host, Hudi's timeline server probes a public address to learn its own.
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.local.dir": str(scratch / "local"),
    }
    session: SparkSession = SparkSession.builder.master(f"local[{cores}]").config(map=settings | more).getOrCreate()
    return session
