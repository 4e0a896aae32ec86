"""Times SHAP values on one core, beside the training library and Woodelf: microseconds a row."""

import argparse
import importlib.util
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bitgrove as bg
from benchmarks import workloads
from benchmarks.timing import print_table, race

MODELS = ["xgb-d6", "xgb-7class", "xgb-small", "lgb-flights", "lgb-255", "xgb-d10", "cat-d6"]
ROWS, LIBRARY_ROWS, CATBOOST_ROWS, BACKGROUND_ROWS = 4096, 32, 20_000, 1000
# Woodelf needs many rows to spread its set-up over, and so gets only some of the trees.
WOODELF_TREES = {"xgb-d6": 20, "xgb-small": 40, "xgb-d10": 2, "lgb-255": 2}


def library(workload: workloads.Workload, keyword: str = "pred_contribs") -> Callable:
    model = workload.model
    if workload.library == "xgboost":
        import xgboost

        model.set_param({"nthread": 1})
        return lambda rows: model.predict(xgboost.DMatrix(rows), **{keyword: True})
    if workload.library == "lightgbm":
        return partial(model.predict, pred_contrib=True, num_threads=1)
    import catboost

    return lambda rows: model.get_feature_importance(
        catboost.Pool(rows), "ShapValues", thread_count=1
    )


def check(ours: np.ndarray, theirs: np.ndarray) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())


def for_a_row(rows: np.ndarray, **contenders: tuple[Callable, int]) -> list[float]:
    """Each contender comes with its number of rows."""
    calls = {name: partial(call, rows[:count]) for name, (call, count) in contenders.items()}
    seconds = race(calls, turns=3)
    return [seconds[name] / count * 1e6 for name, (_, count) in contenders.items()]


def woodelf(workload: workloads.Workload) -> float:
    """Its time for the first trees, scaled up by the number of leaves."""
    from woodelf import WoodelfExplainer

    trees, model = WOODELF_TREES[workload.name], workload.model
    if workload.library == "xgboost":
        part = model[:trees]
    else:
        part = type(model)(model_str=model.model_to_string(num_iteration=trees))
    began, ours = time.perf_counter(), bg.compile(part)
    values = WoodelfExplainer(part).shap_values(pd.DataFrame(workload.rows), verbose=False)
    spent = time.perf_counter() - began
    check(ours.contributions(workload.rows[:99])[:, :-1], values[:99])
    whole, own = (len(x.trained.forest.leaf_values) for x in (bg.compile(model), ours))
    return spent * whole / own / len(workload.rows) * 1e6


def measure(name: str) -> Iterator[str]:
    workload = workloads.load(name)
    rows, model, theirs = workload.rows, bg.compile(workload.model, threads=1), library(workload)
    began, first = time.perf_counter(), model.contributions(rows[:512])
    yield from (name, f"{time.perf_counter() - began:.1f}")
    check(first[:LIBRARY_ROWS], theirs(rows[:LIBRARY_ROWS]))
    many = CATBOOST_ROWS if workload.library == "catboost" else LIBRARY_ROWS
    bulk, slow = for_a_row(rows, ours=(model.contributions, ROWS), theirs=(theirs, many))
    yield from (f"{bulk:.2f}", f"{slow / bulk:,.0f}x")
    has_woodelf = name in WOODELF_TREES and importlib.util.find_spec("woodelf")
    yield f"{woodelf(workload) / bulk:.0f}x" if has_woodelf else ""
    one, slow = for_a_row(rows, ours=(model.contributions, 1), theirs=(theirs, 1))
    yield f"{one:,.0f}, {slow / one:,.0f}x"


def variants(name: str) -> Iterator[str]:
    workload = workloads.load(name)
    rows, model = workload.rows, bg.compile(workload.model, threads=1)
    against = partial(model.contributions, background=rows[-BACKGROUND_ROWS:])
    theirs = library(workload, "pred_interactions")
    check(model.interactions(rows[:4]), theirs(rows[:4]))
    check(against(rows[:99]).sum(axis=-1), model.predict_raw(rows[:99]))
    plain, background, pairs, slow = for_a_row(
        rows,
        plain=(model.contributions, ROWS),
        background=(against, ROWS),
        pairs=(model.interactions, 512),
        theirs=(theirs, 8),
    )
    yield from (name, f"{background / plain:.2f}x", f"{pairs:,.0f}", f"{slow / pairs:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=MODELS)
    names = parser.parse_args().workloads
    with threadpool_limits(1):
        header = ["Workload", "First call, s", "In bulk", "Library", "Woodelf", "One row, and lead"]
        print_table(header, ([*measure(name)] for name in names))
        print()
        header = ["Workload", "Time with a background", "Interactions", "Library"]
        print_table(
            header, ([*variants(name)] for name in names if name in ("xgb-d6", "xgb-small"))
        )


if __name__ == "__main__":
    main()
