"""A composite takes every route that a single forest does, in code that does not grow with it."""

import ctypes
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import bitgrove as bg
from bitgrove import errors
from bitgrove.forest import formulas as f
from bitgrove.program import saved

X = np.random.default_rng(0).normal(size=(700, 4))
Y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)
QUICK = bg.Options(strategy="walk", block_rows=64)


def tree():
    return DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.fixture(scope="module")
def source():
    members = [
        ("bag", BaggingClassifier(tree(), 9, random_state=0)),
        ("xgb", XGBClassifier(n_estimators=2, n_jobs=1)),
    ]
    return StackingClassifier(members, tree(), cv=2).fit(X, Y)


@pytest.fixture(scope="module")
def model(source):
    return bg.compile(source, options=QUICK)


def test_batches_single_rows_and_pickles(source, model):
    expected = source.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    for rows in slice(0, 1), slice(1, 2), slice(0, 0):
        np.testing.assert_array_equal(model.predict_proba(X[rows]), expected[rows])
    assert model.score(X, Y) == source.score(X, Y)


def test_in_a_kernel_on_lists(source, model):
    @bg.kernel
    def best(groups):
        return model.predict_proba([groups.x, groups.y, groups.z, 0.5]).take(1).max()

    groups = [
        [dict(zip("xyz", row, strict=False)) for row in part.tolist()]
        for part in np.split(X, [3, 40])
    ]
    expected = source.predict_proba(np.c_[X[:, :3], np.full(len(X), 0.5)])[:, 1]
    np.testing.assert_array_equal(
        best(groups), [part.max() for part in np.split(expected, [3, 40])]
    )


def test_export(source, model, tmp_path):
    paths = model.export(tmp_path)
    if not paths[-1].name.startswith("lib"):
        pytest.skip("needs a linker")
    out, call = np.empty((len(X), 2)), ctypes.CDLL(str(paths[-1])).model_predict_proba_f64
    call.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    assert call(X.ctypes.data, len(X), out.ctypes.data) == 0
    np.testing.assert_array_equal(out, source.predict_proba(X))


def test_the_command_line(source, model, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", "from bitgrove.cli import main; main()", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    model.save(path := tmp_path / "stack.bitgrove")
    np.save(tmp_path / "rows.npy", X[:9])
    assert "12 in 11 forests" in run("info", path)
    run("predict", path, tmp_path / "rows.npy", "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy").ravel(), source.predict(X[:9]))


def test_what_needs_a_single_forest_is_refused_by_name(model):
    for call, name in [
        (lambda: model.apply(X), "apply"),
        (lambda: model.predict_raw(X), "predict_raw"),
        (lambda: bg.compile(model, rounds=range(1)), "rounds"),
        (lambda: model.predict(X, iteration_range=(0, 1)), "iteration_range"),
    ]:
        with pytest.raises(bg.Error, match=name):
            call()


def test_code_does_not_grow_with_the_members():
    def size(count):
        source = BaggingClassifier(tree(), count, random_state=0).fit(X[:99], Y[:99])
        model = bg.compile(source, options=QUICK)
        assert model.explain("plan").count("in blocks of 64 rows, on") == 1
        return len(model.explain("loops").splitlines())

    assert size(20) == size(60)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (f.Answer(9, "predict"), "no member 9"),
        (f.Answer(2, "predict"), "gives 4 columns to a member that takes 2"),
        (f.Columns(f.Answer(0, "predict"), (1,)), "out of range"),
        (f.Chosen(f.Answer(0, "predict"), np.zeros((1, 1), np.int64)), "no row for some class"),
        (f.Chosen(f.Answer(0, "predict"), np.array([[0], [2]])), "too few labels"),
        (f.Total((f.Answer(0, "predict"),)), "not of floats"),
        (f.Linear(f.Features(), np.zeros((3, 1)), np.zeros(1)), "weights do not fit"),
    ],
)
def test_a_file_whose_members_do_not_fit_is_refused(model, formula, cause):
    methods = {"predict": replace(model.trained.methods["predict"], source=formula)}
    with pytest.raises(errors.ModelError, match=cause):
        bg.load(saved.to_bytes(replace(model.trained, methods=methods)))


def test_only_new_content_needs_version_2(model):
    old = bg.load(Path(__file__).parents[1] / "program" / "saved_v1" / "pipeline.bitgrove")
    assert [saved.to_bytes(each.trained)[8] for each in (old, model)] == [1, 2]
