"""Measures what each kind of step costs on each level of CPU that this machine can run.

Every plan of every model is timed at several sizes of batch. The prices are those that best
explain the times without straying far from their estimates. Both errors are logarithms of
ratios, so no step is ever free.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import least_squares

import bitgrove as bg
from benchmarks import workloads
from benchmarks.forests import over_batches
from benchmarks.timing import race
from bitgrove.forest.forest import Forest
from bitgrove.loops.types import F32
from bitgrove.targets.cpu import cpus
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.planner import Plan
from bitgrove.traversal.prices import ESTIMATES
from bitgrove.traversal.sliced.strategy import Slicing

MODELS = [*workloads.CALIBRATION, "xgb-d3", "xgb-d8", "lgb-63", "cat-d9", "rf-d12"]
SIZES = (1, 4, 16, 32, 64, 256, 2048)
CYCLES_A_SECOND = 3e9  # a nominal clock: only the ratios of prices choose a plan
CALL_CYCLES = 1000
HOPELESS = 5  # a plan that is estimated to be this much slower than the best is not timed
PULL = 0.3  # of each price towards its estimate, against the error of one time

Sample = tuple[np.ndarray, float]  # the cycles that each kind of step is estimated at, and taken


def estimated_cycles(plan: Plan, rows: int) -> np.ndarray:
    per_block, per_row = plan.strategy.steps(plan.block_rows)
    blocks, paid_rows = -(-rows // plan.block_rows), rows + -rows % plan.cost.vector_rows
    counts = [blocks * per_block.get(k, 0) + paid_rows * per_row.get(k, 0) for k in ESTIMATES]
    return np.multiply(counts, list(ESTIMATES.values()))


def forced_plans(forest: Forest, cpu: str | None) -> Iterator[tuple[bg.Options, Plan]]:
    """Each plan that the planner weighs, and the walk with each number of cached levels."""

    def plans(options: bg.Options) -> list[Plan]:
        return CpuTarget(options).planner(forest, F32).plans

    for plan in plans(bg.Options(cpu=cpu)):
        if (name := plan.strategy.name) != "walk":
            block_rows = None if name == "lanes" else plan.block_rows
            yield bg.Options(cpu=cpu, strategy=name, block_rows=block_rows), plan
    for levels in (2, 4, 6):
        options = bg.Options(cpu=cpu, strategy="walk", passes={"tree-level-cache.levels": levels})
        yield options, plans(options)[0]


def samples(workload: workloads.Workload, cpu: str) -> Iterator[Sample]:
    plans = list(forced_plans(bg.compile(workload.model).trained.forest, cpu))
    least = {rows: min(estimated_cycles(plan, rows).sum() for _, plan in plans) for rows in SIZES}
    for options, plan in plans:
        predict = bg.compile(workload.model, threads=1, options=options).predict_raw
        calls = {
            rows: over_batches(predict, workload.rows[:20_000], rows)
            for rows in SIZES
            if estimated_cycles(plan, rows).sum() < HOPELESS * least[rows]
            or (options.strategy, rows) == ("walk", 256)
        }
        for rows, seconds in race(calls, turns=5, turn_seconds=0.005).items():
            yield estimated_cycles(plan, rows), seconds * CYCLES_A_SECOND


def leaf_samples(workload: workloads.Workload, cpu: str) -> Iterator[Sample]:
    """No option forces where leaves are looked up, so this times the same plan in both ways.

    Each time weighs as much as all the sizes of another plan.
    """
    options = bg.Options(cpu=cpu, strategy="sliced", block_rows=512)
    forest = bg.compile(workload.model).trained.forest
    (plan,) = CpuTarget(options).planner(forest, F32).plans
    if plan.strategy.name != "sliced":
        return
    most = max(16, 1 << int(plan.strategy.slicing.trees.planes.max()))
    if most > 256 or not plan.strategy.slicing.permutes(most):
        return
    calls, cycles = {}, {}
    for size in (0, most):
        with patch.object(Slicing, "register_leaves", size):
            predict = bg.compile(workload.model, threads=1, options=options).predict_raw
            calls[size] = over_batches(predict, workload.rows[:20_000], SIZES[-1])
            calls[size]()
            (plan,) = CpuTarget(options).planner(forest, F32).plans
            cycles[size] = estimated_cycles(plan, SIZES[-1])
    for size, seconds in race(calls, turns=9, turn_seconds=0.005).items():
        yield from [(cycles[size], seconds * CYCLES_A_SECOND)] * len(SIZES)


def fit(measured: list[Sample]) -> tuple[dict[str, float], np.ndarray]:
    """The prices, and each sample's predicted time over its real one."""
    shares = np.array([estimated / cycles for estimated, cycles in measured])
    call = np.array([CALL_CYCLES / cycles for _, cycles in measured])

    def errors(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([np.log(shares @ np.exp(logs) + call), PULL * logs])

    factors = np.exp(least_squares(errors, np.zeros(len(ESTIMATES))).x)
    prices = factors * list(ESTIMATES.values())
    return dict(zip(ESTIMATES, prices.round(3).tolist(), strict=True)), shares @ factors + call


def runnable_cpus() -> list[str]:
    """One name for each level."""
    host, names = (
        cpus.host_cpu().level,
        {level: name for name, level in reversed(cpus.LEVELS.items())},
    )
    return [
        name
        for level, name in names.items()
        if level.architecture == host.architecture and level.features <= host.features
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cpus", nargs="*", default=runnable_cpus())
    path = Path(cpus.__file__).with_name("prices.json")
    for cpu in parser.parse_args().cpus:
        measured = [
            each
            for workload in map(workloads.load, MODELS)
            for each in (*samples(workload, cpu), *leaf_samples(workload, cpu))
        ]
        prices, ratios = fit(measured)
        level = cpus.find_cpu(cpu).machine.name
        path.write_text(json.dumps(json.loads(path.read_text()) | {level: prices}, indent=1) + "\n")
        low, high = np.percentile(ratios, [10, 90])
        print(f"{level}: of {len(ratios)} estimates, 80% are {low:.2f} to {high:.2f} of the time")


if __name__ == "__main__":
    main()
