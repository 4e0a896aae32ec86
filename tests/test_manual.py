"""Follows each page of the manual from top to bottom, as a user with a model and a table would."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import calibration, compose, impute, pipeline, preprocessing
from xgboost import XGBClassifier

import bitgrove as bg
from tests.clusters.engines import local_spark

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Sessions at Python's prompt are left to doctest, in tests/language."""
    found = re.findall(r"^```(python|sh|c)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if not code.startswith(">>>")]


@pytest.fixture
def names(tmp_path, monkeypatch):
    """What the pages take for granted. The files are in the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    rng = np.random.default_rng(0)
    ages, cities = rng.uniform(10, 99, 300).round(), rng.choice(["Lima", "Oslo"], 300)
    frame = pd.DataFrame({"id": range(300), "age": ages, "city": pd.Categorical(cities)})
    frame = frame.assign(income=rng.random(300), town=cities)
    y = (ages < 30) ^ (cities == "Oslo")
    estimator = XGBClassifier(n_estimators=110, max_depth=2, enable_categorical=True)
    estimator.fit(frame[["age", "city"]], y).save_model("fraud.json")
    frame.to_csv("payments.csv", index=False)
    model, X = bg.compile("fraud.json"), np.column_stack([ages, cities == "Oslo"])
    model.save("fraud.bitgrove")
    imports = vars(calibration) | vars(compose) | vars(impute) | vars(pipeline)
    imports |= vars(preprocessing) | {"XGBClassifier": XGBClassifier, "bg": bg}
    data = {"frame": frame, "X": X, "sample": X, "y": y, "ages": ages, "cities": cities}
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["town"]), ("passthrough", ["age"])
    )
    whole = pipeline.make_pipeline(columns, XGBClassifier(n_estimators=5)).fit(
        frame[["age", "town"]], y
    )
    return imports | data | {"model": model, "estimator": whole}


def run_python(code, names, resources):
    if "import cupy" in code and not importlib.util.find_spec("cupy"):
        pytest.skip("the rest needs a GPU")
    if "shap.plots" in code:
        pytest.importorskip("shap")
    if "import mlflow" in code:
        resources.callback(pytest.importorskip("mlflow").end_run)
    if "dask_frame" in code:
        import dask.dataframe

        names["dask_frame"] = dask.dataframe.from_pandas(names["frame"], 2)
    if "spark_frame" in code:
        session = resources.enter_context(local_spark(Path("warehouse").resolve()))
        path = str(Path("payments.csv").resolve())
        names["spark_frame"] = session.read.csv(path, header=True, inferSchema=True)
    exec(code, names)


def run_shell(code):
    """Installing, testing and fuzzing are not for a test to repeat."""
    for line in code.splitlines():
        if line.startswith("cc ") and not shutil.which("cc"):
            pytest.skip("the rest needs a C compiler")
        if line.startswith(("bitgrove ", "cc ")):
            run = subprocess.run(line, shell=True, capture_output=True, text=True)
            assert run.returncode == 0, f"{line}\n{run.stdout}{run.stderr}"


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, names):
    with ExitStack() as resources:
        for language, code in blocks(page):
            match language:
                case "python":
                    run_python(code, names, resources)
                case "sh":
                    run_shell(code)
                case "c":
                    Path("score.c").write_text(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
