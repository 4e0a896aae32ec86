"""What a new process pays: time to its first answer, and memory.

    python -m benchmarks.startup [--workloads xgb-d6 lgb-255] [--models 200] [--columns 10000]

Each figure comes from a process of its own, which imports no training library. Memory is the
resident set, so this needs Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import print_table

MB = 1e6


def resident_bytes(field: str = "VmRSS") -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


def first_answer(rows_file: str, *model_files: str) -> dict[str, float]:
    """Several files are blended."""
    times = [time.perf_counter()]
    import llvmlite.binding  # noqa: F401
    import numpy as np

    times.append(time.perf_counter())
    import bitgrove as bg

    file, *others = model_files
    read = bg.load if file.endswith(".bitgrove") else bg.compile
    model = read(bg.blend(model_files) if others else file, threads=1)
    times.append(time.perf_counter())
    model.predict(np.load(rows_file))
    times.append(time.perf_counter())
    return dict(zip(("floor", "read", "predict"), np.diff(times).tolist(), strict=True))


def wide_memory(model_file: str, rows: str) -> dict[str, float]:
    """What a thread's first call adds to the peak, once the model has its tables."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    import bitgrove as bg

    model = bg.compile(model_file, threads=1)
    X = np.random.default_rng(0).standard_normal((int(rows), model.n_features_in_), np.float32)
    model.predict(X)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes()
    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(model.predict, X).result()
    return {"bytes": resident_bytes("VmHWM") - before}


def many_models(folder: str) -> dict[str, float]:
    """The first model loads LLVM, so growth is counted after it. Time includes it."""
    import numpy as np

    import bitgrove as bg
    from bitgrove.runtime import jit

    X = np.random.default_rng(0).standard_normal((1000, 40), np.float32)
    began, sizes = time.perf_counter(), []
    for file in sorted(Path(folder).iterdir()):
        model = bg.compile(file, threads=1)
        for rows in (1000, 1):
            model.predict(X[:rows, : model.n_features_in_])
        del model
        sizes.append(resident_bytes())
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "bytes": sizes[-1] - sizes[0], "kernels": len(jit._objects)}


def in_new_process(
    measure: Any, *arguments: object, cache: Path, tables: bool = False
) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.startup", "--measure", measure.__name__]
    env = {**os.environ, "BITGROVE_CACHE": str(cache), "BITGROVE_CACHE_TABLES": "1" * tables}
    began = time.perf_counter()
    figures = json.loads(subprocess.check_output([*command, *map(str, arguments)], env=env))
    return {**figures, "process": time.perf_counter() - began}


def report_first_answers(names: list[str], rows: int, repeats: int, scratch: Path) -> None:
    import numpy as np

    import bitgrove as bg
    from benchmarks import workloads

    def lines() -> Any:
        for workload in map(workloads.load, names):
            np.save(scratch / "rows.npy", workload.rows[:rows])
            bg.compile(workload.file()).save(saved := scratch / "saved.bitgrove")
            caches = [scratch / f"{workload.name}-{repeat}" for repeat in range(repeats)]
            starts = [
                ("library's", "cold"),
                ("library's", "warm"),
                ("saved", "warm"),
                ("saved", ""),
                ("saved", "tables"),
            ]
            for kind, state in starts:
                file = saved if kind == "saved" else workload.file()
                runs = [
                    in_new_process(
                        first_answer,
                        scratch / "rows.npy",
                        file,
                        cache=cache,
                        tables=state in ("", "tables"),
                    )
                    for cache in caches
                ]
                medians = [statistics.median(run[part] for run in runs) for part in runs[0]]
                ratio = statistics.median((x["read"] + x["predict"]) / x["floor"] + 1 for x in runs)
                if state:  # else it has only filled the cache
                    yield [
                        workload.name,
                        kind,
                        state,
                        *(f"{1000 * s:,.0f}" for s in medians),
                        f"{ratio:.2f}x",
                    ]

    print(f"\nMilliseconds from a new process to its answer for {rows:,} rows\n")
    parts = ["NumPy and llvmlite", "Reading", "First call", "Whole process", "Over those imports"]
    print_table(["Model", "File", "Cache", *parts], lines())


def small_booster(seed: int, path: Path) -> None:
    """Libraries, objectives, widths, depths and numbers of trees all vary."""
    import numpy as np

    from benchmarks.workloads import TRAINERS

    rng = np.random.default_rng(seed)
    x = rng.standard_normal((500, rng.integers(3, 41)))
    y = np.sin(x).sum(axis=1)
    library, classifies = ("xgboost", "lightgbm")[seed % 2], rng.random() < 0.5
    settings: dict[str, Any] = {"max_depth": int(rng.integers(2, 8)), "nthread": 1}
    if classifies:
        y, settings["objective"] = y > 0, "binary:logistic" if library == "xgboost" else "binary"
    TRAINERS[library](x, y, int(rng.integers(5, 50)), **settings).save_model(path)


def report_many_models(count: int, scratch: Path) -> None:
    (folder := scratch / "models").mkdir()
    for seed in range(count):
        small_booster(seed, folder / f"{seed:04}.json")
    runs = {
        state: in_new_process(many_models, folder, cache=scratch / "models-cache")
        for state in ("cold", "warm")
    }
    print(f"\nCompiling, using and dropping {count} small models\n")
    print_table(
        ["Cache", "Seconds", "Growth, MB", "Kernels"],
        (
            [state, f"{run['seconds']:.1f}", f"{run['bytes'] / MB:.1f}", run["kernels"]]
            for state, run in runs.items()
        ),
    )


def report_wide_memory(columns: int, scratch: Path) -> None:
    import numpy as np

    from benchmarks.workloads import TRAINERS

    rng, file = np.random.default_rng(0), scratch / "wide.json"
    x, y = rng.standard_normal((1000, columns), np.float32), rng.standard_normal(1000)
    settings = {"colsample_bytree": 0.02, "max_bin": 16}  # trees then use most of the columns
    TRAINERS["xgboost"](x, y, max(1, columns // 10), **settings).save_model(file)
    used = in_new_process(wide_memory, file, 5000, cache=scratch / "wide-cache")["bytes"]
    print(f"\nOne more thread scoring {columns:,} columns takes {used / MB:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", default=["xgb-d6", "lgb-255"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--columns", type=int, default=10_000)
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        name, *arguments = given.measure
        measures = {each.__name__: each for each in (first_answer, wide_memory, many_models)}
        print(json.dumps(measures[name](*arguments)))
        return
    with tempfile.TemporaryDirectory() as folder:
        if given.workloads:
            report_first_answers(given.workloads, given.rows, given.repeats, Path(folder))
        if given.columns:
            report_wide_memory(given.columns, Path(folder))
        if given.models:
            report_many_models(given.models, Path(folder))


if __name__ == "__main__":
    main()
