import json

import numpy as np
import pandas as pd
import pytest

import bitgrove as bg
from bitgrove import errors
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.readers import read
from tests.optional import catboost as cb
from tests.readers import zoo, zoo_catboost
from tests.readers.answers import assert_agrees, plain_answer
from tests.readers.zoo_catboost import CTRS, SETTINGS, catboost_file, categorical


@pytest.mark.parametrize("name", SETTINGS)
def test_categories(name):
    estimator, X = categorical(name)
    for method, expected in zoo_catboost.answers_of(estimator, X).items():
        assert_agrees(method, plain_answer(read(estimator), method, X), expected)
    expected = estimator.predict(X, "RawFormulaVal")
    from_json = read(catboost_file(estimator, "json"))
    np.testing.assert_allclose(plain_answer(from_json, "predict_raw", X), expected, atol=1e-14)


@pytest.mark.parametrize("name", ["one-hot", "statistics"])
def test_compiled_categories(name):
    estimator, X = categorical(name)
    model = bg.compile(catboost_file(estimator, "cbm"))
    for table in (X[X.columns[::-1]], X.to_numpy(object), X.astype({"number": str})):
        np.testing.assert_array_equal(model.predict(table), estimator.predict(X))
    with pytest.raises(errors.InputError, match="number has a value that is not text"):
        model.predict(X.astype({"number": float}))


def test_the_cases_reach_every_kind_of_ctr():
    ctrs = json.loads(catboost_file(categorical("statistics")[0], "json"))["features_info"]["ctrs"]
    assert {ctr["ctr_type"] for ctr in ctrs} == {each.partition(":")[0] for each in CTRS}
    assert len({each["combination_element"] for ctr in ctrs for each in ctr["elements"]}) == 3


def test_text_of_every_length_has_catboosts_hash():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdeé"), size)) for size in range(200)]
    pool = cb.Pool([[word] for word in words], np.arange(200), cat_features=[0])
    estimator = cb.CatBoostRegressor(**zoo_catboost.QUIET).fit(pool)
    listed = json.loads(catboost_file(estimator, "json", pool=pool))["features_info"]
    hashes = {each["value"]: each["hash"] for each in listed["cat_features_hash"]}
    assert (TextHash().codes(words) % 2**32).tolist() == [hashes[word] for word in words]


@pytest.mark.parametrize("format", ["cbm", "json"])
@pytest.mark.parametrize("name", zoo_catboost.CASES)
def test_files(name, format, tmp_path):
    estimator, X, answers = zoo.case(name)
    estimator.save_model(path := str(tmp_path / "model"), format)
    model, reloaded = read(path), cb.CatBoost().load_model(path, format)
    assert_agrees("apply", plain_answer(model, "apply", X), reloaded.calc_leaf_indexes(X))
    expected = {"predict_raw": answers["predict_raw"]}
    if "predict_proba" in answers:
        p = expected["predict_proba"] = answers["predict_proba"]
        expected["predict"] = p[:, 1] if model.forest.n_groups == 1 else p
        if len(estimator.classes_):
            assert model.classes.tolist() == estimator.classes_.tolist()
    elif name != "catboost-plain":
        expected["predict"] = answers["predict"]
    for method, values in expected.items():
        np.testing.assert_allclose(plain_answer(model, method, X), values, 1e-14, 1e-15)


def test_text_features_are_refused():
    X = pd.DataFrame({"text": ["good film", "bad film"] * 20, "x": range(40)})
    estimator = cb.CatBoostClassifier(text_features=["text"], **zoo_catboost.QUIET)
    with pytest.raises(errors.UnsupportedError, match="text and embedding"):
        read(estimator.fit(X, [0, 1] * 20))


def test_booleans_and_integers_are_hashed_as_their_digits():
    codes = TextHash().codes(["1", 1, True, np.True_, np.int8(1), b"1", 1.0, None])
    np.testing.assert_array_equal(codes, [1121341681] * 6 + [np.nan] * 2)
