"""What a training library accepts gives its answer, and what cannot be told is refused by name."""

import datetime
import pickle
from dataclasses import replace
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from sklearn import preprocessing as pre
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove.dataflow import graph as g
from bitgrove.dataflow.schema import CODE, LABEL, Scalar, Storage
from bitgrove.errors import InputError, ModelError
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.columns.base import Description, Holds
from bitgrove.language.binding import bind_values
from bitgrove.language.tracing import stand_in
from tests import optional
from tests.inputs.tables.support import assert_same, fit

ROWS = 200
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, ROWS))
SHOP = RNG.choice([-7, 10, 20, 2**40], ROWS)
OPEN = RNG.random(ROWS) < 0.5
Y = X + 2 * (SHOP == 10) - (SHOP == -7) + 3 * OPEN


def catboost(table, y=Y, **settings):
    quiet = {"thread_count": 1, "silent": True, "allow_writing_files": False}
    return optional.catboost.CatBoostRegressor(12, depth=3, **quiet, **settings).fit(table, y)


def in_kernel(model):
    return bg.kernel(lambda t: model.predict(t))


def agree(source, table, expected=None, model=None):
    """As a method, after a round trip through the saved format, and in a kernel."""
    model = model or bg.compile(source)
    expected = source.predict(table) if expected is None else expected
    assert_same(pickle.loads(pickle.dumps(model)).predict(table), expected)
    assert_same(in_kernel(model)(table), expected)


def as_dict(frame):
    return {name: np.asarray(frame[name]) for name in frame}


def test_catboost_takes_integer_and_boolean_categories():
    frame = pd.DataFrame({"x": X, "shop": SHOP, "open": OPEN})
    source = catboost(frame, cat_features=["shop", "open"])
    frame.loc[0, "shop"] = 99
    model, expected = bg.compile(source), source.predict(frame)
    rows = frame.astype(object).to_numpy().tolist()
    assert_same(model.predict(rows), source.predict(rows))
    assert_same(model.predict(rows[0]), expected[:1])
    for table in frame, frame.astype({"shop": "category"}), pl.from_pandas(frame), as_dict(frame):
        agree(source, table, expected)
    assert in_kernel(model)(dict(zip(frame, rows[1], strict=True))) == expected[1]
    inner = in_kernel(model)
    assert_same(bg.kernel(lambda t: inner(t) * 1)(frame), expected)
    moved = bg.kernel(lambda t, k: model.predict([t.x[k], t.shop[k], True]))
    assert_same(moved(frame, np.array([5, 0])), source.predict(frame.assign(open=True))[[5, 0]])
    with pytest.raises(bg.Error, match="hashes the digits of column 'shop'"):
        bg.kernel(lambda t: model.predict([t.x, t.shop + 1, t.open]))(frame)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("categorical", [[2, 3, 4], []])
def test_catboost_after_dropping_unused_features(named, categorical, tmp_path):
    frame = pd.DataFrame({"a": 0.0, "x": X, "b": 7, "shop": SHOP, "open": OPEN, "c": 0.0})
    table = frame if named else frame.to_numpy(object if categorical else float)
    source = catboost(table, cat_features=categorical)
    source.drop_unused_features()
    source.save_model(path := tmp_path / "model.json", format="json")
    for model in bg.compile(source), bg.compile(path):
        assert_same(model.predict(table), source.predict(table))
    agree(source, frame[["open", "shop", "x"]] if named else frame, source.predict(table))


def test_catboost_after_dropping_only_its_last_features():
    table = np.c_[X, np.zeros(ROWS)]
    source = catboost(table)
    source.drop_unused_features()
    model = bg.compile(source)
    for _ in range(3):  # later calls take the fast way in
        assert_same(model.predict(table[:4]), source.predict(table[:4]))
        assert_same(model.predict(table[:4, :1]), source.predict(table[:4]))


def test_columns_with_a_multiindex():
    frame = pd.DataFrame({("a", "x"): X, ("a", 1): NOISE})
    agree(catboost(frame), frame)
    for source in catboost(frame), fit("xgboost", frame, Y):
        assert_same(bg.compile(source).predict(frame.iloc[:, ::-1]), source.predict(frame))


def test_catboost_takes_times_in_nanoseconds():
    steps = (X * 1e15).astype("m8[ns]")
    frame = pd.DataFrame({"at": np.datetime64("2020-01-01") + steps, "for": steps[::-1]})
    source = catboost(frame)
    for table in frame, pa.table(frame), pl.from_pandas(frame):
        agree(source, table, source.predict(frame))
    with pytest.raises(InputError, match=r"column 'at' .* must be in nanoseconds"):
        bg.compile(source).predict(frame.astype({"at": "M8[us]"}))


