"""Starts Spark on loopback."""

import shutil
import sys
from contextlib import contextmanager

import pytest


@contextmanager
def local_spark(warehouse):
    if not shutil.which("java"):
        pytest.skip("needs Java")
    from pyspark import sql

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # The JVM lives for seconds, so its optimising compiler would never pay.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.task.cpus": "3",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "400",
        "spark.sql.warehouse.dir": str(warehouse),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # One task at a time, with three cores and a second try.
        session = sql.SparkSession.builder.master("local[3,2]").config(map=settings).getOrCreate()
        with session:
            yield session
