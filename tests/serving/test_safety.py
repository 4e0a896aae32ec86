"""These need no training library, so they run on every build of Python."""

import gc
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.runtime.arena import ARENA
from tests.forest.random_forests import random_forest
from tests.models import trained_model
from tests.serving.support import ODD_VALUES, general, outcome

FOREST = random_forest(np.random.default_rng(0), features=2)


@pytest.fixture
def model():
    return bg.Model(trained_model(FOREST), threads=1)


def kernel_of(model):
    return bg.kernel(lambda r: (model.predict([r.a, r.b]), r.town, r.town == "Oslo"), threads=1)


def test_odd_values_get_the_general_routes_answer_or_refusal(model):
    model.predict({"a": 0.5, "b": 0.5}), model.predict([[0.5, 0.5]])
    for value in ODD_VALUES:
        for X in ({"a": value, "b": 0.5}, [[0.5, value]]):
            assert outcome(model.predict, X) == outcome(general(model, "predict"), X)


def test_ten_million_calls_leak_no_reference_and_no_byte(model):
    kernel, town, number = kernel_of(model), "".join(["Li", "ma"]), float("0.25")
    row, rows = {"a": number, "b": None, "town": town}, [{"a": number, "b": 1}] * 3
    large, declined = rows * 200, {"a": number, "b": np.float32(1)}
    pair = {"a": number, "b": None}
    watched = row, rows, rows[0], pair, town, number, declined, np.dtype("f4"), np.dtype("f8")

    def traffic(calls):
        for _ in range(calls // 100):
            kernel(row), model.predict(rows)
        for _ in range(1000):
            model.predict(large)
            assert model._predict.fast(declined, ARENA.start) is None
        for _ in range(calls):
            model.predict(pair)
        gc.collect()
        return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks()

    model.predict({"a": 0.5, "b": 0.5})
    counts, blocks = traffic(100_000)
    later_counts, later_blocks = traffic(10_000_000)
    assert later_counts == counts
    assert later_blocks - blocks < 100

    tracemalloc.start()  # which also sees memory that is no object's, but is too slow for them all
    try:
        before = (traffic(10_000), tracemalloc.get_traced_memory()[0])[1]
        traffic(200_000)
        assert tracemalloc.get_traced_memory()[0] - before < 2000
    finally:
        tracemalloc.stop()


def test_another_thread_may_change_a_request_at_any_moment(model):
    kernel, row, done = kernel_of(model), {"a": 0.5, "b": 1.5, "town": "Oslo"}, threading.Event()
    rows = [row] * 5
    sound = [outcome(kernel, row | {"a": a})[1][0] for a in (0.5, -2.0)]
    kernel(rows)

    def meddle():
        for k in iter(lambda: done.is_set(), True):
            row["a"], row["town"] = float("-2"), f"town {k}"
            rows.pop(), row.pop("b")
            row["b"], row["a"] = float("1.5"), float("0.5")
            rows.append(row)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    (thread := threading.Thread(target=meddle)).start()
    try:
        for _ in range(3000):
            outcome(kernel, rows)
            kind, answer = outcome(kernel, row)
            assert issubclass(kind, bg.Error) or answer[0] in sound
    finally:
        done.set(), thread.join(), sys.setswitchinterval(interval)


def test_threads_that_meet_new_strings_at_once_agree_on_them(model):
    kernel, wrong = bg.kernel(lambda r: (r.a == r.b, r.a)), []

    def work():
        wrong.extend(k for k in range(3000) if kernel({"a": str(k), "b": str(k)}) != (True, str(k)))

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert wrong == []
