"""Times bitgrove against itself, one choice at a time: nanoseconds a row on 100,000 rows."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import bitgrove as bg
from benchmarks import workloads
from benchmarks.forests import checked_model, over_batches
from benchmarks.timing import print_table, race

# For each sweep, the arguments of `compile` in each column.
SWEEPS: dict[str, dict[str, dict[str, Any]]] = {
    "blocks": {
        "auto": {},
        **{str(2**n): {"options": bg.Options(block_rows=2**n)} for n in range(5, 12)},
    },
    "gathers": {
        f"{strategy}, {name}": {"options": bg.Options(strategy=strategy, gathers=gathers)}
        for strategy in ("sliced", "walk")
        for name, gathers in (("loads", False), ("gathers", True))
    },
    "strategies": {
        strategy: {"options": bg.Options(strategy=strategy)}
        for strategy in ("auto", "sliced", "hybrid", "walk", "lanes")
    },
    "tree-level-cache": {
        name: {"options": bg.Options(strategy="walk", passes=passes)}
        for name, passes in (
            ("off", {"tree-level-cache.enabled": False}),
            ("auto", {}),
            *((f"{n} levels", {"tree-level-cache.levels": n}) for n in range(2, 7)),
        )
    },
    "threads": {"1 thread": {}, "2 threads": {"threads": 2}},
    "types": {"float32": {}, "float64": {}},
}


def sweep(name: str, names: list[str], batch: int) -> Iterator[list[str]]:
    for workload in map(workloads.load, names):
        calls = {}
        for column, settings in SWEEPS[name].items():
            rows = workload.rows.astype(np.float64) if column == "float64" else workload.rows
            calls[column] = over_batches(checked_model(workload, **settings).predict, rows, batch)
        times = race(calls, turns=5)
        yield [workload.name, *(f"{spent / batch * 1e9:,.0f}" for spent in times.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=SWEEPS)
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    parser.add_argument("--rows", type=int, default=workloads.ROWS, help="in each call")
    arguments = parser.parse_args()
    rows = sweep(arguments.sweep, arguments.workloads, arguments.rows)
    print_table(["Workload", *SWEEPS[arguments.sweep]], rows)


if __name__ == "__main__":
    main()
