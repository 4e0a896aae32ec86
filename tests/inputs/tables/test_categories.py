"""Categories match by value, and unseen ones behave as in the library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove.errors import InputError
from tests.inputs.tables.support import (
    LIBRARIES,
    assert_same,
    binder_of,
    categorical_frame,
    fit,
    numeric_frame,
    pair,
    staged,
)
from tests.optional import catboost

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
each_library = pytest.mark.parametrize("library", LIBRARIES)


def reordered(frame):
    return frame.assign(
        **{
            name: frame[name].cat.reorder_categories(frame[name].cat.categories[::-1])
            for name in ("tree", "zone")
        }
    )


def as_codes(frame):
    return frame.assign(tree=frame.tree.cat.codes.replace(-1, np.nan), zone=frame.zone.cat.codes)


@each_library
@pytest.mark.parametrize(
    "convert",
    [
        reordered,
        lambda frame: reordered(frame).iloc[:, ::-1],
        lambda frame: frame.astype({"tree": "string"}),
        lambda frame: pa.Table.from_pandas(reordered(frame)),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: as_codes(frame).to_numpy(),
    ],
)
def test_categories_match_by_value(library, convert):
    source, model, frame = pair(library, categorical_frame)
    assert_same(model.predict(convert(frame)), source.predict(frame))


@each_library
def test_polars_categories(library):
    frame, y = categorical_frame()
    source = fit(library, frame := frame.drop(columns="zone"), y)
    for dtype in pl.Categorical, pl.String, pl.Enum(["yew", "elm", "oak", "ash"]):
        X = pl.from_pandas(frame).cast({"tree": pl.String}).cast({"tree": dtype})
        assert_same(bg.compile(source).predict(X), source.predict(frame))


@each_library
def test_single_rows_with_categories(library):
    source, model, frame = pair(library, categorical_frame)
    assert frame.tree[:12].isna().any()
    for at in range(12):
        for row in frame.iloc[at], frame.iloc[at].to_dict():
            assert_same(model.predict(row), source.predict(frame[at : at + 1]))


def test_lightgbm_takes_an_unseen_category_as_missing():
    source, model, frame = pair("lightgbm", categorical_frame)
    frame = frame.assign(tree=frame.tree.cat.rename_categories({"oak": "fir"}))
    assert_same(model.predict(frame), source.predict(frame))


def test_xgboost_refuses_an_unseen_category_even_if_no_row_has_it():
    source, model, frame = pair("xgboost", categorical_frame)
    frame = frame.assign(tree=frame.tree.cat.add_categories("zelkova"))
    with pytest.raises(ValueError, match="zelkova"):
        source.predict(frame)
    with pytest.raises(InputError, match="column 'tree' has the category 'zelkova'"):
        model.predict(frame)


def test_an_unseen_category_is_refused_wherever_it_sorts():
    """XGBoost 3.2 notices only those that sort last, and takes others for their neighbours."""
    _, model, frame = pair("xgboost", categorical_frame)
    with pytest.raises(InputError, match="column 'tree' has the category 'fir'"):
        model.predict(frame.assign(tree="fir"))


def test_lightgbm_needs_as_many_categorical_columns_as_in_training():
    source, model, frame = pair("lightgbm", categorical_frame)
    for X in as_codes(frame), frame.astype({"zone": int}), frame.astype({"x": "category"}):
        with pytest.raises(ValueError, match="categorical_feature do not match"):
            source.predict(X)
        with pytest.raises(InputError, match="trained with 2 categorical columns"):
            model.predict(X)


def test_lightgbm_takes_numbers_in_arrow_as_codes():
    source, model, frame = pair("lightgbm", categorical_frame)
    table = pa.Table.from_pandas(as_codes(frame))
    assert_same(model.predict(table), source.booster_.predict(table))


@each_library
def test_a_model_without_lists_takes_the_codes_of_pandas_only(library):
    frame, y = categorical_frame()
    source, frame = fit(library, as_codes(frame).to_numpy(), y), reordered(frame)
    model = bg.compile(source)
    assert_same(model.predict(frame), source.predict(as_codes(frame).to_numpy()))
    with pytest.raises(
        InputError, match="column 'tree' holds categories whose codes are arbitrary"
    ):
        model.predict(pa.Table.from_pandas(frame))


def test_scikit_learn_takes_the_values_of_categories():
    frame, y = categorical_frame()
    source = DecisionTreeRegressor(max_depth=5).fit(frame := frame.drop(columns="tree"), y)
    assert_same(bg.compile(source).predict(frame), source.predict(frame))


def one_hot_pipeline():
    encoded = OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["tree", "zone"]
    columns = make_column_transformer(encoded, ("passthrough", ["x"]))
    return make_pipeline(columns, DecisionTreeRegressor(max_depth=6))


@pytest.mark.parametrize(
    "make",
    [
        one_hot_pipeline,
        lambda: HistGradientBoostingRegressor(max_iter=5),
        lambda: catboost.CatBoostRegressor(
            10,
            cat_features=["tree", "zone"],
            thread_count=1,
            silent=True,
            allow_writing_files=False,
        ),
    ],
    ids=["pipeline", "histogram", "catboost"],
)
def test_models_with_their_own_coders_take_every_frame(make):
    source, (frame, y) = make(), categorical_frame()
    known = frame.tree.notna()
    model = bg.compile(source.fit(frame[known], y[known]))
    frame = frame[known].assign(tree=lambda f: f.tree.cat.rename_categories({"oak": "fir"}))
    plain = frame.astype({"tree": "str", "zone": int}).iloc[:, ::-1]
    for X in (
        reordered(frame),
        plain,
        pa.Table.from_pandas(reordered(frame)),
        pl.from_pandas(plain),
        plain.to_dict("records"),
        frame.to_numpy(),
    ):
        assert_same(model.predict(X), source.predict(frame))


def test_categories_in_a_numeric_feature_are_refused():
    for library, make in ("lightgbm", numeric_frame), ("xgboost", categorical_frame):
        _, model, frame = pair(library, make)
        name = frame.columns[1]
        with pytest.raises(InputError, match=f"column '{name}' holds categories"):
            model.predict(frame.astype({name: "category"}))


def test_a_damaged_list_takes_codes_only():
    binder = binder_of(categories={0: None})
    assert staged({"a": [2, 0]}, binder).tolist() == [[2], [0]]
    for column in pd.Categorical(["é"]), ["é"]:
        with pytest.raises(InputError, match=r"column 'a' .* stored damaged"):
            staged({"a": column}, binder)
