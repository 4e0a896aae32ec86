"""Times contenders in turns, so that a machine's moods fall on all of them alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def race(
    contenders: Mapping[str, Callable[[], object]], turns: int = 5, turn_seconds: float = 0.1
) -> dict[str, float]:
    """Each contender's median seconds for a call, after one call to warm it up."""
    repeats = {name: _calls_that_fill(call, turn_seconds) for name, call in contenders.items()}
    laps: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(turns):
        for name, call in contenders.items():
            laps[name].append(_seconds(call, repeats[name]) / repeats[name])
    return {name: statistics.median(times) for name, times in laps.items()}


def _seconds(call: Callable[[], object], repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return time.perf_counter() - began


def _calls_that_fill(call: Callable[[], object], seconds: float) -> int:
    call()
    repeats = 1
    while (spent := _seconds(call, repeats)) < seconds / 10:
        repeats *= 10
    return max(1, round(repeats * seconds / spent))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time as they are measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
