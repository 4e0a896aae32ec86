from typing import NamedTuple, TypedDict

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.runtime.forms import MOST_REMEMBERED
from tests.serving.sources import ROWS, source
from tests.serving.support import Fields, Row, general_kernel, odd_row, outcome, records, sound_row


def decision(r):
    band = bg.when(r.debt > 1).then("high").when(r.town == "Lima").then(r.town).otherwise("low")
    return {"band": band, "sum": (r.age + r.shop, r.debt * bg.lookup({"Oslo": 2.0}, r.town, 1.0))}


def scorer(name):
    model = bg.compile(source(name))
    return lambda r: (model.predict_proba(r)[..., 1], model.predict(r))


@pytest.mark.parametrize("name", ["decision", "pipeline", "catboost"])
def test_both_routes_give_one_answer_or_one_refusal(name, routes):
    rng = np.random.default_rng(1)
    kernel = bg.kernel(decision if name == "decision" else scorer(name), threads=1)
    calls, kinds = 0, records(rng)
    for kind, make in kinds.items():
        for draw in (sound_row, *[odd_row if name == "decision" else with_nulls] * 25):
            rows = [make(sound_row(rng)), make(draw(rng))]
            for X in (rows[1], rows)[: 1 + (kind != "named tuple")]:
                expected = outcome(general_kernel(kernel), X)
                before = routes.general
                assert [outcome(kernel, X), outcome(kernel, X)] == [expected] * 2, X
                calls += routes.general - before < 2
    assert calls > 100


def with_nulls(rng):
    name = rng.choice(["age", "debt", "town", "shop"])
    return sound_row(rng) | {name: [None, 3, "Nowhere"][rng.integers(2) * (1 + (name == "town"))]}


def test_nulls_key_order_extra_keys_and_integers_compile_nothing(routes):
    kernel = bg.kernel(decision)
    kernel(ROWS[0]), kernel(ROWS[:2])
    before = routes.loaded, routes.general
    row = {"id": object(), "shop": 2, "town": None, "debt": 3, "age": None}
    assert kernel(row) == {"band": "high", "sum": (None, 3.0)}
    assert kernel([row, row])["sum"][1].tolist() == [3.0, 3.0]
    assert (routes.loaded, routes.general) == before


def test_a_model_finds_a_records_fields_by_name_or_in_order(routes):
    named, unnamed = (bg.compile(source(name)) for name in ("numbers", "unnamed"))
    row = {"age": 30.0, "debt": 1.5, "shop": 1.0}
    other = dict(reversed(row.items()))
    for model, loads in ((named, 0), (unnamed, 1)):
        kernel = bg.kernel(raw_of(model))
        expected = [model.predict_raw(x)[0] for x in (row, other)]
        assert kernel(row) == expected[0]
        before = routes.loaded
        assert kernel(other) == expected[1]
        assert routes.loaded - before == loads


def raw_of(model):
    return lambda r: model.predict_raw(r)


def test_a_kernel_that_looks_at_the_names_sees_each_calls_own():
    optional = bg.kernel(lambda r: r.a + (r.b if "b" in r else 100))
    whole = bg.kernel(lambda r: r)
    for row in [{"a": 1}, {"a": 1, "b": 2}, {"a": 1, "c": 2}, {"b": 2, "a": 1}] * 2:
        assert optional(row) == row["a"] + row.get("b", 100)
        assert list(whole(row).items()) == list(row.items())


def test_an_answer_keeps_its_type_whatever_comes_later():
    kernel = bg.kernel(lambda r: r.a * 2)
    types = [type(kernel({"a": a})) for a in (1, 1.5, 1, 1.5, 1)]
    assert types == [np.int64, np.float64, np.int64, np.float64, np.int64]


class Declared(TypedDict):
    debt: float
    town: str


class Hinted(NamedTuple):
    debt: float | None
    town: str | None


