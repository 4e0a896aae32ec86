"""`bitgrove predict` against a script of pandas and XGBoost, from Parquet to Parquet.

Both are whole processes, free to use every core. Memory is the peak resident set, on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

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
COMMANDS = {
    "pandas and XGBoost": [sys.executable, "-c", SCRIPT],
    "bitgrove predict": [Path(sys.executable).with_name("bitgrove"), "predict"],
}


def write_rows(workload: workloads.Workload, rows: int, path: Path, group_rows: int) -> None:
    """The workload's rows, over and over. They repeat too seldom for Parquet to profit."""
    columns = np.resize(workload.rows, (group_rows, workload.rows.shape[1])).T
    group = pa.table({f"f{k}": np.ascontiguousarray(x) for k, x in enumerate(columns)})
    with pq.ParquetWriter(path, group.schema, use_dictionary=False) as writer:
        for start in range(0, rows, group_rows):
            writer.write_table(group.slice(0, rows - start), group_rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, workload = parser.parse_args().rows, workloads.load("xgb-d6")
    figures, answers = {}, []
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "rows.parquet"), Path(folder, "scores.parquet")
        write_rows(workload, rows, data, 1 << 20)
        os.sync()
        environment = {**os.environ, "BITGROVE_CACHE": folder}  # so that it compiles
        for name, command in COMMANDS.items():
            metered = [sys.executable, "-c", METER, *command, workload.file(), data, "-o", output]
            figures[name] = [*map(float, subprocess.check_output(metered, env=environment).split())]
            answers.append(pq.read_table(output)["prediction"].to_numpy())
    np.testing.assert_allclose(*answers, rtol=1e-6)
    slowest = max(seconds for seconds, _ in figures.values())
    print_table(
        [f"{rows:,} rows", "Seconds", "Peak MB", "Lead"],
        (
            [name, f"{seconds:.1f}", f"{peak / 1e6:,.0f}", f"{slowest / seconds:.1f}x"]
            for name, (seconds, peak) in figures.items()
        ),
    )


if __name__ == "__main__":
    main()
