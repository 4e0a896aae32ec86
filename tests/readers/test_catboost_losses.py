"""A file of each of CatBoost's losses, against the estimator that was trained with it."""

import json
import re

import numpy as np
import pytest

from bitgrove import errors
from bitgrove.readers import read
from bitgrove.readers.catboost import objectives
from tests.optional import catboost as cb
from tests.readers.answers import assert_agrees, plain_answer
from tests.readers.data import N_ROWS, training_data
from tests.readers.zoo_catboost import QUIET, catboost_file

R, C, RANKER = cb.CatBoostRegressor, cb.CatBoostClassifier, cb.CatBoostRanker
LOSSES = {
    loss: (kind, target)
    for kind, target, names in [
        (C, "binary", "Logloss CrossEntropy Focal:focal_alpha=0.3;focal_gamma=2"),
        (C, "classes", "MultiClass MultiClassOneVsAll"),
        (C, "tags", "MultiLogloss MultiCrossEntropy"),
        (R, "real", "RMSE MAE LogCosh Lq:q=3 Huber:delta=1 Expectile:alpha=0.3 Quantile"),
        (R, "real", "MultiQuantile:alpha=0.2,0.7 RMSEWithUncertainty"),
        (R, "positive", "MAPE RMSPE LogLinQuantile Poisson Tweedie:variance_power=1.5 Cox"),
        (R, "several", "MultiRMSE MultiRMSEWithMissingValues"),
        (R, "intervals", "SurvivalAft"),
        (RANKER, "binary", "PairLogit PairLogitPairwise YetiRank YetiRankPairwise LambdaMart"),
        (RANKER, "binary", "QueryRMSE QuerySoftMax GroupQuantile StochasticFilter"),
        (RANKER, "binary", "StochasticRank:metric=NDCG"),
    ]
    for loss in names.split()
}
X = training_data(np.random.default_rng(0))[0]


def fitted(loss, kind, target, **settings):
    _, y = training_data(np.random.default_rng(0), target.replace("intervals", "positive"))
    y = np.column_stack([y, 2 * y]) if target == "intervals" else y
    groups = {"group_id": np.arange(N_ROWS) // 10} if kind is RANKER else {}
    return kind(loss_function=loss, **QUIET | {"iterations": 2}, **settings).fit(X, y, **groups)


def check_file(source, estimator):
    """The file of `source` has the objective's output that `estimator` gives."""
    if isinstance(estimator, C):
        p = estimator.predict_proba(X)
        expected = {"predict_proba": p, "predict": p[:, 1] if p.shape[1] == 2 else p}
    else:
        expected = {"predict": estimator.predict(X)}
    for format in ("cbm", "json"):
        model = read(catboost_file(source, format))
        assert set(model.methods) == {"predict_raw", *expected}
        for name, values in expected.items():
            np.testing.assert_allclose(plain_answer(model, name, X), values, 1e-14, 1e-15)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss(loss):
    estimator = fitted(loss, *LOSSES[loss])
    check_file(estimator, estimator)
    for name in {"predict", "predict_proba"} & set(dir(estimator)):
        assert_agrees(name, plain_answer(read(estimator), name, X), getattr(estimator, name)(X))


@pytest.mark.parametrize("loss", ["Logloss", "MultiClassOneVsAll", "Poisson"])
def test_a_sum_of_models_keeps_their_loss(loss):
    estimator = fitted(loss, *LOSSES[loss])
    check_file(cb.sum_models([estimator, estimator], [0.5, 0.5]), estimator)


def test_a_sum_of_different_losses_is_raw():
    total = cb.sum_models([fitted(loss, *LOSSES[loss]) for loss in ("Poisson", "RMSE")])
    check_file(total, total)


@pytest.mark.filterwarnings("ignore:.*(numba|optimze)")
def test_a_custom_loss_is_raw():
    class Squares:
        def calc_ders_range(self, scores, targets, weights):
            return [(targets[i] - scores[i], -1.0) for i in range(len(scores))]

    estimator = fitted(Squares(), R, "real", eval_metric="RMSE")
    check_file(estimator, estimator)


def test_every_objective_of_the_installed_catboost_is_known_and_tested():
    estimator = cb.CatBoost(QUIET | {"loss_function": "Unheard"})
    with pytest.raises(cb.CatBoostError) as refusal:
        estimator.fit([[0], [1]], [0, 1])
    names = set(re.findall(r"'(\w+)'", str(refusal.value))) - {"Unheard"}
    assert names >= objectives._KNOWN - {""}
    tested = {loss.partition(":")[0] for loss in LOSSES}
    for_gpus = {"QueryCrossEntropy", "Combination"}
    for name in names - tested - for_gpus - objectives._CUSTOM:
        with pytest.raises(cb.CatBoostError, match="Unknown loss function"):  # only a metric
            cb.CatBoost(QUIET | {"loss_function": name}).fit([[0], [1]], [0, 1])


def test_an_unknown_loss_is_refused():
    document = json.loads(catboost_file(fitted("RMSE", R, "real"), "json"))
    document["model_info"]["params"]["loss_function"]["type"] = "Unheard"
    with pytest.raises(errors.UnsupportedError, match="loss 'Unheard' is unknown"):
        read(json.dumps(document).encode())
