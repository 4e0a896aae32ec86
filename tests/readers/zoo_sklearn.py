"""The zoo's scikit-learn estimators."""

from functools import partial

import numpy as np
from sklearn import ensemble as e
from sklearn import tree
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.readers.data import Case, probes, training_data

METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "apply")


def answers_of(estimator, X):
    return {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}


def fitted(rng, make, target="real", **params):
    X, y = training_data(rng, target.removesuffix("-ragged"))
    if target.endswith("-ragged"):  # outputs with different numbers of classes
        y = np.column_stack([y[:, 0], 10 * y.sum(axis=1), y[:, 1] - 5])
    X[:, 4] = (X[:, 4] - 30) / 2  # categories need be neither whole nor positive
    estimator = make(random_state=0, **params)
    fill = 0.0 if isinstance(estimator, GB) else np.nan
    estimator.fit(np.nan_to_num(X, nan=fill), y)
    X = np.nan_to_num(probes(estimator, rng, infinities=False), nan=fill)
    if "contamination" in params:  # test_sklearn.py has the rows on the boundary
        X = X[abs(estimator.decision_function(X)) > 1e-12]
    answers = answers_of(estimator, X)
    if isinstance(estimator, e.IsolationForest):  # and this, which has a promise of its own
        del answers["decision_function"]
    if hasattr(estimator, "_raw_predict"):
        precision = np.float32 if isinstance(estimator, GB) else np.float64
        answers["predict_raw"] = np.squeeze(estimator._raw_predict(X.astype(precision)))
    return Case(estimator, X, answers)


def wrapped(rng, wrap):
    X, y = training_data(rng, "words")
    estimator = wrap(e.RandomForestClassifier(3, random_state=0).fit(X, y)).fit(X, y)
    X = probes(estimator, rng, infinities=False)
    return Case(estimator, X, answers_of(estimator, X))


GB = (e.GradientBoostingClassifier, e.GradientBoostingRegressor)
FEW, ROUNDS = {"n_estimators": 5}, {"max_iter": 5, "min_samples_leaf": 3}
CATEGORIES = ROUNDS | {"categorical_features": [3, 4]}
ESTIMATORS = {
    "tree": (tree.DecisionTreeRegressor, "real", {}),
    "tree-classes": (tree.DecisionTreeClassifier, "words", {"max_leaf_nodes": 9}),
    "tree-outputs": (tree.ExtraTreeClassifier, "tags-ragged", {"max_depth": 4}),
    "stump": (tree.DecisionTreeClassifier, "binary", {"min_impurity_decrease": 9.0}),
    "forest": (e.RandomForestRegressor, "real", FEW),
    "forest-binary": (e.RandomForestClassifier, "two_words", FEW | {"max_depth": 4}),
    "forest-classes": (e.RandomForestClassifier, "words", FEW | {"class_weight": "balanced"}),
    "forest-outputs": (e.RandomForestClassifier, "tags-ragged", FEW | {"max_depth": 3}),
    "extra-outputs": (e.ExtraTreesRegressor, "several", FEW | {"max_depth": 6}),
    "extra-classes": (e.ExtraTreesClassifier, "classes", FEW),
    "isolation": (e.IsolationForest, "real", FEW),
    "isolation-subsets": (
        e.IsolationForest,
        "real",
        FEW | {"max_features": 3, "contamination": 0.2},
    ),
    "isolation-of-one": (e.IsolationForest, "real", FEW | {"max_samples": 1}),
    "boosting": (GB[1], "real", FEW),
    "boosting-quantile": (GB[1], "real", FEW | {"loss": "quantile", "learning_rate": 0.37}),
    "boosting-zero": (GB[1], "real", FEW | {"loss": "huber", "init": "zero"}),
    "boosting-dummy": (GB[1], "real", FEW | {"init": DummyRegressor(strategy="median")}),
    "boosting-stopped": (GB[1], "real", {"n_iter_no_change": 1, "learning_rate": 1}),
    "boosting-binary": (GB[0], "two_words", FEW),
    "boosting-exponential": (GB[0], "binary", FEW | {"loss": "exponential"}),
    "boosting-classes": (GB[0], "words", FEW),
    "histogram": (e.HistGradientBoostingRegressor, "real", ROUNDS),
    "histogram-poisson": (
        e.HistGradientBoostingRegressor,
        "positive",
        ROUNDS | {"loss": "poisson"},
    ),
    "histogram-categorical": (e.HistGradientBoostingRegressor, "real", CATEGORIES),
    "histogram-binary": (e.HistGradientBoostingClassifier, "two_words", ROUNDS),
    "histogram-classes": (e.HistGradientBoostingClassifier, "classes", CATEGORIES),
}
WRAPPERS = {
    "search": lambda forest: GridSearchCV(forest, {"max_depth": [2, 4]}, cv=2),
    "frozen": FrozenEstimator,
    "bare-pipeline": lambda forest: make_pipeline("passthrough", forest),
}
CASES = {
    **{
        f"sklearn-{name}": partial(fitted, make=make, target=target, **params)
        for name, (make, target, params) in ESTIMATORS.items()
    },
    **{f"sklearn-{name}": partial(wrapped, wrap=wrap) for name, wrap in WRAPPERS.items()},
}
