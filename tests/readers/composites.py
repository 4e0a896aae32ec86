"""Tiny wrapped estimators, and the comparison of a compiled one with its source."""

import warnings

import numpy as np
import pandas as pd

METHODS = ("predict", "predict_proba", "decision_function")
WORDS = np.array(["ash", "birch", "cedar", "elm", "fir"])


def numbers(rows=160, seed=0, width=5):
    return np.random.default_rng(seed).normal(size=(rows, width))


def frame(rows=160, seed=0):
    """Its first row has a word of its own, so that folds differ in their categories."""
    X = pd.DataFrame(numbers(rows, seed), columns=["a", "b b", "c", "d", "e"])
    words = np.random.default_rng(seed).choice(WORDS, rows).astype(object)
    words[0] = "alder"
    return X.assign(tree=words)


def target(X, n_classes=0):
    values = np.asarray(X.iloc[:, :3] if hasattr(X, "iloc") else X, float)
    y = values[:, 0] + values[:, 1] * values[:, 2] + np.sin(7 * np.arange(len(X)))
    if hasattr(X, "iloc") and "tree" in X:
        y += 2 * X["tree"].isin(["birch", "fir"]).to_numpy()
    if not n_classes:
        return y
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def fitted(estimator, X, y):
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(X, y)


def assert_same(ours, theirs, epsilons=0):
    if isinstance(theirs, list):
        assert isinstance(ours, list)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, epsilons)
        return
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if theirs.dtype.kind == "f" and epsilons:
        bound = epsilons * np.finfo(theirs.dtype).eps
        np.testing.assert_allclose(ours, theirs, rtol=bound, atol=bound)
    else:
        np.testing.assert_array_equal(ours, theirs)


def assert_agrees(model, source, X, epsilons=0, methods=METHODS):
    for name in methods:
        assert hasattr(model, name) == hasattr(source, name), name
        if hasattr(source, name):
            with warnings.catch_warnings(action="ignore"):
                theirs = getattr(source, name)(X)
            assert_same(getattr(model, name)(X), theirs, epsilons)
