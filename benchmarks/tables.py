"""Times each kind of table against a NumPy array of the same numbers, on one thread."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

from benchmarks import workloads
from benchmarks.forests import checked_model
from benchmarks.timing import print_table, race


def columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{k}": np.ascontiguousarray(column) for k, column in enumerate(rows.T)}


def with_nulls(rows: np.ndarray) -> pa.Table:
    return pa.table({name: pa.array(x, from_pandas=True) for name, x in columns(rows).items()})


def stored_in_full(rows: np.ndarray) -> scipy.sparse.csr_matrix:
    """With zeros stored, so that the answers are the array's in every library."""
    height, width = rows.shape
    parts = rows.ravel(), np.tile(np.arange(width), height), np.arange(height + 1) * width
    return scipy.sparse.csr_matrix(parts, rows.shape)


CONTAINERS: dict[str, Callable[[np.ndarray], Any]] = {
    "pandas": pd.DataFrame,
    "pandas, a block a column": lambda rows: pd.DataFrame(columns(rows), copy=False),
    "pandas, nullable": lambda rows: pd.DataFrame(rows).astype(str(rows.dtype).title()),
    "Polars": lambda rows: pl.DataFrame(columns(rows)),
    "Arrow": lambda rows: pa.table(columns(rows)),
    "Arrow, NaN as null": with_nulls,
    "Arrow, 1,000-row chunks": lambda rows: pa.Table.from_batches(
        pa.table(columns(rows)).to_batches(1000)
    ),
    "dict of arrays": columns,
    "CSR": stored_in_full,
}


def measure(name: str, batch: int, dtype: str, turns: int) -> list[str]:
    workload = workloads.load(name)
    model = checked_model(workload)
    rows = np.resize(workload.rows, (batch, workload.rows.shape[1])).astype(dtype)
    tables = {"NumPy": rows} | {kind: make(rows) for kind, make in CONTAINERS.items()}
    expected = model.predict(rows)
    for kind, table in tables.items():
        np.testing.assert_array_equal(model.predict(table), expected, err_msg=kind)
    times = race({kind: partial(model.predict, table) for kind, table in tables.items()}, turns)
    base = times.pop("NumPy")
    return [name, f"{base * 1e6:,.1f}", *(f"{spent / base:.2f}x" for spent in times.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    parser.add_argument("--rows", type=int, default=workloads.ROWS, help="in each call")
    parser.add_argument("--type", choices=["float32", "float64"], default="float32")
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    rows = (measure(name, given.rows, given.type, given.turns) for name in given.workloads)
    print_table(["Workload", "NumPy, µs a call", *CONTAINERS], rows)


if __name__ == "__main__":
    main()
