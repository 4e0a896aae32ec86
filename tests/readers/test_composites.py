"""Wrappers, linear models and blends answer as their sources do."""

import re
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pytest
import scipy.sparse
from sklearn import ensemble, linear_model
from sklearn import preprocessing as p
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators
from xgboost import XGBClassifier, XGBRegressor

import bitgrove as bg
from bitgrove import errors, readers
from bitgrove.program import saved
from tests import optional
from tests.readers.composites import assert_agrees, assert_same, fitted, frame, numbers, target

X, FRESH = numbers(), numbers(600, seed=1)
# One strategy lets all these models share a few traversals, which are most of the time to compile.
QUICK = bg.Options(strategy="walk", block_rows=64)


def compiled(source):
    """Through a saved file, so that every model here passes the checks of loading too."""
    return bg.load(saved.to_bytes(bg.compile(source).trained), options=QUICK)


def tree(classifies=True):
    kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    return kind(max_depth=3, random_state=0)


def xgboost(classifies=True, **more):
    return (XGBClassifier if classifies else XGBRegressor)(n_estimators=3, n_jobs=1, **more)


def lightgbm():
    return lgb.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1, min_data_per_group=2)


def named(*members):
    return [(f"m{k}", member) for k, member in enumerate(members)]


def encoded(estimator, **options):
    words = p.OneHotEncoder(handle_unknown="ignore"), ["tree"]
    return make_pipeline(
        make_column_transformer(words, ("passthrough", ["a"]), **options), estimator
    )


def random_nesting(rng, classifies, depth):
    def inner():
        return random_nesting(rng, classifies, depth - 1)

    if not depth:
        return [tree, xgboost][rng.integers(2)](classifies)
    weights = [None, [1, 3], [0.3, 0.4]][rng.integers(3)]
    scaler = [p.StandardScaler, p.MinMaxScaler, p.RobustScaler][rng.integers(3)]
    if classifies:
        wrappers = [
            lambda: CalibratedClassifierCV(inner(), method="isotonic", cv=2),
            lambda: ensemble.VotingClassifier(
                named(inner(), inner()), voting="soft", weights=weights
            ),
            lambda: ensemble.StackingClassifier(named(inner()), inner(), cv=2, passthrough=True),
            lambda: ensemble.BaggingClassifier(inner(), 2, max_features=0.8, random_state=0),
            lambda: OneVsRestClassifier(inner()),
        ]
    else:
        wrappers = [
            lambda: ensemble.VotingRegressor(named(inner(), inner()), weights=weights),
            lambda: ensemble.StackingRegressor(named(inner(), inner()), inner(), cv=2),
            lambda: ensemble.BaggingRegressor(inner(), 2, max_features=0.8, random_state=0),
            lambda: ensemble.AdaBoostRegressor(inner(), n_estimators=3, random_state=0),
            lambda: TransformedTargetRegressor(inner(), transformer=scaler()),
        ]
    wrapper = wrappers[rng.integers(len(wrappers))]()
    return make_pipeline(scaler(), wrapper) if rng.random() < 0.4 else wrapper


@pytest.mark.parametrize("seed", range(6))
def test_random_nestings(seed):
    rng, classifies = np.random.default_rng(seed), seed % 2 == 0
    dtype = [np.float32, np.float64][rng.integers(2)]
    y = np.array(["no", "yes"])[target(X, 2)] if classifies else target(X)
    source = random_nesting(rng, classifies, 2)
    source = fitted(
        ensemble.VotingClassifier(named(source), voting="soft") if classifies else source,
        X.astype(dtype),
        y,
    )
    assert_agrees(compiled(source), source, np.vstack([X, FRESH]).astype(dtype))


def meta_estimators():
    for name, kind in all_estimators():
        takes = {"estimator", "estimators", "regressor"} & set(kind._get_param_names())
        if hasattr(kind, "predict") and (takes or issubclass(kind, MetaEstimatorMixin)):
            yield pytest.param(kind, takes, id=name)


