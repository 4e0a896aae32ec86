"""Whole estimators on one core: a calibrated Pipeline, and a blend of 15 boosters.

python -m benchmarks.estimators [--rows 100000] [--trees 300] [--only calibrated|blend]
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import bitgrove as bg
from benchmarks import startup, workloads
from benchmarks.pipeline import NUMBERS, TRAINING_ROWS, WORDS, table
from benchmarks.timing import print_table, race

FOLDS = 5
SUFFIXES = {"xgboost": "ubj", "lightgbm": "txt", "catboost": "cbm"}
EPSILONS = 8 * np.finfo(np.float32).eps  # XGBoost's probabilities are float32


def calibrated_pipeline(trees: int) -> Any:
    *few, many = WORDS
    encoders = make_column_transformer(
        (SimpleImputer(strategy="median"), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), few),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), [many]),
        sparse_threshold=0,  # to XGBoost a sparse zero is missing, which ONNX cannot say
    )
    booster = XGBClassifier(n_estimators=trees, learning_rate=0.05, n_jobs=1)
    return make_pipeline(encoders, CalibratedClassifierCV(booster, method="isotonic", cv=FOLDS))


def onnx_session(pipeline: Any, example: Any) -> Any:
    skl2onnx.update_registered_converter(
        XGBClassifier,
        "XGBoostXGBClassifier",
        calculate_linear_classifier_output_shapes,
        convert_xgboost,
        options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
    )
    opsets = {"": 18, "ai.onnx.ml": 3}
    graph = skl2onnx.to_onnx(pipeline, example, options={"zipmap": False}, target_opset=opsets)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def calibrated(rows: int, trees: int) -> Iterator[Sequence[object]]:
    """ONNX Runtime is handed its own arrays, ready made. The others read the frame."""
    training = min(rows, TRAINING_ROWS)
    frame, y = table(training + rows)
    # skl2onnx computes in float32, and cannot impute NaN among strings.
    frame = frame.astype(dict.fromkeys(NUMBERS, np.float32)).fillna(dict.fromkeys(WORDS, "none"))
    pipeline, batch = (
        calibrated_pipeline(trees).fit(frame[:training], y[:training]),
        frame[training:],
    )
    session = onnx_session(pipeline, frame[:1].astype(dict.fromkeys(WORDS, object)))
    feed = {name: batch[[name]].to_numpy() for name in batch}
    calls = {
        "bitgrove": partial(bg.compile(pipeline, threads=1).predict_proba, batch),
        "Pipeline.predict_proba": partial(pipeline.predict_proba, batch),
        "ONNX Runtime": lambda: session.run(["probabilities"], feed)[0],
    }
    expected = pipeline.predict_proba(batch)
    errors = {name: np.abs(call() - expected) for name, call in calls.items()}
    # A steep piece of an isotonic curve magnifies the last bit of the probability under it.
    assert errors["bitgrove"].max() < 1e-4 and np.median(errors["bitgrove"]) <= EPSILONS
    # skl2onnx takes the curve's nearest point, and does not interpolate.
    assert errors["ONNX Runtime"].mean() < 0.02
    seconds = race(calls, turns=3)
    for name, spent in seconds.items():
        lead = spent / seconds["bitgrove"]
        yield name, f"{spent * 1e3:.1f}", f"{lead:.1f}x", f"{errors[name].max():.1e}"


def blend(rows: int, trees: int, scratch: Path) -> Iterator[Sequence[object]]:
    training = min(rows, TRAINING_ROWS)
    x, y = workloads.Synthetic(training, 28)(np.random.default_rng(0))
    x = np.array(x, np.float32, order="C")
    batch, x, y = np.resize(x[training:], (rows, x.shape[1])), x[:training], y[:training]
    files, answers = [], []
    for library, suffix in SUFFIXES.items():
        for fold, (kept, _) in enumerate(KFold(FOLDS).split(x)):
            booster = workloads.TRAINERS[library](x[kept], y[kept], trees)
            files.append(scratch / f"{library}-{fold}.{suffix}")
            booster.save_model(str(files[-1]))
            answers.append(getattr(booster, "inplace_predict", booster.predict)(batch))

    members, blended = (
        [bg.compile(file, threads=1) for file in files],
        bg.compile(bg.blend(files), 1),
    )
    calls = {
        "apart": lambda: sum(member.predict(batch) for member in members) / len(members),
        "blended": partial(blended.predict, batch),
    }
    for call in calls.values():
        np.testing.assert_allclose(call(), np.mean(answers, axis=0), rtol=1e-5, atol=1e-5)
    apart, together = race(calls).values()
    np.save(scratch / "rows.npy", batch)
    cold = startup.in_new_process(
        startup.first_answer, scratch / "rows.npy", *files, cache=scratch / "empty-cache"
    )
    times = f"{apart * 1e3:.1f}", f"{together * 1e3:.1f}", f"{apart / together:.2f}x"
    yield f"{rows:,}", *times, f"{cold['read'] + cold['predict']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=workloads.ROWS)
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--only", choices=("calibrated", "blend"))
    arguments = parser.parse_args()
    os.environ["BITGROVE_CACHE"] = "off"
    if arguments.only != "blend":
        header = ["Calibrated Pipeline", "Time (ms)", "bitgrove's lead", "Largest difference"]
        with threadpool_limits(1):
            print_table(header, calibrated(arguments.rows, arguments.trees))
        print()
    if arguments.only != "calibrated":
        header = ["Rows", "15 calls (ms)", "bg.blend (ms)", "Speed-up", "Cold, to first answer (s)"]
        with tempfile.TemporaryDirectory() as scratch:
            print_table(header, blend(arguments.rows, arguments.trees, Path(scratch)))


if __name__ == "__main__":
    main()
