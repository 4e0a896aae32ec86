import os
import threading
import time

import pytest

from bitgrove.errors import OptionError
from bitgrove.runtime import threads
from bitgrove.runtime.threads import run_in_chunks, thread_count


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize(("total", "grain"), [(0, 4), (3, 4), (4, 4), (5, 4), (100_001, 16)])
def test_chunks_cover_the_range_once_and_start_on_the_grain(total, grain, count):
    chunks = []
    run_in_chunks(lambda *chunk: chunks.append(chunk), total, grain, count)
    assert [row for chunk in sorted(chunks) for row in range(*chunk)] == list(range(total))
    assert all(start % grain == 0 and start < stop for start, stop in chunks)


def test_slow_work_stays_in_small_chunks():
    sizes = []

    def work(start, stop):
        sizes.append(stop - start)
        time.sleep(0.015 * (stop - start))

    run_in_chunks(work, 8, 1, 1)
    assert sizes == [1] * 8


def test_as_many_threads_work_at_once_as_were_asked_for():
    together, seen = threading.Barrier(4, timeout=60), set()

    def work(start, stop):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            together.wait()

    run_in_chunks(work, 1000, 1, 4)
    assert len(seen) == 4


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_stops_the_job_and_is_raised_once_all_are_idle(in_caller, error):
    caller, together, finished = threading.get_ident(), threading.Barrier(2, timeout=60), []

    def work(start, stop):
        if start < 2:
            together.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise error
        time.sleep(0.05)
        finished.append(start)

    with pytest.raises(error):
        run_in_chunks(work, 1000, 1, 2)
    assert 1 <= len(finished) < 100


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    sizes = []
    run_in_chunks(lambda start, stop: sizes.append(stop - start), 100, 1, 4)
    assert sum(sizes) == 100


V1 = "cpu,cpuacct/pod/cpu.cfs_"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/b/cpu.max": "4 1", "a/cpu.max": "2 1", "c/cpu.max": "1 1"}, [4, 2]),
        ("0::/seen/only/outside", {"cpu.max": "3 1"}, [3]),
        ("3:cpu,cpuacct:/pod", {V1 + "quota_us": "50000\n", V1 + "period_us": "100000\n"}, [0.5]),
        ("3:cpu,cpuacct:/pod", {V1 + "quota_us": "-1\n", V1 + "period_us": "100000\n"}, []),
        ("2:cpuset:/\nnonsense", {"cpu.max": "1 0"}, []),
        (None, {}, []),
    ],
)
def test_quotas(tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(threads._quotas(tmp_path)) == expected


@pytest.mark.parametrize(("quotas", "expected"), [([], 6), ([2.5, 9], 3), ([0.1], 1), ([9], 6)])
def test_the_default_is_the_least_of_affinity_and_quotas(monkeypatch, quotas, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(threads, "_quotas", lambda _: quotas)
    assert (thread_count(None), thread_count(40)) == (expected, 40)


@pytest.mark.parametrize("requested", [0, -1, 1.0, True, "2"])
def test_bad_counts(requested):
    with pytest.raises(OptionError, match="positive integer"):
        thread_count(requested)