def annotations():
    pydantic = pytest.importorskip("pydantic")
    return Declared, Hinted, pydantic.create_model("M", debt=float | None, town=str | None)


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("is_list", [False, True])
def test_annotations_give_the_types_that_the_first_request_lacks(position, is_list, routes):
    annotation = annotations()[position]

    @bg.kernel
    def owed(r: list[annotation] if is_list else annotation):
        return (
            bg.where(r.town == "Oslo", r.debt, 0.0).sum()
            if is_list
            else r.debt * (r.town == "Oslo")
        )

    def call(**row):
        return owed([row] if is_list else row)

    call(debt=1, town=None)
    assert (call(debt=1.5, town="Oslo"), call(town="Oslo", debt=2), routes.loaded) == (1.5, 2.0, 1)


def test_each_kind_of_argument_is_native(routes):
    x, grid = np.arange(5.0), np.arange(12, dtype=np.int16).reshape(4, 3)
    scaled = bg.kernel(lambda x, by=2, *, less=0.5: x * by - less)
    for args, named in [
        ((x,), {}),
        ((x, 3), {}),
        ((), {"x": grid, "less": 1}),
        ((x[::2], x[:3]), {}),
        (([1.5, 2],), {}),
        ((2.5,), {}),
    ]:
        assert routes.is_native(scaled, *args, **named)
        given = {"by": 2, "less": 0.5} | dict(zip(("x", "by"), args, strict=False)) | named
        assert np.array_equal(
            scaled(*args, **named), np.multiply(given["x"], given["by"]) - given["less"]
        )
    for record in (Row, Fields):
        assert routes.is_native(bg.kernel(decision), record(**ROWS[0]))


def test_other_lengths_are_native_too_but_must_still_agree(routes):
    kernel = bg.kernel(lambda x, y: ((x + y).sum(), x - x.mean()), threads=1)
    kernel(np.ones(3), np.ones(3))
    for count in (1, 4, 5000, 40_000):
        total, centred = kernel(np.arange(count * 1.0), np.ones(count))
        assert (total, centred[0]) == (count * (count + 1) / 2, -(count - 1) / 2)
    assert routes.general == 1
    with pytest.raises(bg.Error, match="item by item"):
        kernel(np.ones(3), np.ones(4))


def test_a_length_that_matched_by_chance_is_still_checked():
    kernel = bg.kernel(lambda x, w: (x * bg.align(w, x)).sum())
    for _ in range(2):
        assert kernel(np.ones((3, 3)), np.arange(3.0)).tolist() == [3.0] * 3
    with pytest.raises(bg.Error, match="item by item"):
        kernel(np.ones((2, 3)), np.arange(2.0))


def test_strings_without_end_are_forgotten_and_stay_right(routes):
    kernel = bg.kernel(lambda r: (r.a == r.b, r.a.isin(["7", "20000"]), r.b))
    for k in range(MOST_REMEMBERED + 4000):
        assert kernel({"a": str(k), "b": str(k // 2 * 2)}) == (
            k % 2 == 0,
            k in (7, 20_000),
            str(k // 2 * 2),
        )
    assert routes.general == 2


def test_the_order_of_strings_is_that_of_each_call():
    kernel = bg.kernel(lambda r: r.a < r.b)
    assert [kernel({"a": a, "b": b}) for a, b in ["bc", "ba", "ab", "ca"]] == [True, False] * 2


def test_explain_follows_the_latest_call_whichever_route_it_took():
    kernel = bg.kernel(lambda x: x + x)
    for dtype, name in [("f4", "f32"), ("f8", "f64")] * 2:
        kernel(np.ones(3, dtype))
        assert name in kernel.explain("loops")


def test_a_requests_field_may_set_a_length_unless_it_is_null():
    x = np.arange(5.0)
    for function in (
        lambda x, p: x[: p.k].sum(),
        lambda x, p: x.top_k(p.k).sum(),
        lambda x, p: x.rolling_sum(p.k).sum(),
    ):
        kernel = bg.kernel(function)
        assert kernel(x, {"k": 2}) in (1.0, 7.0, 16.0)
        with pytest.raises(bg.Error, match=r"null|must be positive|must not be negative"):
            kernel(x, {"k": None})


def test_nothing_is_compiled_after_warming_up(routes):
    kernel = bg.kernel(scorer("lightgbm"))
    kernel.warm_up(ROWS[:1])
    loaded = routes.loaded
    for count in (2, 3, 9, 17, 40, 100, 400):
        kernel(ROWS[:count]), kernel(ROWS[:count] * 20)
    assert routes.loaded == loaded
