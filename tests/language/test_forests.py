"""Models inside kernels give what their libraries give."""

import math

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bitgrove as bg
from tests.language.engines import assert_same, native

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((400, 3)) * [100, 9, 1], columns=["amount", "gap", "share"])
TARGET = FRAME.amount / 100 + FRAME.share - FRAME.gap / 9
COLOURS = pd.DataFrame(
    {"size": RNG.random(400), "colour": pd.Categorical(RNG.choice(["red", "green", "blue"], 400))}
)
SHADE = COLOURS["size"] + (COLOURS.colour == "green")


@pytest.fixture(scope="module")
def booster():
    return xgboost.train({"max_depth": 4}, xgboost.DMatrix(FRAME, TARGET), 12)


def predicted(booster, *columns):
    return booster.inplace_predict(np.stack(columns, 1), validate_features=False)


@pytest.mark.parametrize("strategy", ["sliced", "lanes", "walk"])
def test_features_forest_and_rules_fuse(booster, strategy):
    fraud = bg.compile(booster)

    @bg.kernel(threads=2, options=bg.Options(strategy=strategy))
    def review(customers, cutoff):
        t = customers.txns
        gross = t.amount * 1.2
        spent = gross.sum()
        gap = t.time - t.time.shift(1, fill_value=math.nan)
        risk = fraud.predict({"amount": gross, "gap": gap, "share": gross / spent})
        worst = risk.max(initial=0.0)
        action = bg.when(worst > cutoff).then(2).when(spent > customers.limit).then(1).otherwise(0)
        return risk, action

    lengths = np.array([*RNG.poisson(5, 2000), 5000, 0, 3])
    owner, offsets = np.repeat(np.arange(len(lengths)), lengths), np.cumsum([0, *lengths])
    amount, time = RNG.random(len(owner)) * 80, np.cumsum(RNG.integers(0, 9, len(owner)))
    txns = pa.StructArray.from_arrays([amount, time], ["amount", "time"])
    table = pa.table(
        {"limit": np.full(len(lengths), 250), "txns": pa.LargeListArray.from_arrays(offsets, txns)}
    )

    spent, worst = np.bincount(owner, amount * 1.2), np.zeros(len(lengths), np.float32)
    gap = np.where(np.diff(owner, prepend=-1), np.nan, np.diff(time, prepend=0))
    risk = predicted(booster, amount * 1.2, gap, amount * 1.2 / spent[owner])
    np.maximum.at(worst, owner, risk)
    for data in (table, pa.concat_tables([table[:700], table[700:]])):
        got, action = review(data, 0.9)
        assert_same(got.flatten().to_numpy(), risk)
        assert_same(action, np.select([worst > 0.9, spent > 250], [2, 1], 0))
    assert review.explain("schedule").count("phase") == 1
    assert review([], 0.9)[0].tolist() == []


def test_features_come_as_a_record_a_list_a_matrix_or_scalars(booster):
    model, rows = bg.compile(booster), FRAME[:5]
    expected = booster.inplace_predict(rows)
    for got in (
        native(lambda t: model.predict(t), rows[["share", "gap", "amount"]]),
        native(lambda t: model.predict_raw([t.amount, t.gap, t.share]), rows),
        native(lambda x: model.predict(x * 1), rows.to_numpy()),
        native(lambda t: model.predict(bg.stack([t.amount, t.gap, t.share])), rows),
    ):
        assert_same(got, expected)
    assert native(lambda t: model.predict(t), rows.iloc[0].to_dict()) == expected[0]


def test_a_forest_feeds_totals_shifts_and_other_forests(booster):
    model = bg.compile(booster)

    def chained(x):
        first = model.predict([x, None, 0.5])
        second = model.predict([first * 50, first.shift(1, axis=0), x.max() / 100])
        return second, first.max(None)

    x = RNG.random((3, 4)) * 100
    first = predicted(booster, x.ravel(), np.full(12, np.nan), np.full(12, 0.5))
    above = np.concatenate([np.zeros(4), first[:-4]])
    second, most = native(chained, x)
    assert_same(second.ravel(), predicted(booster, first * 50, above, x.max(1).repeat(4) / 100))
    assert most == first.max()


def test_several_outputs_get_an_axis_and_classes_keep_their_labels():
    labels = np.array(["low", "mid", "high"])[np.digitize(TARGET, [0.3, 0.8])]
    source = RandomForestClassifier(4, max_depth=3, random_state=0).fit(FRAME, labels)
    model = bg.compile(source)
    answers = bg.kernel(
        lambda t: (model.predict(t), model.predict_proba(t), model.predict_proba(t)[:, 1])
    )
    classes, chances, second = answers(FRAME)
    assert classes.tolist() == source.predict(FRAME).tolist()
    assert_same(chances, source.predict_proba(FRAME))
    assert_same(second, chances[:, 1])


