"""The commands other than `predict`."""

import ctypes
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import lightgbm
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from bitgrove.cli import check
from tests.cli.support import COMMAND, FEATURES, expected, regressor, table, target
from tests.optional import catboost


@pytest.fixture(autouse=True)
def brief_races(monkeypatch):
    monkeypatch.setattr(check, "_TIMING_SECONDS", 0)


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-c", COMMAND, "--help"]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"charset_normalizer", "numpy", "llvmlite", "pyarrow", "rich"}
    assert all(name in run.stdout for name in ("predict", "check", "explain", "export"))


def test_version(command):
    assert command("--version").text == f"bitgrove {metadata.version('bitgrove')}\n"


def test_a_compiled_model_is_described_and_scores_alike(command):
    assert command("compile", "model.json").err == "bitgrove: wrote model.bitgrove\n"
    description = command("info", "model.bitgrove").text
    assert description == command("info", "model.json").text
    for fact in ("xgboost", "8 in 8 rounds, up to 4 deep", "3: net amount, rate, town", "1 row:"):
        assert fact in description
    answers = command("predict", "model.bitgrove", "data.csv").frame["prediction"]
    np.testing.assert_array_equal(answers, expected())
    assert "training library's file" in command("check", "model.bitgrove").refusal


def save_lightgbm(path):
    estimator = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1)
    estimator.fit(table()[FEATURES], target() > 3).booster_.save_model(path)


def save_catboost(path):
    frame = table()[FEATURES].assign(town=table()["town"].astype(object).fillna(""))
    estimator = catboost.CatBoostRegressor(
        4, silent=True, allow_writing_files=False, cat_features=["town"]
    )
    estimator.fit(frame, target()).save_model(path)


def save_onnx(path):
    pytest.importorskip("onnxruntime")
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    rows = table()[["net amount"]].to_numpy(np.float32)
    estimator = DecisionTreeRegressor(max_depth=3).fit(rows, target())
    Path(path).write_bytes(to_onnx(estimator, rows).SerializeToString())
    table()[["net amount"]].to_csv("data.csv", index=False)


SAVERS = {
    "xgboost": lambda path: shutil.copy("model.json", path),
    "lightgbm": save_lightgbm,
    "catboost": save_catboost,
    "onnxruntime": save_onnx,
}


@pytest.mark.parametrize("library", SAVERS)
def test_check_agrees_with_each_library_and_times_both(command, library):
    SAVERS[library]("model")
    report = command("check", "model", "data.csv").text
    assert f"against {library}" in report
    assert "rows of edge cases: identical" in report
    assert "200 rows of data.csv: identical" in report
    assert report.count(f", {library} ") == 2


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_check_compares_on_the_same_rounds(command, library):
    SAVERS[library]("model")
    report = command("check", "model", "--rounds", "1:3").text
    assert "on rounds 1:3 of " in report
    assert "rows of edge cases: identical" in report


def test_a_best_round_is_pointed_out_and_can_be_chosen(command):
    booster = regressor().get_booster().copy()
    booster.set_attr(best_iteration="2")
    booster.save_model("stopped.json")
    for name in ("info", "check"):
        assert "3 of 8; all are used unless" in command(name, "stopped.json").text
        assert "--rounds" not in command(name, "stopped.json", "--rounds", "best").text
    best = regressor().predict(table()[FEATURES], iteration_range=(0, 3))
    command("compile", "stopped.json", "--rounds", "best")
    for model in (["stopped.bitgrove"], ["stopped.json", "--rounds", "3"]):
        np.testing.assert_array_equal(command("predict", *model, "data.csv").frame.prediction, best)
    for arguments in (["explain"], ["export", "-o", "out"]):
        assert "no best round" in command(*arguments, "model.json", "--rounds", "best").refusal
    assert "not like 100" in command("info", "model.json", "--rounds", "1-3").refusal
    assert "model's 8 rounds" in command("info", "model.json", "--rounds", "9").refusal


def test_check_fails_on_a_difference_of_one_bit(command, monkeypatch):
    load = check.load_original

    def load_and_nudge(*arguments):
        original = load(*arguments)
        raw = original.methods["predict_raw"]
        return replace(original, methods={"predict_raw": lambda X: np.nextafter(raw(X), 99)})

    monkeypatch.setattr(check, "load_original", load_and_nudge)
    outcome = command("check", "model.json")
    assert (outcome.status, b"10,000 DIFFER; row 1 gives" in outcome.out) == (1, True)
    assert "the answers differ" in outcome.err


def test_check_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "pip install xgboost" in command("check", "model.json").refusal


def test_explain(command):
    assert command("explain", "model.json").text.startswith("100,000 rows: ")
    options = "--stage", "asm", "--strategy", "walk", "--cpu", "neoverse-n1"
    assert "ldr " in command("explain", "model.json", *options).text
    assert command("explain", "model.json", "--strategy", "walk", "--html", "page.html").text == ""
    assert Path("page.html").read_text().startswith("<!DOCTYPE html>")


def test_export(command):
    outcome = command("export", "model.json", "-o", "out", "--prefix", "sales")
    assert (outcome.text, Path("out/sales.o").exists()) == ("", True)
    assert "SALES_N_FEATURES 3" in Path("out/sales.h").read_text()
    libraries = list(Path("out").resolve().glob("libsales.*"))
    assert ("no shared library" in outcome.err) == (not libraries)
    for library in libraries:
        assert ctypes.CDLL(library).sales_predict_f32(None, ctypes.c_size_t(0), None) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score"], "No such command"),
        (["info", "absent"], "does not exist"),
        (["info", "."], "not a regular file"),
        (["info", "cut.json"], "JSON"),
        (["compile", "cut.json", "-o", "earlier"], "JSON"),
        (["compile", "model.json", "-o", "model.json"], "also an input"),
        (["compile", "model.json", "-o", "absent/x"], "absent"),
        (["check", "model.json", "earlier"], "earlier: "),
        (["explain", "model.json", "--stage", "x", "--html", "earlier"], "unknown stage 'x'"),
        (["explain", "model.json", "--cpu", "z80"], "z80"),
        (["explain", "model.json", "--passes", "earlier"], "earlier"),
        (["export", "model.json"], "--output"),
        (["export", "model.json", "-o", "earlier"], "cannot export to earlier"),
        (["export", "model.json", "-o", "out", "--prefix", "2x"], "not a C name"),
        (["export", "model.json", "-o", "out", "--triple", "wasm32"], "cannot export for"),
    ],
)
def test_bad_input_changes_no_file(command, arguments, message):
    Path("cut.json").write_bytes(Path("model.json").read_bytes()[:500])
    Path("earlier").write_text("earlier")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert message in command(*arguments).refusal
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
