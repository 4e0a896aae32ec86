"""Rows a second on a GPU: each schedule against one thread for each row, and with transfers.

    python -m benchmarks.gpu [WORKLOAD ...]

It needs CuPy. Every schedule's raw scores are compared with the CPU's before it is timed.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import bitgrove as bg
from benchmarks import workloads
from benchmarks.timing import print_table, race
from bitgrove.runtime.cuda.driver import current_device

BASELINE = "one thread for each row"
SCHEDULES = {
    BASELINE: bg.Options(strategy="lanes"),
    "walk": bg.Options(),
    "walk, tops not cached": bg.Options(passes={"tree-level-cache.enabled": False}),
    "walk, 128 rows": bg.Options(block_rows=128),
    "walk, 512 rows": bg.Options(block_rows=512),
    "sliced": bg.Options(strategy="sliced"),
}
FROM_HOST = "walk, from and to the host"


def measure(name: str, rows: int, cupy: Any) -> Iterator[list[str]]:
    workload = workloads.load(name)
    on_cpu = bg.compile(workload.model)
    expected = on_cpu.predict_raw(workload.rows)
    host = np.resize(workload.rows, (rows, workload.rows.shape[1]))
    there = cupy.asarray(host)

    def on_device(model: bg.Model) -> None:
        model.predict(there)
        cupy.cuda.get_current_stream().synchronize()

    contenders: dict[str, Callable[[], object]] = {}
    for label, options in SCHEDULES.items():
        model = bg.compile(on_cpu, target="cuda", options=options)
        np.testing.assert_array_equal(model.predict_raw(workload.rows), expected, err_msg=label)
        got = model.predict_raw(there[: len(expected)]).get()
        np.testing.assert_array_equal(got, expected[: len(got)], err_msg=label)
        contenders[label] = partial(on_device, model)
    contenders[FROM_HOST] = partial(bg.compile(on_cpu, target="cuda").predict, host)
    seconds = race(contenders)
    for label, each in seconds.items():
        yield [name, label, f"{rows / each / 1e6:,.1f}", f"{seconds[BASELINE] / each:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    parser.add_argument("--rows", type=int, default=4_000_000)
    arguments = parser.parse_args()
    try:
        print(f"{current_device().name}, {arguments.rows:,} rows\n")
    except bg.Error as error:
        parser.exit(1, f"{error}\n")
    import cupy

    print_table(
        ["Model", "Schedule", "Million rows a second", "Times the baseline"],
        (row for name in arguments.workloads for row in measure(name, arguments.rows, cupy)),
    )


if __name__ == "__main__":
    main()