@pytest.mark.parametrize("with_steps", [False, True])
def test_methods_of_one_model_share_one_traversal(with_steps):
    frame, source = COLOURS, lightgbm.LGBMClassifier(n_estimators=4, verbose=-1)
    if with_steps:
        steps = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["colour"]))
        source = make_pipeline(steps, source)
    model = bg.compile(source.fit(frame, SHADE > 1))

    @bg.kernel
    def verdict(t):
        label = model.predict({"size": t["size"] * 2, "colour": t.colour})
        chance = model.predict_proba({"size": t["size"] * 2, "colour": t.colour})
        return label, chance, model.predict_raw({"size": t["size"] * 2, "colour": t.colour})

    doubled = frame.assign(size=frame["size"] * 2)
    methods = model.predict, model.predict_proba, model.predict_raw
    for got, method in zip(verdict(frame), methods, strict=True):
        assert_same(got, method(doubled))
    assert (verdict.explain("trace").count("= score"), verdict.explain().count("= score")) == (3, 1)


def test_a_model_of_several_classes_scores_scalars_and_lists():
    source = xgboost.XGBClassifier(n_estimators=3).fit(FRAME, np.digitize(TARGET, [0.3, 0.8]))
    model, rows = bg.compile(source), FRAME[:5].to_dict("records")
    chances, labels = model.predict_proba(FRAME[:5]), source.predict(FRAME[:5])
    assert_same(native(lambda r: model.predict_proba(r), rows[0]), chances[0])
    assert native(lambda r: model.predict(r), rows[0]) == labels[0]
    lists = native(lambda r: model.predict(r), [rows[:2], [], rows[2:]])
    assert lists.tolist() == [labels[:2].tolist(), [], labels[2:].tolist()]
    either = native(lambda t: model.predict([bg.stack([t.amount, 0.0]), t.gap, t.share]), FRAME[:5])
    assert_same(either, np.stack([labels, source.predict(FRAME[:5].assign(amount=0.0))], 1))


def test_strings_feed_categorical_features():
    rows = [{"size": 0.5, "colour": colour} for colour in ("red", None, "green", "blue")]
    frame = pd.DataFrame(rows).astype(COLOURS.dtypes)
    by_xgboost = xgboost.XGBRegressor(n_estimators=4, enable_categorical=True).fit(COLOURS, SHADE)
    by_lightgbm = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1).fit(COLOURS, SHADE)
    strict, lenient = (scorer(each) for each in (by_xgboost, by_lightgbm))
    assert_same(native(strict, rows), by_xgboost.predict(frame))
    assert_same(native(lenient, rows), by_lightgbm.predict(frame))
    unseen = [{"size": 0.5, "colour": "mauve"}]
    assert lenient(unseen)[0] == lenient(rows)[1]
    with pytest.raises(ValueError, match=r"'colour' has a category that was not seen"):
        strict(unseen)


def scorer(source):
    model = bg.compile(source)
    return bg.kernel(lambda t: model.predict(t))


def test_integer_categories_match_by_value():
    frame = COLOURS.assign(colour=COLOURS.colour.cat.rename_categories([70, 5, 12]))
    source = xgboost.XGBRegressor(n_estimators=4, enable_categorical=True).fit(frame, SHADE)
    assert_same(scorer(source)(frame), source.predict(frame))


def test_a_pipeline_runs_inside_a_kernel():
    steps = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["colour"]))
    frame = COLOURS.assign(size=COLOURS["size"].where(COLOURS["size"] > 0.1))
    source = make_pipeline(steps, xgboost.XGBRegressor(n_estimators=4)).fit(frame, SHADE)
    assert_same(scorer(source)(frame), source.predict(frame))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda x: {"amount": x, "gaps": x, "share": x}, "no column 'gap'.*did you mean 'gaps'"),
        (lambda x: [x, x], "takes 3 features, not 2"),
        (lambda x: [x, x, "a"], "'share' holds text"),
        (lambda x: x, "has length 2"),
    ],
)
def test_wrong_features_are_refused(booster, features, message):
    model = bg.compile(booster)
    with pytest.raises(bg.Error, match=rf"test_forests.py:\d+: .*{message}"):
        bg.kernel(lambda x: model.predict(features(x)))([1.0, 2.0])