@pytest.mark.parametrize(("kind", "takes"), [each for each in meta_estimators() if each.values[1]])
def test_every_meta_estimator_is_exact_or_refused_and_the_manual_says_which(kind, takes):
    name, (parameter,) = kind.__name__, takes
    classifies = "Regressor" not in name
    member = named(tree(classifies)) if parameter == "estimators" else tree(classifies)
    grid = [{"max_depth": [2]}] * name.endswith("SearchCV")
    source = kind(member, *grid) if grid else kind(**{parameter: member})
    small = {"n_estimators": 3, "min_samples": 9}
    source.set_params(**{k: v for k, v in small.items() if k in source.get_params(deep=False)})
    y = target(X, 2 * classifies)
    fitted(source, X, np.c_[y, y[::-1]] if re.search("Chain|MultiOutput", name) else y)
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    section = manual.split("## Around the forest")[1].split("\n## ")[0]
    supported, refused = section.split("\nRefused:")
    if f"`{name}`" in refused:
        with pytest.raises(errors.UnsupportedError, match=name):
            bg.compile(source)
    else:
        assert f"`{name}`" in supported
        is_rounded = re.search("Stacking|AdaBoostC", name)  # by BLAS, or by NumPy's exp
        assert_agrees(compiled(source), source, FRESH, 8 if is_rounded else 0)


