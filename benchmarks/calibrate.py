"""Measures what each kind of step costs on each kind of machine that this one can stand for.

The plans of each model race at several sizes of batch. The prices are those that best explain
the ratios within each race, since a shared machine changes its speed between races, without
straying far from their estimates. All errors are logarithms, so no step is ever free.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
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
SIZES = (1, 4, 16, 32, 64, 128, 256, 2048)
CYCLES_A_SECOND = 3e9  # a nominal clock: only the ratios of prices choose a plan
CALL_CYCLES = 1000
HOPELESS = 5  # a plan that is estimated to be this much slower than the best is not timed
# Against the error of one ratio: that of a price from its estimate, and of a race's overall time.
PULL, ANCHOR = 0.2, 0.15


class Race(NamedTuple):
    estimated: np.ndarray  # cycles, by plan and kind of step
    taken: np.ndarray  # cycles, by plan

    def predicted(self, factors: np.ndarray) -> np.ndarray:
        return self.estimated @ factors + CALL_CYCLES

    def errors(self, factors: np.ndarray) -> np.ndarray:
        """A plan counts for less, the further it is from winning."""
        errors = np.log(self.predicted(factors) / self.taken)
        weights = self.taken.min() / self.taken
        common = np.average(errors, weights=weights)
        return np.append((errors - common) * np.sqrt(weights), ANCHOR * common)

    def regret(self, factors: np.ndarray) -> float:
        """The time of the plan that would be chosen, over the best."""
        return self.taken[self.predicted(factors).argmin()] / self.taken.min()


def run_race(entrants: list[tuple[np.ndarray, Callable[[], object]]]) -> Race:
    estimated, calls = zip(*entrants, strict=True)
    seconds = race(dict(enumerate(calls)), turns=9, turn_seconds=0.004)
    return Race(np.array(estimated), np.array([*seconds.values()]) * CYCLES_A_SECOND)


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


def plan_races(workload: workloads.Workload, cpu: str) -> Iterator[Race]:
    model = bg.compile(workload.model)
    plans = [
        (plan, bg.compile(model, threads=1, options=options).predict_raw)
        for options, plan in forced_plans(model.trained.forest, cpu)
    ]
    for rows in SIZES:
        least = min(estimated_cycles(plan, rows).sum() for plan, _ in plans)
        yield run_race(
            [
                (cycles, over_batches(predict, workload.rows[:20_000], rows))
                for plan, predict in plans
                if (cycles := estimated_cycles(plan, rows)).sum() < HOPELESS * least
                or (plan.strategy.name, rows) == ("walk", 256)
            ]
        )


def leaf_races(workload: workloads.Workload, cpu: str) -> Iterator[Race]:
    """No option forces where leaves are looked up, so this times the same plan in both ways.

    The choice holds at every size, so the race counts once for each.
    """
    options = bg.Options(cpu=cpu, strategy="sliced", block_rows=512)
    forest = bg.compile(workload.model).trained.forest
    (plan,) = CpuTarget(options).planner(forest, F32).plans
    if plan.strategy.name != "sliced":
        return
    most = max(16, 1 << int(plan.strategy.slicing.trees.planes.max()))
    if most > 256 or not plan.strategy.slicing.permutes(most):
        return
    entrants = []
    for size in (0, most):
        with patch.object(Slicing, "register_leaves", size):
            predict = bg.compile(workload.model, threads=1, options=options).predict_raw
            call = over_batches(predict, workload.rows[:20_000], SIZES[-1])
            call()
            (plan,) = CpuTarget(options).planner(forest, F32).plans
            entrants.append((estimated_cycles(plan, SIZES[-1]), call))
    yield from [run_race(entrants)] * len(SIZES)


def fit(races: list[Race]) -> np.ndarray:
    """Each price over its estimate."""

    def errors(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([*(each.errors(np.exp(logs)) for each in races), PULL * logs])

    return np.exp(least_squares(errors, np.zeros(len(ESTIMATES))).x)


def runnable_cpus() -> list[str]:
    """One name for each level. The host's own goes by its own name."""
    host, names = cpus.host_cpu(), {level: name for name, level in reversed(cpus.LEVELS.items())}
    return [
        host.name if level is host.level else name
        for level, name in names.items()
        if level.architecture == host.level.architecture and level.features <= host.level.features
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cpus", nargs="*", default=runnable_cpus())
    path = Path(cpus.__file__).with_name("prices.json")
    for cpu in parser.parse_args().cpus:
        races = [
            each
            for workload in map(workloads.load, MODELS)
            for each in (*plan_races(workload, cpu), *leaf_races(workload, cpu))
        ]
        factors, machine = fit(races), cpus.find_cpu(cpu).machine.name
        prices = (factors * list(ESTIMATES.values())).round(3).tolist()
        measured = {machine: dict(zip(ESTIMATES, prices, strict=True))}
        path.write_text(json.dumps(json.loads(path.read_text()) | measured, indent=1) + "\n")
        near = sum(each.regret(factors) <= 1.1 for each in races)
        print(f"{machine}: the choice is within 10% of the best in {near} of {len(races)} races")


if __name__ == "__main__":
    main()
