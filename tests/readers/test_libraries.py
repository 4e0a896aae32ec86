"""The readers and the plain evaluator against the training libraries."""

import json
import re
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit

from bitgrove import readers
from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.forest import ALMOST_ZERO
from bitgrove.readers import read
from bitgrove.readers.document import Document
from tests.readers import zoo
from tests.readers.answers import assert_agrees, plain_answer


def check(source, X, answers):
    model = read(source)
    for name, expected in answers.items():
        assert_agrees(name, plain_answer(model, name, X), expected)


def document_of(name):
    return json.loads(zoo.case(name).source.save_raw("json"))


@pytest.mark.parametrize("name", zoo.CASES)
def test_every_kind_of_model(name):
    check(*zoo.case(name))


@pytest.mark.parametrize("name", zoo.XGB_BOOSTERS)
def test_xgboost_json(name):
    booster, X, answers = zoo.case(f"xgb-{name}")
    check(booster.save_raw("json"), X, answers)


def test_the_cases_reach_what_their_names_say():
    trees = document_of("xgb-pruned")["learner"]["gradient_booster"]["model"]["trees"]
    assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)
    stopped = zoo.case("xgb-wrapper-stopped").source
    assert read(stopped).forest.n_rounds + 2 == read(stopped.get_booster()).forest.n_rounds
    live = zoo.case("lgb-stopped").source
    assert read(live).forest.n_rounds + 2 == live.current_iteration()
    assert len(read(zoo.case("lgb-linear").source).forest.linear.feature)
    assert read(zoo.case("lgb-categorical").source).forest.members.max() > 64
    assert (np.diff(zoo.case("xgb-3.4-quantiles").answers["predict_raw"]) < 0).any()


@pytest.mark.parametrize("seed", range(8))
def test_random_training_settings(seed):
    rng = np.random.default_rng(seed)
    shared = {"categorical": seed % 2 == 1, "max_depth": int(rng.integers(1, 9)), "seed": seed}
    shared |= {"eta": rng.random(), "max_bin": int(rng.integers(128, 300))}
    check(*zoo.xgb_booster(rng, **shared, **zoo.LOGISTIC, base_score=rng.random()))
    check(*zoo.lgb_booster(rng, **shared, zero_as_missing=seed < 3, linear_tree=seed > 5))


@pytest.mark.parametrize("seed", range(8))
def test_lightgbm_thresholds_around_zero_and_infinity_with_every_missing_type(seed):
    rng = np.random.default_rng(seed)
    near = np.array([0, 1e-40, ALMOST_ZERO, *np.nextafter(ALMOST_ZERO, [0, 1]), 1, np.inf])
    near = np.concatenate([near, -near])
    text = re.sub("tree_sizes=.*\n", "", zoo.case("lgb-regression").source.model_to_string())
    for key, choices in (("threshold", near), ("decision_type", range(0, 12, 2))):
        text = re.sub(
            f"(?<=\n{key}=).*",
            lambda line, choices=choices: " ".join(
                str(rng.choice(choices)) for _ in line[0].split()
            ),
            text,
        )
    X = rng.choice([*near, np.nan], (400, 5))
    check(*zoo.lgb_booster_case(lgb.Booster(model_str=text), X))


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson"])
def test_base_scores_give_the_same_bits(objective):
    document = document_of(f"xgb-{objective}")
    scores = np.random.default_rng(0).random(2000, np.float32) ** 4
    listed = json.dumps([float(f"{score:.8e}") for score in scores])
    document["learner"]["learner_model_param"] |= {"base_score": listed, "num_target": "2000"}
    data = bytearray(json.dumps(document).encode())
    expected = xgb.Booster(model_file=data).predict(xgb.DMatrix([[0] * 5]), output_margin=True)
    np.testing.assert_array_equal(raw_scores(read(data).forest, [[0] * 5]), expected)


