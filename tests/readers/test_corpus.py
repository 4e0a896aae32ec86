import json
from pathlib import Path

import numpy as np
import pytest

import bitgrove as bg
from tests.readers.answers import assert_agrees, plain_answer

CORPUS = Path(__file__).parents[3] / "shared" / "models" / "corpus"


def rows_of(source, case):
    X = case["X"]
    if columns := source.get("categorical_features") if "categories" in case else None:
        X = X.astype(object)
        X[:, columns] = case["categories"][case["X"][:, columns].astype(int)]
    return X


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/source.json")), ids=lambda p: p.parent.name)
def test_files_that_other_people_saved(path):
    source, case = json.loads(path.read_text()), np.load(path.with_name("case.npz"))
    compiled, X = bg.compile(path.with_name(source["file"])), rows_of(source, case)
    model = compiled.trained
    by_class = model.classes is not None and case["value"].size > len(X)
    methods = {"raw": "predict_raw", "value": "predict_proba" if by_class else "predict"}
    if model.library == "onnx" and "label" in case:
        methods["label"] = "predict"
    # CatBoost's own reader of JSON rounds some leaves wrongly.
    is_rough = model.library == "catboost" and source["file"].endswith(".json")
    for key, method in methods.items():
        for answer in (plain_answer(model, method, X), getattr(compiled, method)(X)):
            expected = case[key].astype(answer.dtype).reshape(answer.shape)
            if is_rough:
                np.testing.assert_allclose(answer, expected, rtol=1e-12, atol=1e-12)
            else:
                assert_agrees(method, answer, expected)
