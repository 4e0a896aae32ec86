"""Every kind of model, from the user's call to the training library's own answer."""

import json
import pickle

import numpy as np
import pytest

import bitgrove as bg
from tests.readers.answers import assert_agrees
from tests.readers.test_corpus import CORPUS, rows_of
from tests.readers.zoo import CASES, case


def some_of(answer, rows):
    return [part[rows] for part in answer] if isinstance(answer, list) else answer[rows]


@pytest.mark.parametrize("name", CASES)
def test_the_zoo(name):
    source, X, answers = case(name)
    model = bg.compile(source)
    restored = pickle.loads(pickle.dumps(model))
    for method, expected in answers.items():
        answer = getattr(model, method)
        assert_agrees(method, answer(X), expected)
        assert_agrees(method, getattr(restored, method)(X), expected)
        assert_agrees(method, answer(X[:0]), some_of(expected, slice(0)))
        for row in (slice(0, 1), slice(1, 2)):  # the second takes the quick way in
            assert_agrees(method, answer(X[row]), some_of(expected, row))
        for wrong in (X[:, 1:], np.hstack([X, X])):
            with pytest.raises(bg.Error, match="columns"):
                answer(wrong)
    if hasattr(source, "fit"):
        for attribute in ("predict_proba", "decision_function", "score_samples"):
            assert hasattr(model, attribute) == hasattr(source, attribute), attribute
        np.testing.assert_equal(getattr(restored, "classes_", []), getattr(source, "classes_", []))


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("*/")), ids=lambda path: path.name)
def test_the_corpus_answers_alike_once_saved(folder, tmp_path):
    """`tests/readers/test_corpus.py` compares the compiled models with the stored answers."""
    source = json.loads((folder / "source.json").read_text())
    X = rows_of(source, np.load(folder / "case.npz"))
    compiled = bg.compile(folder / source["file"])
    compiled.save(tmp_path / "model")
    loaded = bg.load(tmp_path / "model")
    for method in (*compiled.trained.methods, "apply"):
        expected = getattr(compiled, method)(X)
        np.testing.assert_array_equal(getattr(loaded, method)(X), expected, strict=True)
