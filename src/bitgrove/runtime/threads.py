"""Spreads a range of rows over threads."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from bitgrove.errors import OptionError

# A chunk lasts about this long: long enough to hide Python, short enough for Ctrl-C.
_CHUNK_SECONDS = 0.02

Work = Callable[[int, int], None]


def thread_count(requested: int | None) -> int:
    """By default, as many as the process's affinity and its container's quota allow."""
    if requested is None:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return max(1, min([usable or 1, *map(math.ceil, _quotas(Path("/")))]))
    if isinstance(requested, bool) or not hasattr(requested, "__index__") or requested < 1:
        raise OptionError(f"threads must be a positive integer or None, not {requested!r}")
    return int(requested)


# No library will do: `os` and psutil know no quotas, and joblib's loky reads only the root of the
# hierarchy, so it misses the limit of a systemd unit or a parent group, and is slow to import.
def _quotas(root: Path) -> Iterator[float]:
    """The limit, in cores, of each control group that the process is in, or is under."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / controllers
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((mount / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield quota / period


def run_in_chunks(work: Work, total: int, grain: int, threads: int) -> None:
    """Calls `work(start, stop)` over `range(total)`, starting at multiples of `grain`.

    The calling thread works too. Whatever it raises, no other is still working by then.
    """
    if total <= grain:
        if total:
            work(0, total)
        return
    # No other thread can run, or even start, once Python is shutting down.
    threads = 1 if sys.is_finalizing() else min(threads, -(-total // grain))
    job = _Job(work, total, grain, threads)
    try:
        _pool.ask(job, threads - 1)
        job.take_chunks()
        job.close()
    except BaseException:  # perhaps Ctrl-C, and perhaps in the middle of closing
        job.close()
        raise
    if job.errors:
        raise job.errors.pop(0)


class _Job:
    """Ctrl-C can come between any two steps, which a `Condition`, written in Python, cannot bear.

    A helper holds `work`, and so its buffers, for as long as it may write to them.
    """

    def __init__(self, work: Work, total: int, grain: int, threads: int) -> None:
        self.work: Work | None = work
        self.total, self.grain, self.threads = total, grain, threads
        self.errors: list[BaseException] = []
        self._next = 0
        self._helpers = 0
        self._lock = threading.Lock()
        self._departures: SimpleQueue[None] = SimpleQueue()

    def take_chunks(self) -> None:
        grains = 1
        while work := self.work:
            with self._lock:
                # Chunks shrink towards the end, so that the threads finish together.
                left = -(-(self.total - self._next) // self.grain)
                share = left if self.threads == 1 else max(1, left // (2 * self.threads))
                start = self._next
                stop = self._next = min(self.total, start + min(grains, share) * self.grain)
            if start == stop:
                return
            began = time.perf_counter()
            work(start, stop)
            pace = (time.perf_counter() - began) / (stop - start) * self.grain
            grains = max(1, min(16 * grains, int(_CHUNK_SECONDS / max(pace, 1e-9))))

    def help(self) -> None:
        with self._lock:
            self._helpers += 1
        try:
            self.take_chunks()
        except BaseException as error:
            self.work = None
            self.errors.append(error)
        finally:
            with self._lock:
                self._helpers -= 1
            self._departures.put(None)

    def close(self) -> None:
        """Hands out no more, and waits for the chunks in hand."""
        with self._lock:
            self.work, self._next = None, self.total
        while self._helpers:
            self._departures.get()


class _Pool:
    """Threads that last, so that each keeps its arena."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def ask(self, job: _Job, helpers: int) -> None:
        with self._lock, suppress(RuntimeError):  # no new threads: the caller does the work
            while self._size < helpers:
                threading.Thread(target=self._serve, name="bitgrove", daemon=True).start()
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
