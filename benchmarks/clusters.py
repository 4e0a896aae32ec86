"""One job on local Spark and Dask, with bitgrove and with XGBoost in the same kind of function.

The job reads Parquet, scores xgb-d6 and adds the scores up. Each task has one core.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import bitgrove as bg
import bitgrove.dask
import bitgrove.spark
from benchmarks import workloads
from benchmarks.command import write_rows
from benchmarks.timing import print_table, race

PART_ROWS = 500_000
CORES = len(os.sched_getaffinity(0))

Jobs = dict[str, Callable[[], float]]


@contextmanager
def on_spark(booster: Any, folder: str) -> Iterator[Jobs]:
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    with SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate() as spark:
        frame, shared = spark.read.parquet(folder), spark.sparkContext.broadcast(booster)
        model = bg.compile(booster)

        def score(batches: Any) -> Any:
            for batch in batches:
                scores = shared.value.inplace_predict(pa.Table.from_batches([batch]))
                yield pa.record_batch({"prediction": scores})

        def total(scored: Any) -> float:
            return scored.groupBy().sum("prediction").first()[0]

        yield {
            "XGBoost": lambda: total(frame.mapInArrow(score, "prediction float")),
            "bitgrove": lambda: total(bitgrove.spark.predict(model, frame, keep=[])),
        }


@contextmanager
def on_dask(booster: Any, folder: str) -> Iterator[Jobs]:
    import dask.dataframe
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=CORES, **settings) as cluster, Client(cluster):
        frame, shared = dask.dataframe.read_parquet(folder), dask.delayed(booster)
        model = bg.compile(booster)

        def score(part: pd.DataFrame, booster: Any) -> pd.Series:
            return pd.Series(booster.inplace_predict(part), part.index)

        def total(scores: Any) -> float:
            return scores.astype("float64").sum().compute()

        yield {
            "XGBoost": lambda: total(frame.map_partitions(score, shared, meta=(None, "float32"))),
            "bitgrove": lambda: total(bitgrove.dask.predict(model, frame)),
        }


def measure(engine: Any, workload: workloads.Workload, folder: str) -> list[str]:
    workload.model.set_param("nthread", 1)
    totals: list[float] = []
    with engine(workload.model, folder) as jobs:
        calls = {name: lambda job=job: totals.append(job()) for name, job in jobs.items()}
        times = race(calls, turns=1)
    np.testing.assert_allclose(totals, totals[0], rtol=1e-6)
    lead = times["XGBoost"] / times["bitgrove"]
    return [*(f"{seconds:.1f} s" for seconds in times.values()), f"{lead:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    rows, workload = parser.parse_args().rows, workloads.load("xgb-d6")
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, rows, PART_ROWS):
            path = Path(folder, f"{start}.parquet")
            write_rows(workload, min(PART_ROWS, rows - start), path, PART_ROWS)
        engines = {"Spark": on_spark, "Dask": on_dask}
        print_table(
            [f"{rows:,} rows", "XGBoost", "bitgrove", "Lead"],
            ([name, *measure(engine, workload, folder)] for name, engine in engines.items()),
        )


if __name__ == "__main__":
    main()
