import json
from pathlib import Path

import numpy as np
import pytest

from bitgrove.readers import read
from tests.readers.answers import assert_agrees, plain_answer

CORPUS = Path(__file__).parents[3] / "shared" / "models" / "corpus"


@pytest.mark.parametrize(
    "folder", sorted([*CORPUS.glob("xgb_*"), *CORPUS.glob("lgb_*")]), ids=lambda path: path.name
)
def test_files_that_other_people_saved(folder):
    model = read(folder / json.loads((folder / "source.json").read_text())["file"])
    case = np.load(folder / "case.npz")
    multiclass = model.classes is not None and model.forest.n_groups > 1
    methods = {"raw": "predict_raw", "value": "predict_proba" if multiclass else "predict"}
    for key, method in methods.items():
        answer = plain_answer(model, method, case["X"])
        assert_agrees(method, answer, case[key].astype(answer.dtype).reshape(answer.shape))
