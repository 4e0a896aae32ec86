"""Races bitgrove against its peers on one thread, at batch sizes from one row to a million."""

import argparse
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

import bitgrove as bg
from benchmarks import workloads
from benchmarks.peers import Predict, checked_peers
from benchmarks.timing import print_table, race

TABLED = (100_000, 64, 1)
PLOTTED = (1, 4, 16, 64, 256, 1000, 10_000, 100_000, 1_000_000)
# Beyond this a peer is only timed once, and only while it is the fastest.
LONG_BATCH = 100_000
# Peers qualify for the long batch at this size, since one that is slow on 64 may lead in bulk.
HEAT = 10_000

Times = dict[int, dict[str, float]]  # seconds for a row, by batch size and contender


def over_batches(predict: Predict, rows: np.ndarray, size: int) -> Callable[[], object]:
    """Each call takes the next batch, so that no branch predictor or cache learns one."""
    if size > len(rows):
        rows = np.resize(rows, (size, rows.shape[1]))
    batches = cycle([rows[at : at + size] for at in range(0, len(rows) - size + 1, size)])
    return lambda: predict(next(batches))


def checked_model(workload: workloads.Workload, **settings: object) -> bg.Model:
    """Compiled, with the library's raw scores bit for bit at each size of batch."""
    model, rows = bg.compile(workload.model, **{"threads": 1, **settings}), workload.rows[:10_000]
    match workload.library:
        case "xgboost":
            expected = workload.model.inplace_predict(rows, predict_type="margin")
        case "lightgbm":
            expected = workload.model.predict(rows, raw_score=True)
        case "catboost":
            expected = workload.model.predict(rows)
        case _:
            expected = workload.model.set_params(n_jobs=1).predict(rows)
    for size in PLOTTED[:-2]:
        np.testing.assert_array_equal(model.predict_raw(rows[:size]), expected[:size])
    np.testing.assert_array_equal(model.predict_raw(workload.rows)[: len(rows)], expected)
    return model


def measure(workload: workloads.Workload, sizes: list[int]) -> Times:
    contenders = checked_peers(workload) | {"bitgrove": checked_model(workload).predict}
    times: Times = {}
    for size in sorted(sizes):
        names = list(contenders)
        if size >= LONG_BATCH and times:  # those far behind at the last size are left out
            last = times[max(times)]
            names = [
                n
                for n in last
                if last[n] < (2 if size == LONG_BATCH else 1.01) * last[fastest_peer(last)]
            ]
        calls = {name: over_batches(contenders[name], workload.rows, size) for name in names}
        turns = 1 if size > LONG_BATCH else 3
        times[size] = {name: spent / size for name, spent in race(calls, turns).items()}
    return times


def fastest_peer(times: dict[str, float]) -> str:
    return min(times.keys() - {"bitgrove"}, key=times.__getitem__)


def lead(times: dict[str, float]) -> float:
    return times[fastest_peer(times)] / times["bitgrove"]


def cell(times: dict[str, float]) -> str:
    return f"{times['bitgrove'] * 1e9:,.0f} ns, **{lead(times):.1f}x** {fastest_peer(times)}"


def plot(results: dict[str, Times], path: Path) -> None:
    from matplotlib import pyplot

    rows = -(-len(results) // 4)
    figure, axes = pyplot.subplots(
        rows, 4, figsize=(12, 3 * rows), sharex=True, layout="constrained"
    )
    colours = {
        "bitgrove": "black",
        "own library": "C0",
        "oneDAL": "C1",
        "lignum": "C2",
        "ONNX Runtime": "C3",
    }
    lines = {}
    for panel, (workload, times) in zip(axes.flat, results.items(), strict=False):
        panel.set_title(workload)
        for name, colour in colours.items():
            if points := [(size, each[name] * 1e9) for size, each in times.items() if name in each]:
                (lines[name],) = panel.loglog(*zip(*points, strict=True), ".-", color=colour)
    figure.supxlabel("rows in a call")
    figure.supylabel("nanoseconds a row")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    parser.add_argument("--plot", type=Path, help="time every batch size, and draw this picture")
    arguments = parser.parse_args()
    results: dict[str, Times] = {}

    def rows() -> Iterator[list[str]]:
        for name in arguments.workloads:
            times = results[name] = measure(
                workloads.load(name), PLOTTED if arguments.plot else (*TABLED, HEAT)
            )
            cells = [cell(times[size]) for size in TABLED]
            worst = min(times, key=lambda size: lead(times[size]))
            yield [name, *cells, f"{lead(times[worst]):.1f}x at {worst:,}"]

    print_table(
        ["Workload", *(f"{n:,} rows" if n > 1 else "1 row" for n in TABLED), "Least lead"], rows()
    )
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
