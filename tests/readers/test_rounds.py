"""Models cut down to some of their rounds, against each library on the same rounds."""

import copy
import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bitgrove as bg
from bitgrove import errors
from bitgrove.program import saved
from bitgrove.readers import read
from tests.optional import catboost as cb
from tests.readers import zoo
from tests.readers.answers import assert_agrees, plain_answer
from tests.readers.data import training_data
from tests.readers.zoo_catboost import QUIET, catboost_file

RUNS = pytest.mark.parametrize("rounds", [range(1), range(1, 2), range(2), range(1, 3)], ids=str)


def check(source, rounds, X, **answers):
    """Loading checks that the cut model's parts still fit together."""
    model = saved.from_bytes(saved.to_bytes(read(source, rounds=rounds)))
    for name, expected in answers.items():
        assert_agrees(name, plain_answer(model, name, X), expected)


@RUNS
@pytest.mark.parametrize("name", ["softprob", "categorical", "dart", "vector-leaves"])
def test_xgboost(name, rounds):
    booster, X, _ = zoo.case(f"xgb-{name}")
    rows, run = xgb.DMatrix(X), {"iteration_range": (rounds.start, rounds.stop)}
    raw = booster.predict(rows, output_margin=True, **run)
    check(booster, rounds, X, predict=booster.predict(rows, **run), predict_raw=raw)
    if rounds.start == 0 and name != "vector-leaves":
        check(booster, rounds, X, apply=booster.predict(rows, pred_leaf=True, **run))


@RUNS
@pytest.mark.parametrize("name", ["categorical", "forest", "forest-classes", "linear-classes"])
def test_lightgbm(name, rounds):
    booster, X, _ = zoo.case(f"lgb-{name}")
    run = {"start_iteration": rounds.start, "num_iteration": len(rounds)}
    raw, leaves = (booster.predict(X, **run, **{key: True}) for key in ("raw_score", "pred_leaf"))
    check(booster, rounds, X, predict=booster.predict(X, **run), predict_raw=raw, apply=leaves)


@RUNS
@pytest.mark.parametrize("name", ["scaled", "poisson", "lossguide-classes"])
def test_catboost(name, rounds):
    estimator, X, _ = zoo.case(f"catboost-{name}")
    run = {"ntree_start": rounds.start, "ntree_end": rounds.stop}
    raw, leaves = estimator.predict(X, "RawFormulaVal", **run), estimator.calc_leaf_indexes(X)
    leaves = leaves[:, rounds.start : rounds.stop]
    check(estimator, rounds, X, predict=estimator.predict(X, **run), predict_raw=raw, apply=leaves)


def test_sklearn():
    forest, X, _ = zoo.case("sklearn-forest")
    fewer = copy.copy(forest)
    fewer.estimators_ = forest.estimators_[1:4]
    check(forest, range(1, 4), X, predict_raw=fewer.predict(X), apply=fewer.apply(X))
    boosted, X, answers = zoo.case("sklearn-boosting-classes")
    second = list(boosted.staged_predict_proba(X))[1]
    check(boosted, range(2), X, predict_proba=second, apply=answers["apply"][:, :2])


def test_an_early_stopped_file_answers_as_its_classifier(tmp_path):
    estimator, X, answers = zoo.case("xgb-wrapper-stopped")
    estimator.save_model(path := tmp_path / "model.json")
    whole, best = bg.compile(path), bg.compile(path, rounds="best")
    assert (whole.predict_raw(X) != answers["predict_raw"]).any()
    best.save(tmp_path / "best")
    copies = bg.compile(whole, rounds="best"), bg.load(tmp_path / "best")
    for model in (best, pickle.loads(pickle.dumps(best)), *copies):
        assert_agrees("predict_raw", model.predict_raw(X), answers["predict_raw"])
    assert b"best_round" not in (tmp_path / "best").read_bytes()


def test_a_range_may_pass_the_round_at_which_an_object_stops():
    estimator, X, _ = zoo.case("xgb-wrapper-stopped")
    n = estimator.best_iteration + 2
    check(estimator, range(n), X, predict_proba=estimator.predict_proba(X, iteration_range=(0, n)))
    booster, X, answers = zoo.case("lgb-stopped")
    n = booster.best_iteration + 1
    check(booster, range(n), X, predict=booster.predict(X, num_iteration=n))
    check(booster, "best", X, **answers)


def test_a_pipeline_stops_where_its_estimator_does():
    estimator, _, _ = zoo.case("xgb-wrapper-stopped")
    X, _ = training_data(np.random.default_rng(0))
    pipeline = make_pipeline(StandardScaler().fit(X), estimator)
    for rounds in (None, "best"):
        check(pipeline, rounds, X, predict_proba=pipeline.predict_proba(X))


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("n_earlier", [0, 3])
def test_catboosts_best_round(is_cut, n_earlier):
    rng = np.random.default_rng(0)
    (X, y), (held_X, held_y) = training_data(rng), training_data(rng)
    settings = QUIET | {"iterations": 20, "learning_rate": 0.6, "use_best_model": is_cut}
    earlier = cb.CatBoostRegressor(**QUIET | {"iterations": 3}).fit(X, y) if n_earlier else None
    estimator = cb.CatBoostRegressor(**settings)
    estimator.fit(X, y, eval_set=(held_X, held_y / 2), init_model=earlier)
    count = n_earlier + estimator.best_iteration_ + 1
    assert (count == estimator.tree_count_) == is_cut
    check(estimator, "best", X, predict=estimator.predict(X, ntree_end=count))
    check(estimator, None, X, predict=estimator.predict(X))
    for format in ("cbm", "json"):
        assert read(catboost_file(estimator, format), rounds="best").forest.n_rounds == count
    if not is_cut:
        estimator.shrink(15, 1)
        assert read(estimator).best_round is None


@pytest.mark.parametrize("name", ["xgb-dart", "lgb-dart", "catboost-plain", "sklearn-forest"])
def test_best_is_refused_where_none_is_recorded(name):
    with pytest.raises(errors.OptionError, match="records no best round"):
        bg.compile(zoo.case(name).source, rounds="best")


@pytest.mark.parametrize("rounds", [range(0), range(8), range(-1, 2), range(0, 4, 2), "last", 3])
def test_other_rounds_are_refused(rounds):
    with pytest.raises(bg.Error, match="rounds"):
        bg.compile(zoo.case("xgb-dart").source, rounds=rounds)


@pytest.mark.parametrize(
    ("name", "kind", "method"),
    [
        ("xgb-dart", xgb.Booster, "save_raw"),
        ("lgb-dart", lgb.Booster, "model_to_string"),
        ("catboost-plain", cb.CatBoost, "_serialize_model"),
    ],
)
def test_a_librarys_failure_to_serialise_is_reported(name, kind, method, monkeypatch):
    source = zoo.case(name).source
    monkeypatch.setattr(kind, method, lambda *_, **__: b"\xff".decode())
    with pytest.raises(errors.ModelError, match=r"could not serialise its own model.*0xff"):
        bg.compile(source)