def test_dart_weights_beside_the_model_as_in_xgboost_3_3():
    document = document_of("xgb-dart")
    dart = document["learner"]["gradient_booster"]
    gbtree = dart.get("gbtree", dart)  # each version keeps the weights in a place of its own
    weights = dart.get("weight_drop") or gbtree["model"].pop("weight_drop")
    document["learner"]["gradient_booster"] = gbtree | {"weight_drop": weights}
    check(json.dumps(document).encode(), *zoo.case("xgb-dart")[1:])


def test_vector_leaves_among_the_base_weights_as_before_xgboost_3_2():
    document = document_of("xgb-vector-leaves")
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        is_leaf, right = np.array(tree["left_children"]) == -1, np.array(tree["right_children"])
        weights = np.reshape(tree.pop("leaf_weights"), (-1, 3))
        tree["base_weights"] = weights[right * is_leaf].ravel().tolist()
        tree["right_children"] = np.where(is_leaf, -1, right).tolist()
    check(json.dumps(document).encode(), *zoo.case("xgb-vector-leaves")[1:])


def test_rounds_are_the_libraries_own():
    booster, X, _ = zoo.case("xgb-parallel-trees")
    expected = booster.predict(xgb.DMatrix(X), output_margin=True, iteration_range=(1, 2))
    np.testing.assert_array_equal(raw_scores(read(booster).forest, X, range(1, 2)), expected)
    booster, X, _ = zoo.case("lgb-multiclass")
    expected = booster.predict(X, raw_score=True, start_iteration=1, num_iteration=2)
    np.testing.assert_array_equal(raw_scores(read(booster).forest, X, range(1, 3)), expected)


def test_a_file_takes_its_missing_value_as_an_argument():
    estimator, X, answers = zoo.case("xgb-wrapper-missing")
    model = read(estimator.get_booster().save_raw(), missing=0)
    assert_agrees("predict", plain_answer(model, "predict", X), answers["predict"])


@pytest.mark.parametrize("name", ["xgb-binary:logistic", "lgb-binary"])
def test_a_binary_booster_has_a_probability_for_each_class(name):
    booster, X, answers = zoo.case(name)
    p = answers["predict"]
    check(booster, X, {"predict_proba": np.column_stack([1 - p, p])})
    assert read(booster).classes.tolist() == [0, 1]


def test_a_logitraw_classifier_has_probabilities_from_xgboost_3_5(monkeypatch):
    estimator, X, answers = zoo.case("xgb-wrapper-logitraw")
    document = json.loads(estimator.get_booster().save_raw("json"))
    margins = answers["predict_raw"]
    for version, p in (([3, 4, 1], margins), ([3, 5, 0], expit(margins))):
        written = Document(document | {"version": version})
        monkeypatch.setattr(readers.xgboost, "_document_of", lambda _, written=written: written)
        check(estimator, X, answers | {"predict_proba": np.column_stack([1 - p, p])})


def test_names_and_categories():
    trees, codes = ("oak", "ash", "yew", "elm"), tuple(range(-10, 110, 5))
    model = read(zoo.case("xgb-frame").source)
    assert model.feature_names == ("a", "b c", "d", "tree", "code")
    assert model.categories == {3: trees, 4: codes}
    model = read(zoo.case("lgb-frame").source)
    assert model.feature_names == ("a", "b_c", "d", "tree", "code")
    assert model.categories_in_order == (trees, codes)
    assert read(zoo.case("lgb-regression").source).feature_names is None


def test_non_ascii_categories_are_trusted_only_from_xgboost_3_4():
    data = (zoo.SAVED / "dart.json").read_bytes()
    assert read(data).categories == {1: ("oak", "érable", "松")}
    assert read(data.replace(b'"version":[3,4,', b'"version":[3,2,')).categories == {1: None}


def test_files_are_told_apart_by_content_without_any_library(tmp_path):
    (tmp_path / "a.model").write_bytes(zoo.case("xgb-dart").source.save_raw("ubj"))
    text = zoo.case("lgb-dart").source.model_to_string()
    (tmp_path / "b.model").write_text(text, newline="\r\n")
    script = (
        "import sys; from bitgrove.readers import read;"
        "assert [read(f'{n}.model').library for n in 'ab'] == ['xgboost', 'lightgbm'];"
        "assert not {'xgboost', 'lightgbm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
