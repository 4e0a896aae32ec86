import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bitgrove as bg
from tests.serving.sources import CATEGORIES, FRAME, NUMBERS, ROWS, SOURCES, Y, source
from tests.serving.support import Fields, Row, general, odd_row, outcome, records, sound_row

WITH_TEXT = ["pipeline", "xgboost", "lightgbm", "catboost"]


@pytest.mark.parametrize("name", SOURCES)
def test_both_routes_give_one_answer_or_one_refusal(name, routes):
    rng, model = np.random.default_rng(1), bg.compile(source(name), threads=1)
    kinds = [*records(rng).values(), lambda row: [*row.values()], lambda row: (*row.values(),)]
    if name in ("numbers", "unnamed"):
        kinds = [
            lambda row, make=make: make({k: x for k, x in row.items() if k != "town"})
            for make in (*kinds[:3], *kinds[5:])
        ]
    answered = native = 0
    for make in kinds:
        for draw in (sound_row, *[odd_row] * 120):
            for X in (make(draw(rng)), [make(sound_row(rng)), make(draw(rng))]):
                method = ("predict", "predict_proba")[len(kinds) > 5 and make is kinds[0]]
                expected = outcome(general(model, method), X)
                before = routes.general
                assert outcome(getattr(model, method), X) == expected, X
                if expected[0] is np.ndarray:
                    answered, native = answered + 1, native + (routes.general == before)
    assert native > answered / 2


@pytest.mark.parametrize("name", WITH_TEXT)
def test_each_kind_of_request_is_native_and_gets_the_librarys_answer(name, routes):
    pydantic = pytest.importorskip("pydantic")
    Request = pydantic.create_model("Request", age=int, debt=float, town=str, shop=int)
    estimator, model = source(name), bg.compile(source(name), threads=1)
    table = (CATEGORIES if name in ("xgboost", "lightgbm") else FRAME)[:3]
    for method in ("predict", "predict_proba"):
        expected, call = getattr(model, method)(table), getattr(model, method)
        assert np.array_equal(model.predict(table), estimator.predict(table))
        for kind in (dict, Row, Fields, Request):
            rows = [kind(**row) for row in ROWS[:3]]
            assert routes.is_native(call, rows[0]) and routes.is_native(call, rows)
            assert np.array_equal(call(rows[1]), expected[1:2])
            assert np.array_equal(call(rows), expected)


@pytest.mark.parametrize("name", ["pipeline", "catboost", "numbers"])
@pytest.mark.parametrize("library", [pd, pl])
def test_small_frames_are_native_and_read_as_large_ones_are(name, library, routes):
    rng, model = np.random.default_rng(2), bg.compile(source(name), threads=1)
    assert routes.is_native(model.predict_proba, library.DataFrame(ROWS[:1]))
    for _ in range(60):
        rows = [sound_row(rng) for _ in range(rng.integers(1, 4))]
        rows[-1][rng.choice(["age", "debt", "town"])] = [None, None, rows[0]["shop"]][
            rng.integers(3)
        ]
        names = [*rng.permutation([*FRAME])[: 4 - (rng.random() < 0.1)]]
        frame = (
            pd.DataFrame(rows)[names] if library is pd else pl.DataFrame(rows, strict=False)[names]
        )
        expected = outcome(general(model, "predict_proba"), frame)
        assert [outcome(model.predict_proba, frame) for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"lightgbm"}))  # which needs a frame
def test_small_arrays_of_objects_are_native_and_read_as_large_ones_are(name, routes):
    rng, model = np.random.default_rng(4), bg.compile(source(name), threads=1)
    names = [*(NUMBERS if name in ("numbers", "unnamed") else FRAME)]
    assert routes.is_native(model.predict_proba, FRAME[names][:1].to_numpy(object))
    for _ in range(150):
        X = np.empty((2, len(names)), object)
        for at, row in enumerate([(sound_row, odd_row)[rng.integers(2)](rng), odd_row(rng)]):
            for column, key in enumerate(names):
                X[at, column] = row[key]
        expected = outcome(general(model, "predict_proba"), X)
        assert [outcome(model.predict_proba, X) for _ in range(2)] == [expected] * 2, X


@pytest.mark.parametrize("library", ["catboost", "sklearn"])
def test_small_arrays_of_numbers_are_native_where_some_are_categories(library, routes):
    X = FRAME[["age", "shop"]].to_numpy()
    if library == "catboost":
        estimator = pytest.importorskip("catboost").CatBoostClassifier(
            8, cat_features=[1], verbose=0, allow_writing_files=False
        )
    else:
        columns = make_column_transformer((StandardScaler(), [0]), (OneHotEncoder(), [1]))
        estimator = make_pipeline(columns, RandomForestClassifier(5, random_state=0))
    model = bg.compile(estimator.fit(X, Y))
    assert routes.is_native(model.predict_proba, X[:3])
    assert np.array_equal(model.predict_proba(X[3:6]), estimator.predict_proba(X[3:6]))
    for dtype in ("i8", "f4", "u1", "f8", "?", "U2", "f2", ">i4"):
        for rows in (X[:3], X[3:6], X[:3] + 5, X[:3] / 3, X[:3, :1], X[:3].repeat(2, 1)):
            expected = outcome(general(model, "predict_proba"), rows := rows.astype(dtype))
            assert [outcome(model.predict_proba, rows) for _ in range(2)] == [expected] * 2


def test_a_frame_of_float32_is_not_taken_for_one_of_float64():
    model = bg.compile(source("pipeline"))
    for dtype in ("f8", "f4", "f8", "f4"):
        frame = FRAME[:40].astype({"age": dtype, "debt": dtype})
        assert np.array_equal(model.predict_proba(frame), source("pipeline").predict_proba(frame))


@pytest.mark.parametrize("name", ["pipeline", "lightgbm", "numbers"])
def test_nothing_is_compiled_after_warming_up(name, routes):
    rng, model = np.random.default_rng(3), bg.compile(source(name))
    model.warm_up(ROWS[0], "predict_proba")
    loaded = routes.loaded
    for count in (1, 2, 3, 9, 17, 40, 100, 700, 5000, 20_000):
        rows = [sound_row(rng) | {"debt": [None, 1, 0.5][count % 3]} for _ in range(count)]
        model.predict_proba(rows)
        model.predict_proba(dict(reversed(rows[0].items())) | {"id": count})
    assert routes.loaded == loaded


def test_warming_up_takes_arrays_and_explanations_and_refuses_other_names(routes):
    model, X = bg.compile(source("numbers")), NUMBERS.to_numpy("f4")
    model.warm_up(X[:1])
    model.warm_up(X[:1], "contributions")
    loaded = routes.loaded
    for count in (2, 30, 400):
        model.predict(X[:count]), model.predict_proba(X[:count]), model.contributions(X[:count])
    assert routes.loaded == loaded
    with pytest.raises(bg.Error, match="cannot warm up 'fit'; use contributions, predict"):
        model.warm_up(X, "fit")
