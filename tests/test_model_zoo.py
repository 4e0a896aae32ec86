"""Every kind of model, from the user's call to the training library's own answer."""

import json
import pickle

import numpy as np
import pytest

import bitgrove as bg
from tests.readers.answers import assert_agrees
from tests.readers.test_corpus import CORPUS
from tests.readers.zoo import CASES, case


@pytest.mark.parametrize("name", CASES)
def test_the_zoo(name):
    source, X, answers = case(name)
    model = bg.compile(source)
    restored = pickle.loads(pickle.dumps(model))
    for method, expected in answers.items():
        answer = getattr(model, method)
        assert_agrees(method, answer(X), expected)
        assert_agrees(method, getattr(restored, method)(X), expected)
        assert_agrees(method, answer(X[:0]), expected[:0])
        for row in (0, 1):  # the second takes the quick way in
            assert_agrees(method, answer(X[row : row + 1]), expected[row : row + 1])
        for wrong in (X[:, 1:], np.hstack([X, X])):
            with pytest.raises(bg.Error, match="columns"):
                answer(wrong)
    if hasattr(source, "fit"):
        for attribute in ("predict_proba", "decision_function", "score_samples", "classes_"):
            assert hasattr(model, attribute) == hasattr(source, attribute), attribute


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("*/")), ids=lambda path: path.name)
def test_the_corpus(folder, tmp_path):
    source, stored = json.loads((folder / "source.json").read_text()), np.load(folder / "case.npz")
    X = stored["X"]
    if "categories" in stored:
        X = X.astype(object)
        for column in source["categorical_features"]:
            X[:, column] = stored["categories"][stored["X"][:, column].astype(int)]
    compiled = bg.compile(folder / source["file"])
    compiled.save(tmp_path / "model")
    # The tolerances are those of the programs that made the answers.
    tolerance = {"onnx": 1e-5, "catboost": 1e-12 * source["file"].endswith("json")}
    for model in (compiled, bg.load(tmp_path / "model")):
        value = model.predict(X)
        if hasattr(model, "predict_proba") and stored["value"].size > len(X):
            value = model.predict_proba(X)
        for method, answer, expected in (
            ("predict_raw", model.predict_raw(X), stored["raw"]),
            ("predict", value, stored["value"]),
        ):
            expected = expected.astype(answer.dtype).reshape(answer.shape)
            if allowed := tolerance.get(source["library"]):
                np.testing.assert_allclose(answer, expected, rtol=allowed, atol=allowed)
            else:
                assert_agrees(method, answer, expected)
