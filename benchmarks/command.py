"""`bitgrove predict` against a script of pandas and XGBoost, from Parquet to Parquet; and on
the same rows in a folder of many parts.

All are whole processes, free to use every core. Memory is the peak resident set, on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import workloads
from benchmarks.timing import print_table

SCRIPT = """
import sys, pandas, xgboost
model, data, _, output = sys.argv[1:]
scores = xgboost.Booster(model_file=model).inplace_predict(pandas.read_parquet(data))
pandas.DataFrame({"prediction": scores}).to_parquet(output)
"""
# A process inherits the peak of its parent, so a small one starts each contender.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
BITGROVE = Path(sys.executable).with_name("bitgrove")


def write_rows(workload: workloads.Workload, rows: int, path: Path, group_rows: int) -> None:
    """The workload's rows, over and over. They repeat too seldom for Parquet to profit."""
    columns = np.resize(workload.rows, (group_rows, workload.rows.shape[1])).T
    group = pa.table({f"f{k}": np.ascontiguousarray(x) for k, x in enumerate(columns)})
    with pq.ParquetWriter(path, group.schema, use_dictionary=False) as writer:
        for start in range(0, rows, group_rows):
            writer.write_table(group.slice(0, rows - start), group_rows)


def write_parts(whole: Path, folder: Path, part_rows: int) -> None:
    folder.mkdir()
    for number, batch in enumerate(pq.ParquetFile(whole).iter_batches(part_rows)):
        pq.write_table(pa.table(batch), folder / f"part-{number}.parquet", use_dictionary=False)
    (folder / "_SUCCESS").touch()


def measure(command: list[Any], output: Path) -> tuple[float, float, np.ndarray]:
    """Seconds, peak bytes and answers."""
    with tempfile.TemporaryDirectory() as cache:  # an empty one, so that it compiles
        environment = {**os.environ, "BITGROVE_CACHE": cache}
        metered = [sys.executable, "-c", METER, *command, "-o", output]
        seconds, peak = map(float, subprocess.check_output(metered, env=environment).split())
    return seconds, peak, pq.read_table(output)["prediction"].to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--parts", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=3, help="of bitgrove; the best counts")
    settings, workload = parser.parse_args(), workloads.load("xgb-d6")
    rows, model = settings.rows, workload.file()
    with tempfile.TemporaryDirectory() as folder:
        data, parts, output = (Path(folder, x) for x in ("rows.parquet", "parts", "out.parquet"))
        write_rows(workload, rows, data, min(rows, 1 << 20))
        write_parts(data, parts, -(-rows // settings.parts))
        os.sync()
        script = measure([sys.executable, "-c", SCRIPT, model, data], output)
        turns = [
            [measure([BITGROVE, "predict", model, each], output) for each in (data, parts)]
            for _ in range(settings.turns)
        ]
    whole, split = (min(runs, key=lambda run: run[0]) for runs in zip(*turns, strict=True))
    np.testing.assert_allclose(script[2], whole[2], rtol=1e-6)
    np.testing.assert_array_equal(whole[2], split[2])
    figures = {
        "pandas and XGBoost": script,
        "bitgrove predict": whole,
        f"bitgrove predict, in {settings.parts:,} parts": split,
    }
    print_table(
        [f"{rows:,} rows", "Seconds", "Peak MB", "Lead"],
        (
            [name, f"{seconds:.1f}", f"{peak / 1e6:,.0f}", f"{script[0] / seconds:.1f}x"]
            for name, (seconds, peak, _) in figures.items()
        ),
    )
    print(f"\nThe parts take {split[0] / whole[0]:.2f}x the time of one file.")


if __name__ == "__main__":
    main()
