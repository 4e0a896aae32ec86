import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bitgrove as bg
from tests.serving.sources import FRAME, ROWS, Y, source
from tests.serving.support import outcome

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def run_c(name, folder, given=""):
    program, objects = Path(__file__).with_name(name), [*folder.glob("*.o")]
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I.", program]
    subprocess.run([*command, *objects, "-lm", "-o", "program"], cwd=folder, check=True)
    done = subprocess.run(
        [folder / "program"], input=given.encode(), capture_output=True, check=True
    )
    return done.stdout.decode().splitlines()


def scored_in_c(model, rows, folder):
    model.export(folder)
    return run_c("text.c", folder, "".join(",".join(map(str, x.values())) + "\n" for x in rows))


def calibrated():
    from sklearn.base import clone
    from sklearn.calibration import CalibratedClassifierCV

    return CalibratedClassifierCV(clone(source("pipeline")), cv=2).fit(FRAME, Y)


@pytest.mark.parametrize(
    "name", ["calibrated", "strict pipeline", "xgboost", "lightgbm", "catboost"]
)
def test_a_c_program_passes_text_and_gets_the_models_answer_or_refusal(name, tmp_path):
    model = bg.compile(calibrated() if name == "calibrated" else source(name))
    rows = [*ROWS[:50], *(ROWS[0] | {"town": town} for town in ("São Tomé", "Osl", "Oslo ", None))]
    for row, line in zip(rows, scored_in_c(model, rows, tmp_path), strict=True):
        if issubclass(outcome(model.predict_proba, row)[0], bg.Error):
            assert not line.startswith("0x"), row
        else:
            assert float.fromhex(line) == model.predict_proba(row)[0, 1], row


def test_text_of_every_length_is_hashed_as_catboost_does(tmp_path):
    catboost, rng = pytest.importorskip("catboost"), np.random.default_rng(0)
    towns = [
        "".join(rng.choice([*"abcé"], size)) if size % 2 else "x" * size for size in range(200)
    ]
    frame = pd.DataFrame({"age": 1, "debt": 1.0, "town": towns * 10, "shop": 1})
    trained = catboost.CatBoostClassifier(
        40, cat_features=["town"], verbose=0, allow_writing_files=False
    )
    trained.fit(frame, rng.random(2000) < np.tile(rng.random(200), 10))
    lines = scored_in_c(bg.compile(trained), frame[:200].to_dict("records"), tmp_path)
    assert [*map(float.fromhex, lines)] == bg.compile(trained).predict_proba(frame[:200])[
        :, 1
    ].tolist()
    assert len(set(lines)) > 5 and "_f32" not in (tmp_path / "model.h").read_text()
