"""A whole Pipeline against `Pipeline.predict`, and the cost of compiling what is large or wide.

python -m benchmarks.pipeline [--rows 100000] [--trees 500] [--forest rf-deep]
"""

import argparse
import os
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import bitgrove as bg
from benchmarks import workloads
from benchmarks.timing import print_table, race

NUMBERS = [f"x{k}" for k in range(12)]
WORDS = {"kind": 3, "region": 8, "channel": 15, "product": 50}  # with their numbers of values
TRAINING_ROWS = 20_000


def table(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers and strings, of which one in twenty is missing, and a target that needs both."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((rows, len(NUMBERS)))
    frame = pd.DataFrame(numbers, columns=NUMBERS)
    signal = np.sin(numbers * numbers[:, ::-1]).sum(axis=1) + rng.standard_normal(rows)
    for name, count in WORDS.items():
        codes = rng.integers(count, size=rows)
        frame[name] = np.array([f"{name} {k}" for k in range(count)])[codes]
        signal += rng.standard_normal(count)[codes]
    return frame.mask(rng.random(frame.shape) < 0.05), signal > np.median(signal)


def pipeline_of(booster: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="none"),
        OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (words, [*WORDS])), booster)


def pipelines(rows: int, trees: int) -> Iterator[Sequence[object]]:
    training = min(rows, TRAINING_ROWS)
    frame, y = table(training + rows)
    for make in (XGBClassifier, partial(LGBMClassifier, verbosity=-1)):
        booster = make(n_estimators=trees, learning_rate=0.05, n_jobs=1)
        pipeline = pipeline_of(booster).fit(frame[:training], y[:training])
        model = bg.compile(pipeline, threads=1)
        for batch in (frame[training:], frame[-1:]):
            np.testing.assert_array_equal(model.predict(batch), pipeline.predict(batch))
            calls = {"theirs": pipeline.predict, "ours": model.predict}
            theirs, ours = race({name: partial(f, batch) for name, f in calls.items()}).values()
            times = f"{theirs * 1e3:.2f}", f"{ours * 1e3:.2f}", f"{theirs / ours:.1f}x"
            yield type(booster).__name__, f"{len(batch):,}", *times


def compiling(name: str) -> Sequence[object]:
    """From the estimator to the first answer. Memory is traced in a run of its own."""
    workload = workloads.load(name)
    began = time.perf_counter()
    model = bg.compile(workload.model)
    model.predict(workload.rows[:2000])
    seconds, n_nodes = time.perf_counter() - began, len(model.trained.forest.left)
    del model
    tracemalloc.start()
    bg.compile(workload.model).predict(workload.rows[:2000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return name, f"{n_nodes:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f}"


def wide_kernels() -> Iterator[Sequence[object]]:
    """Seconds to the first answer of kernels that do something to each of many columns."""
    x = np.random.default_rng(0).standard_normal((2000, 400))
    frame, y = pd.DataFrame(x).add_prefix("x"), x.sum(axis=1) > 0
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), XGBClassifier()).fit(frame, y)
    forest = XGBClassifier().fit(computed := np.abs(x[:, :300] - x[:, 1:301]), y)
    whole, bare = bg.compile(pipeline), bg.compile(forest)
    cases = {
        "A Pipeline of 400 columns": (lambda t: whole.predict(t), pipeline.predict(frame)),
        "300 computed features": (
            lambda t: bare.predict([abs(t[f"x{k}"] - t[f"x{k + 1}"]) for k in range(300)]),
            forest.predict(computed),
        ),
    }
    for name, (function, expected) in cases.items():
        began, answer = time.perf_counter(), bg.kernel(function)(frame)
        seconds = time.perf_counter() - began
        np.testing.assert_array_equal(answer, expected)
        yield name, f"{seconds:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=workloads.ROWS)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--forest", default="rf-deep", choices=workloads.RECIPES)
    arguments = parser.parse_args()
    os.environ["BITGROVE_CACHE"] = "off"
    print_table(["Model", "Nodes", "Seconds", "Peak MB of arrays"], [compiling(arguments.forest)])
    print()
    print_table(["In a kernel", "Seconds"], wide_kernels())
    print()
    header = ["Booster, one thread", "Rows", "Pipeline.predict (ms)", "bitgrove (ms)", "Speed-up"]
    print_table(header, pipelines(arguments.rows, arguments.trees))


if __name__ == "__main__":
    main()
