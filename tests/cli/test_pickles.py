import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from tests.cli.support import COMMAND, FEATURES, table, target


@cache
def pipeline():
    steps = make_column_transformer((SimpleImputer(), FEATURES[:2]), (OneHotEncoder(), ["town"]))
    return make_pipeline(steps, DecisionTreeRegressor(max_depth=4)).fit(table()[FEATURES], target())


def as_mlflow_does(path):
    os.mkdir(path)
    Path(path, "MLmodel").write_text("flavors:\n  sklearn:\n    pickled_model: model.pkl\n")
    Path(path, "model.pkl").write_bytes(pickle.dumps(pipeline()))


SAVERS = {
    "m.joblib": lambda path: joblib.dump(pipeline(), path),
    "m.z": lambda path: joblib.dump(pipeline(), path, compress=3),
    "m.joblib.gz": lambda path: joblib.dump(pipeline(), path),
    "m": as_mlflow_does,
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_pipeline_is_loaded_only_if_trusted(command, name):
    SAVERS[name](name)
    refusal = command("predict", name, "data.csv").refusal
    assert f"{name}: " in refusal and "--trust-pickle" in refusal
    assert command("compile", name, "--trust-pickle").err == "bitgrove: wrote m.bitgrove\n"
    for model in ([name, "--trust-pickle"], ["m.bitgrove"]):
        answers = command("predict", *model, "data.csv").frame["prediction"]
        np.testing.assert_array_equal(answers, pipeline().predict(table()[FEATURES]))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_no_command_runs_a_file_unasked(command):
    Path("m").write_bytes(pickle.dumps(MakesAFolder()))
    for name, *rest in (
        ["predict", "data.csv"],
        ["compile"],
        ["info"],
        ["explain"],
        ["export", "-oa"],
    ):
        assert "--trust-pickle" in command(name, "m", *rest).refusal
        assert "runs the file's code" in " ".join(command(name, "--help").text.split())
    assert "training library's file" in command("check", "m").refusal
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps("model.json"), "it holds a str, not a model"),
        (pickle.dumps([1.5] * 9)[:-9], "it cannot be loaded"),
        (b"\x80\x02cmy_steps\nStep\n.", "loading it needs the module my_steps"),
        (b"\x80\x02c__main__\nmy_step\n.", "code of the script that saved it"),
    ],
)
def test_a_trusted_file_that_is_of_no_use(command, content, message):
    Path("m").write_bytes(content)
    assert message in command("info", "m", "--trust-pickle").refusal


def test_a_pickle_may_need_pandas(command):
    Path("m").write_bytes(pickle.dumps(table()))
    arguments = [sys.executable, "-c", COMMAND, "predict", "m", "data.csv", "--trust-pickle"]
    assert "of type DataFrame" in subprocess.run(arguments, capture_output=True, text=True).stderr
