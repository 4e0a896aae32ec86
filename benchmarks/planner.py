"""The time of the planner's own choice over that of the best forced plan, at each size of batch."""

import argparse
from collections.abc import Iterator

import bitgrove as bg
from benchmarks import workloads
from benchmarks.calibrate import HOPELESS, forced_plans
from benchmarks.forests import checked_model, over_batches
from benchmarks.timing import print_table, race

SIZES = (1, 4, 8, 16, 32, 64, 128, 256, 1024, 4096)


def ratios(name: str) -> Iterator[str]:
    workload = workloads.load(name)
    auto = checked_model(workload)
    plans = dict(enumerate(forced_plans(auto.trained.forest, None)))
    models = {k: bg.compile(auto, threads=1, options=each) for k, (each, _) in plans.items()}
    for rows in SIZES:
        cycles = {k: plan.cost.cycles(rows) for k, (_, plan) in plans.items()}
        rivals = {k: models[k] for k in plans if cycles[k] < HOPELESS * min(cycles.values())}
        calls = {
            k: over_batches(model.predict_raw, workload.rows, rows)
            for k, model in {"auto": auto, **rivals}.items()
        }
        seconds = race(calls, turns=15, turn_seconds=0.004)
        yield f"{seconds.pop('auto') / min(seconds.values()):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.HEADLINE))
    names = parser.parse_args().workloads
    print_table(["Workload", *(f"{rows:,}" for rows in SIZES)], ([n, *ratios(n)] for n in names))


if __name__ == "__main__":
    main()