def test_catboost_takes_numbers_as_text():
    source = catboost(pd.DataFrame({"x": X}))
    missing = "- nan NaN NAN -nan -NaN NA Na na N/A n/a #N/A #NA NULL Null null None none"
    words = [*missing.split(), "1.#IND", "-1.#QNAN", "#N/A N/A", "", " 1", "+.5", "1.", "-1e-1"]
    frame = pd.DataFrame({"x": [*map(str, X), *words, None]})
    agree(source, frame)
    assert_same(bg.compile(source).predict([["0.5"], [1]]), source.predict([["0.5"], [1]]))
    for word in "1,5", "1_0", "oak":
        with pytest.raises(Exception, match="Cannot convert"):
            source.predict([[word]])
        for predict in bg.compile(source).predict, in_kernel(bg.compile(source)):
            with pytest.raises(InputError, match="column 'x' holds text"):
                predict({"x": [word]})


def test_default_labels_are_no_names():
    frame = pd.DataFrame(np.c_[X, NOISE])
    source, named = fit("lightgbm", frame, Y), frame.set_axis(["b", "a"], axis=1)
    agree(source, named)
    agree(source, frame[[1, 0]], source.predict(frame))
    agree(fit("lightgbm", named, Y), frame, source.predict(frame))


@pytest.mark.parametrize("values", [[10, 20, 30], ["a", "b", "c"]])
def test_lightgbm_takes_a_category_on_which_no_tree_splits(values):
    frame = pd.DataFrame({"open": OPEN * 1, "idle": pd.Categorical(np.resize(values, ROWS))})
    frame["shop"] = pd.Categorical(SHOP)
    source = fit("lightgbm", frame, 3 * OPEN + (SHOP == 10), interaction_constraints=[[0, 2]])
    assert source.feature_importances_[1] == 0
    agree(source, as_dict(frame), source.predict(frame))
    for row in frame[:1].to_dict("records")[0], {**frame.iloc[0], "idle": None}:
        assert_same(bg.compile(source).predict(row), source.predict(frame[:1]))


@pytest.mark.parametrize("zones", [4, 6])
def test_lightgbm_lists_are_never_guessed(zones):
    """The list belongs to `shop`, although it is `zone` that the trees test for membership."""
    frame = pd.DataFrame(
        {"zone": np.arange(ROWS) % zones, "shop": pd.Categorical(SHOP, ordered=True)}
    )
    source = lgb.LGBMRegressor(n_estimators=8, verbose=-1, min_data_per_group=5)
    source.fit(frame, Y + frame.zone, categorical_feature=["zone"])
    agree(source, frame)
    if zones > 4:  # too many to be the list's codes
        agree(source, as_dict(frame), source.predict(frame))
        return
    for predict in bg.compile(source).predict, in_kernel(bg.compile(source)):
        with pytest.raises(InputError, match="cannot tell for column 'zone' and column 'shop'"):
            predict(as_dict(frame))


def test_lightgbm_lists_find_their_owners_in_an_older_saved_model():
    frame = pd.DataFrame({"x": X, "shop": pd.Categorical(SHOP)})
    source = fit("lightgbm", frame, Y)
    older = bg.Model(replace(bg.compile(source).trained, code_ranges={}))
    agree(source, as_dict(frame), source.predict(frame), older)


def test_a_library_that_cannot_write_its_own_model():
    data = lgb.Dataset(pd.DataFrame({"band": pd.cut(X, 3)}), Y)
    booster = lgb.train({"verbose": -1}, data, 2, keep_training_booster=True)
    with pytest.raises(ModelError, match="LightGBM could not serialise"):
        bg.compile(booster)


def test_xgboost_matches_what_is_left_of_accented_categories():
    towns = ["Berlin", "São Paulo", "Zürich", "Åre", "Å"]
    frame = pd.DataFrame({"town": pd.Categorical(np.resize(towns, ROWS), towns)})
    source = fit("xgboost", frame, frame.town.cat.codes)
    model, expected = bg.compile(source), source.predict(frame)
    assert_same(model.predict(frame), expected)
    agree(source, {"town": towns[2::-1]}, expected[2::-1])
    for town in ["Zurich"] + ["Å"] * bool(model.trained.damaged_categories):
        for predict in model.predict, in_kernel(model):
            with pytest.raises(InputError, match="column 'town' has"):
                predict({"town": [town]})


@pytest.mark.parametrize(
    ("text", "offsets", "codes"),
    [
        ("BerlinSão PauloZüri", (0, 6, 15, 21), {"São Paulo": 1, "Zürich": 2, "Zür": None}),
        ("KölnZürich", (0, 5, 12), {"Köln": 0, "Zürich": 1}),  # counted in bytes
        ("éab", (0, 2, 3, 4), {"éa": 0, "b": None}),  # "b" is second or third
        ("ééZ", (0, 2, 4, 6), {"Zu": None}),  # the lost word may begin alike
    ],
)
def test_both_readings_of_a_damaged_list(text, offsets, codes):
    trained = bg.compile(fit("xgboost", X[:, None], Y)).trained
    damage = {"categories": {0: None}, "damaged_categories": {0: (text.encode(), offsets)}}
    coder = Binder(replace(trained, **damage)).coders({0: Description(Holds.TEXT)})[0]
    assert {w: code if (code := coder.code(w)) >= 0 else None for w in codes} == codes


