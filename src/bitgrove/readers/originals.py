"""Runs a model file in its own library, for comparison. Only this module imports one."""

import importlib
import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import TrainedModel

Methods = dict[str, Callable[[NDArray[Any]], Any]]

_ONNX_TYPES = {
    **{f"tensor({name})": name for name in ("double", "int32", "int64", "uint8", "bool")},
    "tensor(float)": "float32",
    "tensor(string)": "object",
}


@dataclass(frozen=True)
class Original:
    """Each method takes a matrix, and answers as the compiled model's of that name should."""

    name: str  # with its version
    methods: Methods


def load_original(
    content: bytes, trained: TrainedModel, threads: int, rounds: range | None = None
) -> Original:
    if trained.library not in _LIBRARIES:
        raise UnsupportedError(f"a {trained.library} model has no file of its own to compare with")
    if rounds is not None and trained.library == "onnx":
        raise UnsupportedError("onnxruntime cannot predict with only some rounds")
    package, load = _LIBRARIES[trained.library]
    try:
        library = importlib.import_module(package)
    except ImportError:
        raise UnsupportedError(f"comparing needs `pip install {package}`") from None
    name = f"{package} {library.__version__}"
    try:
        content = content.removeprefix(b"\xef\xbb\xbf")
        # To each library, a range of no rounds means all.
        return Original(name, load(library, content, trained, threads, rounds or range(0)))
    except Exception as error:
        reason = " ".join(str(error).split())
        raise UnsupportedError(f"{name} cannot load this model: {reason:.200}") from None


def _xgboost(
    xgboost: Any, content: bytes, trained: TrainedModel, threads: int, rounds: range
) -> Methods:
    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(content))
    missing = trained.forest.missing
    settings = {"iteration_range": (rounds.start, rounds.stop), "validate_features": False}

    def by_matrix(X: NDArray[Any], **keywords: bool) -> Any:
        matrix = xgboost.DMatrix(X, missing=missing, nthread=threads)
        return booster.predict(matrix, **keywords, **settings)

    def in_place(X: NDArray[Any], output_margin: bool = False) -> Any:
        kind = "margin" if output_margin else "value"
        return booster.inplace_predict(X, predict_type=kind, missing=missing, **settings)

    # Dart's entry points differ in the last bit, and the one that takes a matrix is followed.
    is_dart = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "dart"
    predict: Callable[..., Any] = by_matrix if is_dart else in_place
    return {
        "contributions": partial(by_matrix, pred_contribs=True),
        "predict_raw": partial(predict, output_margin=True),
        "predict": predict,
    }


def _lightgbm(
    lightgbm: Any, content: bytes, trained: TrainedModel, threads: int, rounds: range
) -> Methods:
    text = content.decode(errors="replace").replace("\r\n", "\n").lstrip()
    booster = lightgbm.Booster(model_str=text)
    settings = {
        "start_iteration": rounds.start,
        "num_iteration": len(rounds),
        "num_threads": threads,
    }
    return {
        "contributions": lambda X: booster.predict(X, pred_contrib=True, **settings),
        "predict_raw": lambda X: booster.predict(X, raw_score=True, **settings),
        "predict": lambda X: booster.predict(X, **settings),
    }


def _catboost(
    catboost: Any, content: bytes, trained: TrainedModel, threads: int, rounds: range
) -> Methods:
    with tempfile.NamedTemporaryFile() as file:  # it reads JSON only from a path
        file.write(content)
        file.flush()
        model = catboost.CatBoost().load_model(
            file.name, "cbm" if content[:4] == b"CBM1" else "json"
        )
    settings = {"ntree_start": rounds.start, "ntree_end": rounds.stop, "thread_count": threads}

    def contributions(X: NDArray[Any]) -> Any:
        kept = model.copy()
        if rounds:
            kept.shrink(rounds.stop, rounds.start)
        pool = catboost.Pool(X, cat_features=model.get_cat_feature_indices())
        return kept.get_feature_importance(pool, "ShapValues", thread_count=threads)

    return {
        "contributions": contributions,
        "predict_raw": lambda X: model.predict(X, "RawFormulaVal", **settings),
    }


def _onnx(
    runtime: Any, content: bytes, trained: TrainedModel, threads: int, rounds: range
) -> Methods:
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    inputs = session.get_inputs()

    def feed(X: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The inputs lie side by side in X."""
        if len(inputs) == 1:
            return {inputs[0].name: X.astype(_ONNX_TYPES[inputs[0].type], copy=False)}
        ends = np.cumsum([math.prod(each.shape[1:]) for each in inputs])
        return {
            each.name: part.astype(_ONNX_TYPES[each.type]).reshape(len(X), *each.shape[1:])
            for each, part in zip(inputs, np.split(X, ends[:-1], axis=1), strict=True)
        }

    def output(number: int) -> Callable[[NDArray[Any]], Any]:
        def run(X: NDArray[Any]) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):
                answer = session.run(None, feed(X))[number]
            if isinstance(answer, list) and answer and isinstance(answer[0], dict):  # a ZipMap's
                return np.array(
                    [[row[c] for c in np.asarray(trained.classes).tolist()] for row in answer],
                    np.float32,
                )
            return answer

        return run

    names = ("predict", "predict_proba")[: len(session.get_outputs())]
    return {name: output(number) for number, name in enumerate(names) if name in trained.methods}


_LIBRARIES: dict[str, tuple[str, Callable[[Any, bytes, TrainedModel, int, range], Methods]]] = {
    "xgboost": ("xgboost", _xgboost),
    "lightgbm": ("lightgbm", _lightgbm),
    "catboost": ("catboost", _catboost),
    "onnx": ("onnxruntime", _onnx),
}
