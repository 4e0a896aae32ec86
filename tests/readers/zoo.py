"""Small models of every kind, with rows on their boundaries and the library's own answers.

for name in CASES:
    source, X, answers = case(name)   # answers: method name -> the library's result
"""

import warnings
import zlib
from functools import cache, partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import xgboost as xgb

from tests.readers import zoo_catboost, zoo_onnx, zoo_sklearn
from tests.readers.data import N_ROWS, Case, probes, training_data, training_frame

SAVED = Path(__file__).parent / "xgboost_3_4"


def xgb_booster(rng, target="real", *, categorical=False, rounds=4, **params):
    X, y = training_data(rng, target)
    kinds = ["q", "q", "q", "c", "c"] if categorical else None
    data = xgb.DMatrix(X, y, feature_types=kinds, enable_categorical=categorical)
    objective = params.get("objective", "")
    if objective.startswith("rank:"):
        data.set_group([N_ROWS // 4] * 4)
    if objective == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=y * 2)
    booster = xgb.train({"max_depth": 4, "nthread": 1, **params}, data, rounds)
    return xgb_booster_case(booster, probes(booster, rng, infinities=False))


def xgb_booster_case(booster, X):
    rows = xgb.DMatrix(X, feature_names=booster.feature_names)
    answers = {
        "predict": booster.predict(rows),
        "predict_raw": booster.predict(rows, output_margin=True),
    }
    if booster.num_boosted_rounds():
        answers["apply"] = booster.predict(rows, pred_leaf=True)
    return Case(booster, X, answers)


def xgb_frame(rng):
    booster = xgb.train({"nthread": 1}, xgb.DMatrix(*training_frame(rng), enable_categorical=True))
    return xgb_booster_case(booster, probes(booster, rng, infinities=False))


def xgb_saved(rng, path):
    with np.load(path.with_suffix(".npz")) as saved:
        answers = dict(saved)
    return Case(path, answers.pop("X"), answers)


def xgb_wrapper(rng, kind, target="real", **params):
    estimator = kind(**{"n_estimators": 4, "max_depth": 4, "n_jobs": 1, **params})
    held_out = [training_data(rng, target)] if "early_stopping_rounds" in params else None
    estimator.fit(*training_data(rng, target), eval_set=held_out, verbose=False)
    return wrapper_case(estimator, probes(estimator, rng), output_margin=True)


def wrapper_case(estimator, X, **raw):
    names = ("predict", "predict_proba", "decision_function")
    answers = {name: getattr(estimator, name)(X) for name in names if hasattr(estimator, name)}
    return Case(estimator, X, answers | {"predict_raw": estimator.predict(X, **raw)})


LGB_SMALL = {"num_leaves": 9, "min_child_samples": 4, "n_jobs": 1, "verbose": -1}
LGB_CATEGORIES = {"min_data_per_group": 2, "cat_smooth": 1, "cat_l2": 1}


def lgb_booster(rng, target="real", *, categorical=False, rounds=4, live=False, **params):
    group = [N_ROWS // 4] * 4 if "rank" in str(params.get("objective")) else None
    columns = [3, 4] if categorical else "auto"
    data = lgb.Dataset(*training_data(rng, target), group=group, categorical_feature=columns)
    stopping = "early_stopping_round" in params
    held_out = [lgb.Dataset(*training_data(rng, target), reference=data)] if stopping else None
    params = LGB_SMALL | LGB_CATEGORIES | params
    booster = lgb.train(params, data, rounds, held_out, keep_training_booster=live)
    return lgb_booster_case(booster, probes(booster, rng))


def lgb_booster_case(booster, X):
    answers = {
        "predict": booster.predict(X),
        "predict_raw": booster.predict(X, raw_score=True),
        "apply": booster.predict(X, pred_leaf=True),
    }
    return Case(booster, X, answers)


def lgb_frame(rng):
    booster = lgb.train(LGB_SMALL | LGB_CATEGORIES, lgb.Dataset(*training_frame(rng)), 8)
    return lgb_booster_case(booster, probes(booster, rng))


def lgb_wrapper(rng, kind, target="real", **params):
    estimator = kind(n_estimators=4, **LGB_SMALL, **params).fit(*training_data(rng, target))
    return wrapper_case(estimator, probes(estimator, rng), raw_score=True)


def squared_error(scores, data):
    return scores - data.get_label(), np.ones(len(scores))


XGB_TARGETS = {
    "real": "reg:squarederror reg:linear reg:pseudohubererror reg:absoluteerror",
    "positive": "reg:squaredlogerror count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "fraction": "reg:logistic",
    "binary": "binary:logistic binary:logitraw binary:hinge rank:pairwise rank:ndcg rank:map",
}
LGB_TARGETS = {
    "real": "regression regression_l1 huber fair quantile mape",
    "positive": "poisson gamma tweedie",
    "fraction": "cross_entropy cross_entropy_lambda",
    "binary": "binary lambdarank rank_xendcg",
}
VECTOR = {"multi_strategy": "multi_output_tree"}
SOFTPROB = {"target": "classes", "objective": "multi:softprob", "num_class": 4}
LOGISTIC = {"target": "binary", "objective": "binary:logistic"}
MULTICLASS = {"target": "classes", "objective": "multiclass", "num_class": 4}
BAGGED = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7, "rounds": 3}

XGB_BOOSTERS = {
    **{o: {"target": t, "objective": o} for t, names in XGB_TARGETS.items() for o in names.split()},
    "softprob": SOFTPROB,
    "softmax": SOFTPROB | {"objective": "multi:softmax"},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
    "categorical": {"categorical": True},
    "dart": {"booster": "dart", "rate_drop": 0.5, "rounds": 7},
    "dart-classes": SOFTPROB | {"booster": "dart", "rate_drop": 0.5},
    "parallel-trees": SOFTPROB | {"num_parallel_tree": 3, "subsample": 0.6, "rounds": 2},
    "pruned": {"tree_method": "exact", "gamma": 15, "max_depth": 6},
    "leafwise": {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 70},
    "targets": {"target": "several"},
    "vector-leaves": VECTOR | {"target": "several"},
    "vector-classes": VECTOR | SOFTPROB,
    "base-score": LOGISTIC | {"base_score": 0.137},
    "tiny-base-score": LOGISTIC | {"base_score": 1e-9},
    "tiny-probabilities": LOGISTIC | {"eta": 50, "rounds": 1},
    "single-leaves": {"gamma": 1e9},
    "no-trees": LOGISTIC | {"rounds": 0},
    "only-base-score": LOGISTIC | {"rounds": 0, "base_score": 0.2},
}
XGB_WRAPPERS = {
    "regressor": (xgb.XGBRegressor, "real", {}),
    "missing": (xgb.XGBRegressor, "real", {"missing": 0.0}),
    "forest": (xgb.XGBRFClassifier, "classes", {}),
    "binary": (xgb.XGBClassifier, "binary", {}),
    "logitraw": (xgb.XGBClassifier, "binary", {"objective": "binary:logitraw"}),
    "hinge": (xgb.XGBClassifier, "binary", {"objective": "binary:hinge"}),
    "classes": (xgb.XGBClassifier, "classes", {}),
    "softmax": (xgb.XGBClassifier, "classes", {"objective": "multi:softmax"}),
    "two-softprob": (xgb.XGBClassifier, "binary", {"objective": "multi:softprob", "num_class": 2}),
    "tags": (xgb.XGBClassifier, "tags", {}),
    "stopped": (
        xgb.XGBClassifier,
        "classes",
        {"n_estimators": 40, "learning_rate": 1, "early_stopping_rounds": 2},
    ),
}
LGB_BOOSTERS = {
    **{o: {"target": t, "objective": o} for t, names in LGB_TARGETS.items() for o in names.split()},
    **{f"sqrt-{o}": {"objective": o, "reg_sqrt": True} for o in LGB_TARGETS["real"].split()},
    "multiclass": MULTICLASS,
    "one-against-all": MULTICLASS | {"objective": "multiclassova", "sigmoid": 1.7},
    "slope": {"target": "binary", "objective": "binary", "sigmoid": 1.23456789, "eta": 20},
    "live-slope": {"target": "binary", "objective": "binary", "sigmoid": 0.123456789, "live": True},
    "custom": {"objective": squared_error},
    "categorical": {"categorical": True, "rounds": 8},
    "zero-as-missing": {"zero_as_missing": True, "categorical": True},
    "nothing-missing": {"use_missing": False},
    "dart": {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0, "rounds": 7},
    "forest": BAGGED,
    "forest-classes": BAGGED | MULTICLASS,
    "linear": {"linear_tree": True},
    "linear-classes": MULTICLASS | {"linear_tree": True, "categorical": True},
    "linear-single-leaf": {"linear_tree": True, "min_gain_to_split": 1e9},
    "many-leaves": {"num_leaves": 150, "min_child_samples": 1, "min_data_in_bin": 1},
    "single-leaf": {"min_gain_to_split": 1e9},
    "stopped": {"rounds": 40, "eta": 1, "early_stopping_round": 2, "live": True},
}
LGB_WRAPPERS = {
    "regressor": (lgb.LGBMRegressor, "positive", {"objective": "poisson"}),
    "binary": (lgb.LGBMClassifier, "two_words", {}),
    "classes": (lgb.LGBMClassifier, "words", {}),
    "custom": (lgb.LGBMClassifier, "binary", {"objective": lambda y, s: (s - y, s * 0 + 1)}),
}

CASES = {
    **{f"xgb-{name}": partial(xgb_booster, **params) for name, params in XGB_BOOSTERS.items()},
    **{f"lgb-{name}": partial(lgb_booster, **params) for name, params in LGB_BOOSTERS.items()},
    **{
        f"{library}-wrapper-{name}": partial(train, kind=kind, target=target, **params)
        for library, train, table in (
            ("xgb", xgb_wrapper, XGB_WRAPPERS),
            ("lgb", lgb_wrapper, LGB_WRAPPERS),
        )
        for name, (kind, target, params) in table.items()
    },
    **{f"xgb-3.4-{p.stem}": partial(xgb_saved, path=p) for p in sorted(SAVED.glob("*.json"))},
    "xgb-frame": xgb_frame,
    "lgb-frame": lgb_frame,
    **zoo_sklearn.CASES,
    **zoo_catboost.CASES,
    **zoo_onnx.CASES,
}


@cache
def case(name):
    """The same objects each time, so leave them unchanged."""
    with warnings.catch_warnings(action="ignore"):
        return CASES[name](np.random.default_rng(zlib.crc32(name.encode())))