@pytest.mark.parametrize("named", [True, False])
def test_a_ranker_ignores_its_column_of_queries(named):
    frame = pd.DataFrame({"a": X, "qid": np.arange(ROWS) // 20, "b": NOISE})
    features = frame[["a", "b"]] if named else np.c_[X, NOISE]
    agree(xgb.XGBRanker(n_estimators=4).fit(features, OPEN, qid=frame.qid), frame)


DAYS = np.datetime64("2020-01-01", "us") + (SHOP % 9).astype("m8[D]")
SYMBOLS = {
    "intervals": pd.cut(X, 4),
    "dates": DAYS,
    "zoned": pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"),
    "gaps": np.where(OPEN, np.datetime64("NaT", "us"), DAYS),
    "objects": [datetime.date(2020, 1, 1 + k) for k in SHOP % 9],
    "durations": DAYS - DAYS[0],
}


@pytest.mark.parametrize("kind", SYMBOLS)
def test_scikit_learn_takes_intervals_and_dates_as_categories(kind):
    frame = pd.DataFrame({"when": SYMBOLS[kind]})
    encoder = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    known = frame.when != frame.when[0]
    pipeline = make_pipeline(encoder, DecisionTreeRegressor()).fit(frame[known], Y[known])
    boosted = HistGradientBoostingRegressor(max_iter=4).fit(frame.astype("category"), Y)
    for source, table in (pipeline, frame), (boosted, frame.astype("category")):
        model, expected = pickle.loads(pickle.dumps(bg.compile(source))), source.predict(table)
        assert_same(model.predict(frame.to_dict("records")), expected)
        assert_same(model.predict(table), expected)
        if kind != "intervals":
            agree(source, table, expected)
            assert_same(model.predict(pl.from_arrow(pa.table(frame))), expected)
            agree(source, pa.table(table), expected)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("fitted_on", ["f2", "f4", "f8"])
@pytest.mark.parametrize("scaler", [pre.StandardScaler, pre.MinMaxScaler, pre.RobustScaler])
def test_a_scaler_computes_in_float16(scaler, fitted_on):
    source = make_pipeline(scaler(), DecisionTreeRegressor())
    source.fit((X[:, None] / 3 + 0.1).astype(fitted_on), NOISE)
    every = np.arange(2**16, dtype=np.uint16).view("f2")[:, None]
    every, model = every[np.isfinite(every[:, 0])], bg.compile(source)
    scaled = model.trained.preprocessing.apply([every[:, 0]])
    assert_same(scaled, source[0].transform(every).astype(float))
    if fitted_on == "f8":
        agree(source, every[np.isfinite(scaled[:, 0])])


def test_a_kernel_reads_a_frame_as_the_method_does():
    codes = pd.DataFrame({"shop": pd.Categorical(SHOP), "town": pd.Categorical(SHOP.astype(str))})
    as_numbers = codes.apply(lambda column: column.cat.codes).to_numpy()
    source = fit("xgboost", as_numbers, Y)
    agree(source, codes, source.predict(as_numbers))

    words = pd.DataFrame(
        {"town": np.resize(np.array(["a", None, np.nan, "b"], object), ROWS)}, dtype=object
    )
    source = make_pipeline(pre.OrdinalEncoder(), DecisionTreeRegressor()).fit(words, NOISE)
    for table in words[::2], words[1::2], words[::2].astype("category"):
        agree(source, table)
    with pytest.raises(InputError, match="column 'town' has both None and NaN"):
        in_kernel(bg.compile(source))(words)


@pytest.mark.parametrize("train", [partial(fit, "xgboost"), partial(catboost, cat_features=[0])])
def test_binding_twice_builds_equal_coders(train):
    trained = bg.compile(train(pd.DataFrame({"town": pd.Categorical(SHOP.astype(str))}), Y)).trained
    town = stand_in(Scalar(LABEL), ("town",), (), {})
    columns = [bind_values(trained, [town]).columns[0].node for _ in range(2)]
    first, second = (node for node in g.walk(columns) if isinstance(node, g.Recode))
    assert len({first.key, second.key}) == 1


def test_a_released_scalar_unpickles_whole():
    """The release pickled its six fields as a list."""

    class Released:
        def __reduce__(self):
            return object.__new__, (Scalar,), [np.dtype("f4"), Storage.BITS, True, False, 1, CODE]

    scalar, expected = (
        pickle.loads(pickle.dumps(Released())),
        Scalar(np.dtype("f4"), Storage.BITS, True, unit=1),
    )
    assert (scalar, hash(scalar), scalar.time) == (expected, hash(expected), None)
    assert pickle.loads(pickle.dumps(expected)) == expected