@pytest.mark.parametrize(
    ("source", "n_classes", "epsilons"),
    [
        (CalibratedClassifierCV(xgboost(), method="isotonic", cv=2), 3, 0),
        (CalibratedClassifierCV(tree(), method="sigmoid", cv=2), 9, 0),
        (CalibratedClassifierCV(tree(), method="temperature", cv=2), 2, 8),
        (CalibratedClassifierCV(lightgbm(), method="temperature", ensemble=False, cv=2), 3, 8),
        (
            FixedThresholdClassifier(
                lightgbm(), threshold=0.1, pos_label=0, response_method="decision_function"
            ),
            2,
            8,
        ),
        (TunedThresholdClassifierCV(xgboost(), cv=2), 2, 0),
        (ensemble.VotingClassifier(named(xgboost(), "drop", tree()), weights=[1, 5, 1]), 3, 0),
        (ensemble.BaggingClassifier(tree(), 12, max_samples=5, random_state=0), 4, 0),
        (ensemble.BaggingRegressor(tree(False), 11, max_features=2, random_state=0), 0, 0),
        (ensemble.AdaBoostClassifier(n_estimators=12, random_state=0), 3, 8),
        (ensemble.AdaBoostRegressor(n_estimators=12, random_state=0), 0, 0),
        (OneVsRestClassifier(tree()), 9, 0),
        (RFE(xgboost(), n_features_to_select=2), 3, 0),
        (
            TransformedTargetRegressor(
                xgboost(False),
                func=np.arcsinh,
                inverse_func=lambda y: (np.exp(y) - np.exp(-y)) / 2,
                check_inverse=False,
            ),
            0,
            8,
        ),
        (TransformedTargetRegressor(tree(False), transformer=p.PowerTransformer()), 0, 8),
        (
            TransformedTargetRegressor(
                tree(False), transformer=p.QuantileTransformer(n_quantiles=20)
            ),
            0,
            0,
        ),
        (make_pipeline(p.PolynomialFeatures(), linear_model.LogisticRegression()), 3, 32),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_options(source, n_classes, epsilons):
    fitted(source, X, target(X, n_classes))
    assert_agrees(compiled(source), source, FRESH, epsilons)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_linear_model_is_close():
    read = 0
    for name, kind in all_estimators(["classifier", "regressor"]):
        if ("linear_model" in kind.__module__ or name.startswith("Linear")) and not re.search(
            "RANSAC|MultiTask|CV|TheilSen", name
        ):
            y = target(X, 2) if is_classifier(kind()) else np.exp(target(X) / 4)
            source = fitted(kind(), X, y)
            assert_agrees(compiled(source), source, FRESH[:40], 32)
            read += 1
    assert read > 15


def test_a_linear_model_refuses_missing_values():
    model = compiled(linear_model.LogisticRegression().fit(X, target(X, 2)))
    with pytest.raises(errors.InputError, match="linear model was given a missing"):
        model.predict(np.where(FRESH > 2, np.nan, FRESH))


def test_several_outputs():
    y = np.c_[target(X, 2), X[:, 3] > 0, np.zeros(len(X), int)]
    for source in MultiOutputClassifier(tree()), OneVsRestClassifier(tree()):
        assert_agrees(compiled(fitted(source, X, y)), source, FRESH)


def test_folds_that_met_different_categories_share_one_table():
    table, fresh = frame(), frame(300, seed=1)
    fresh.loc[5, "tree"] = "yew"
    source = CalibratedClassifierCV(encoded(xgboost()), method="isotonic", cv=3)
    assert_agrees(compiled(fitted(source, table, target(table, 2))), source, fresh)


def test_each_library_gets_its_own_codes():
    table, fresh = (each.astype({"tree": "category"}) for each in (frame(), frame(300, seed=1)))
    catboost = optional.catboost.CatBoostClassifier(
        3, depth=2, cat_features=("tree",), verbose=0, thread_count=1, allow_writing_files=False
    )
    members = named(lightgbm(), xgboost(enable_categorical=True), catboost, encoded(tree()))
    source = fitted(ensemble.VotingClassifier(members, voting="soft"), table, target(table, 2))
    model = compiled(source)
    assert_agrees(model, source, fresh, 8, ["predict_proba"])
    with pytest.raises(errors.InputError, match="'tree' has a category that was not seen"):
        model.predict_proba(frame(3).assign(tree="yew"))


def test_only_xgboost_takes_the_zeros_of_a_sparse_step_for_missing():
    table, voting = frame(), ensemble.VotingRegressor(named(xgboost(False), tree(False)))
    source = fitted(encoded(voting, sparse_threshold=1), table, target(table))
    assert_agrees(compiled(source), source, frame(300, seed=1))


def test_sparse_input_needs_members_that_read_it_alike():
    sparse, y = scipy.sparse.csr_matrix(np.maximum(X, 0)), target(X)
    alike = fitted(ensemble.BaggingRegressor(xgboost(False), 2, random_state=0), sparse, y)
    assert_agrees(compiled(alike), alike, sparse)
    mixed = fitted(ensemble.VotingRegressor(named(xgboost(False), tree(False))), sparse, y)
    with pytest.raises(errors.InputError, match="no sparse input"):
        compiled(mixed).predict(sparse)


def test_a_cv_booster_gives_a_list_and_blends():
    parameters = {"objective": "binary", "verbose": -1, "num_threads": 1}
    folds = lgb.cv(parameters, lgb.Dataset(X, target(X, 2)), 3, nfold=2, return_cvbooster=True)[
        "cvbooster"
    ]
    assert_same(compiled(folds).predict(FRESH), folds.predict(FRESH))
    assert_same(compiled(bg.blend(folds)).predict(FRESH), np.mean(folds.predict(FRESH), axis=0))


def test_a_blend_finds_each_members_columns_by_name():
    table, y = frame(), target(frame(), 3)
    parts = {("a", "b b"): lightgbm(), ("c", "b b", "a"): xgboost()}
    members = [each.fit(table[list(names)], y) for names, each in parts.items()]
    model = compiled(bg.blend([members[0], bg.compile(members[1])], weights=[1, 3]))
    answers = [each.predict_proba(table[list(names)]) for names, each in parts.items()]
    mean = np.average(answers, axis=0, weights=[1, 3])
    assert_same(model.predict_proba(table), mean)
    assert_same(model.predict(table), mean.argmax(axis=1))


def test_bad_blends_are_refused():
    regressor, classifier = tree(False).fit(X, target(X)), tree().fit(X, target(X, 2))
    for sources, weights, cause in [
        ([], None, "at least one"),
        (regressor, None, "a list of models"),
        ([regressor], [1, 2], "one number for each"),
        ([regressor] * 2, [1, -1], "add up to zero"),
        ([regressor], ["x"], "must be numbers"),
        ([regressor, classifier], None, "cannot be blended"),
        ([classifier, tree().fit(X, target(X, 2) + 1)], None, "different classes"),
        ([regressor, tree(False).fit(X[:, :2], target(X))], None, "takes 2 columns"),
    ]:
        with pytest.raises(bg.Error, match=cause):
            bg.blend(sources, weights)


@pytest.mark.parametrize(
    ("parent", "arguments", "method"),
    [
        (ensemble.VotingClassifier, [named(tree())], "_collect_probas"),
        (ensemble.BaggingClassifier, [tree(), 2], "predict_proba"),
        (RFE, [tree()], "transform"),
        (XGBClassifier, [], "predict"),
    ],
)
def test_a_subclass_is_not_taken_for_its_parent(parent, arguments, method):
    source = type("Own", (parent,), {method: lambda self, X: 0})(*arguments)
    with pytest.raises(errors.UnsupportedError, match=f"Own has its own {method}"):
        readers.read(source)
