import importlib

import numpy as np
import pytest

import bitgrove as bg
from tests.serving.sources import FRAME, ROWS, source

mlflow = pytest.importorskip("mlflow")
flavour = importlib.import_module("bitgrove.mlflow")
pytestmark = pytest.mark.filterwarnings("ignore:Hint. Inferred schema", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def local_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")


def test_a_logged_pipeline_comes_back_in_both_flavours():
    estimator = source("pipeline")
    with mlflow.start_run():
        info = flavour.log_model(
            estimator,
            input_example=FRAME[:3],
            method="predict_proba",
            registered_model_name="fraud",
        )
    generic, expected = mlflow.pyfunc.load_model(info.model_uri), estimator.predict_proba(FRAME)
    assert generic.metadata.signature.inputs.input_names() == [*FRAME]
    assert np.array_equal(generic.predict(FRAME), expected)
    with pytest.raises(mlflow.MlflowException, match="town"):
        generic.predict(FRAME.drop(columns="town"))
    model = flavour.load_model("models:/fraud/1", threads=1)
    assert isinstance(model, bg.Model) and np.array_equal(model.predict_proba(ROWS), expected)


def test_a_kernel_is_saved_with_the_types_of_its_example(tmp_path):
    kernel = bg.kernel(lambda t: {"share": t.debt / t.age})
    flavour.save_model(kernel, tmp_path / "kernel", input_example=FRAME[:3])
    for call in (
        mlflow.pyfunc.load_model(tmp_path / "kernel").predict,
        flavour.load_model(tmp_path / "kernel"),
    ):
        assert np.array_equal(call(FRAME)["share"], FRAME.debt / FRAME.age)
    assert (tmp_path / "kernel/requirements.txt").read_text().startswith("bitgrove[mlflow]==")


def test_mistakes_are_named(tmp_path):
    with pytest.raises(bg.Error, match="no method 'fit'; use predict, predict_proba"):
        flavour.save_model(source("numbers"), tmp_path / "a", method="fit")
    flavour.save_model(source("numbers"), tmp_path / "a")
    with pytest.raises(bg.Error, match="is not empty"):
        flavour.save_model(source("numbers"), tmp_path / "a")
    (tmp_path / "a/MLmodel").write_text("flavors: {sklearn: {}}")
    with pytest.raises(bg.Error, match="has the flavours sklearn"):
        flavour.load_model(tmp_path / "a")
