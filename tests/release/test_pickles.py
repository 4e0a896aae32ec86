"""What users pickled with the release still opens, and gives the answers that it gave then."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import bitgrove as bg

PICKLES = Path(__file__).with_name("pickles")
ANSWERS = dict(np.load(PICKLES / "answers.npz"))
ROWS = ANSWERS["rows"]
# These pass through the C library's exp or pow, whose last bit depends on the machine.
LINKED = {
    "xgboost.predict_proba",
    "lightgbm.predict_proba",
    "isolation.decision_function",
    "isolation.score_samples",
    "with_model.risk",
}


def load(name):
    return pickle.loads((PICKLES / name).read_bytes())


def recorded(name):
    return [key.partition(".")[2] for key in ANSWERS if key.startswith(f"{name}.")]


def check(key, found):
    wanted = ANSWERS[key]
    if key in LINKED:
        margin = 8 * np.finfo(wanted.dtype).eps
        np.testing.assert_allclose(found, wanted, rtol=0, atol=margin, strict=True, err_msg=key)
    else:
        np.testing.assert_array_equal(found, wanted, strict=True, err_msg=key)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "isolation", "pipeline"])
def test_a_pickled_model_gives_its_answers(name):
    model = load(f"{name}.pickle")
    assert isinstance(model, bg.Model)
    assert "predict" in recorded(name)
    for method in recorded(name):
        check(f"{name}.{method}", getattr(model, method)(ROWS))


def test_a_pickled_model_keeps_its_threads_and_options():
    model = load("xgboost.pickle")
    assert "3 threads" in repr(model)
    options = load("options.pickle")[1]
    assert model.explain() == bg.compile(model, threads=3, options=options).explain()
    assert model.explain() != bg.compile(model, threads=3).explain()


def test_pickled_options_are_whole():
    chosen = bg.Options(strategy="walk", block_rows=64, gathers=True, passes={"cse.enabled": False})
    assert load("options.pickle") == [bg.Options(), chosen]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="holds the bytecode of Python 3.11")
@pytest.mark.parametrize("name", ["with_model", "imported_names", "already_called"])
def test_a_cloudpickled_kernel_gives_its_answers(name):
    kernel = load(f"{name}.cloudpickle")
    assert isinstance(kernel, bg.Kernel)
    results = kernel(ROWS)
    assert list(results) == recorded(name)
    for key, values in results.items():
        check(f"{name}.{key}", values)
