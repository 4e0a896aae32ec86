"""`bg.iterate` and `bg.scan`, against the same steps in a Python loop."""

from collections import namedtuple
from itertools import accumulate

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import bitgrove as bg
from tests.language.engines import assert_same, native, run

X = np.random.default_rng(0).uniform(1, 9, (21, 4))


def in_python(step, state, times):
    for _ in range(times):
        state = step(state)
    return state


STEPS = {
    "elementwise": lambda x: lambda s: (s + x / s) / 2,
    "along rows": lambda x: (
        lambda s: s + x - s.max(axis=1)[:, None] if isinstance(s, np.ndarray) else s + x - s.max()
    ),
    "across rows": lambda x: lambda s: np.roll(s, 1, 0) * 0.5 + x,
    "everything": lambda x: lambda s: s / np.max(s) + x,
    "sorting": lambda x: lambda s: np.sort(s, 1) * x % 7,
    "scanning": lambda x: lambda s: np.cumsum(s, 1) / x,
}


@pytest.mark.parametrize("times", [0, 1, 5])
@pytest.mark.parametrize("name", STEPS)
def test_iterate_is_a_python_loop(name, times):
    got = native(lambda x, n: bg.iterate(STEPS[name](x), x, n), X, times)
    assert_same(got, in_python(STEPS[name](X), X, times))


def test_a_state_takes_the_type_and_axes_that_its_steps_give_it():
    def kernel(x):
        return bg.iterate(
            lambda s: {"a": s["b"], "b": s["a"] + x, "n": s["n"] + 1}, {"n": 0, "a": 0, "b": 1}, 3
        )

    got = native(kernel, np.float32([1, 2]))
    assert_same(got["a"], np.float32([2, 3]))
    assert_same(got["b"], np.float32([2, 4]))
    assert got["n"] == 3


def test_parts_of_a_state_may_lie_on_different_arrays():
    Pair = namedtuple("Pair", "x y")

    def kernel(x, y):
        return bg.iterate(lambda s: Pair(s.x * 2, s.y + s.x.sum()), Pair(x, y), 2)

    assert run(kernel, [1, 2], [0, 0, 1]) == ([4, 8], [9, 9, 10])


def test_each_row_may_take_its_own_number_of_steps():
    assert run(lambda x, n: bg.iterate(lambda s: s * 2, x, n), [1, 1, 3], [0, 4, 1]) == [1, 16, 6]


def test_loops_nest():
    def kernel(x):
        return bg.iterate(lambda s: bg.iterate(lambda t: t + s, x, 3), x, 2)

    assert run(kernel, [1, 2]) == [13, 26]


def test_scan_gives_the_state_after_each_item():
    def step(balance, payment):
        return bg.maximum(balance + payment, 0)

    lists = [[3, -5, 2, 2], [], [-1]]
    expected = [list(accumulate(x, lambda a, b: max(a + b, 0), initial=0))[1:] for x in lists]
    assert run(lambda x: bg.scan(step, 0, x), lists) == expected
    assert run(lambda x: bg.scan(step, 0, x), lists[0]) == expected[0]
    assert_same(native(lambda x: bg.scan(step, 0, x, axis=0), X), X.cumsum(0))


def test_scan_takes_records_and_keeps_nulls_and_strings():
    def kernel(visits):
        def step(state, visit):
            shop, streak = state
            return visit.shop, bg.where(visit.shop == shop, streak + visit.n, visit.n)

        return bg.scan(step, (None, 0), visits)

    visits = [{"shop": shop, "n": 2} for shop in ("a", "a", None, "b", "b")]
    assert run(kernel, visits) == (["a", "a", None, "b", "b"], [2, 4, 2, 2, 4])


def test_scan_starts_each_list_from_its_own_state():
    def kernel(start, x, y):
        return bg.scan(lambda s, xy: s * xy[0] + xy[1], start, (x, y))

    assert run(kernel, [1, 10], [[2, 3], [4]], [[0, 1], [5]]) == [[2, 7], [45]]


def test_a_step_may_call_a_kernel():
    @bg.kernel
    def halved(x, floor):
        return bg.maximum(x / 2, floor)

    assert run(lambda x: bg.iterate(lambda s: halved(s, 1.5), x, 3), [32, 4]) == [4, 1.5]


@pytest.fixture(scope="module")
def regressor():
    return GradientBoostingRegressor(n_estimators=5, random_state=0).fit(X, X @ [1, 0.5, -0.5, 0])


def forecast_in_python(regressor, history, steps):
    lags, days = history[:, :3], []
    for day in range(steps):
        days.append(regressor.predict(np.column_stack([lags, np.full(len(lags), day % 7)])))
        lags = np.column_stack([days[-1], lags[:, :2]])
    return np.column_stack(days)


def forecaster(regressor, steps):
    model = bg.compile(regressor)

    def kernel(history):
        def step(lags, day):
            return model.predict([*lags, day % 7]), *lags[:2]

        return bg.scan(step, tuple(history[:, k] for k in range(3)), range(steps))[0]

    return kernel


def test_a_forest_runs_in_a_loop(regressor):
    assert_same(native(forecaster(regressor, 4), X), forecast_in_python(regressor, X, 4))
    history = np.tile(X, (300, 1))
    got = bg.kernel(forecaster(regressor, 56), threads=2)(history)
    assert_same(got, forecast_in_python(regressor, history, 56))


def test_more_steps_add_no_code(regressor):
    short, long = (bg.kernel(forecaster(regressor, n)).inspect(X)[0].graph for n in (20, 500))
    assert len(short.nodes) == len(long.nodes)


def test_a_forest_runs_along_ragged_lists(regressor):
    model = bg.compile(regressor)
    lists = [[1.0, 8.0, 3.0], [], [5.0], [9.0, 2.0]]
    got = run(lambda x: bg.scan(lambda s, x: model.predict([s, x, x, s]), 4.0, x), lists)

    def step(s, x):
        return regressor.predict([[s, x, x, s]])[0]

    assert got == [list(accumulate(x, step, initial=4.0))[1:] for x in lists]


def escapes(x):
    seen = []
    bg.iterate(lambda s: seen.append(s) or s, x, 2)
    return seen[0]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: bg.iterate(lambda s: s, x, -1), "whole number"),
        (lambda x: bg.iterate(lambda s: s, x, x.sum() - 9), "must not be negative"),
        (lambda x: bg.iterate(lambda s: s[0], (x, x), 2), "a tuple of 2, not one value"),
        (lambda x: bg.iterate(lambda s: None, x, 2), "one value, not None"),
        (lambda x: bg.iterate(lambda s: {"b": x}, {"a": x}, 2), "a dict of 'a', not"),
        (lambda x: bg.iterate(lambda s: s.filter(s > 1).sum(), x, 2), "state of a loop"),
        (lambda x: bg.scan(lambda s, item: s + x, 0, x), "the state runs along"),
        (lambda x: bg.scan(lambda s, item: item + s.sum(), 0, x), "cannot combine the states"),
        (escapes, "used after the loop"),
    ],
)
def test_refusals_name_the_line(kernel, message):
    with pytest.raises(bg.Error, match=rf"test_loops.py:\d+: .*{message}"):
        bg.kernel(kernel)([[1, 2], [3]])
