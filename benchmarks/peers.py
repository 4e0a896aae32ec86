"""Other ways to score a workload, each on one thread. A peer that cannot take it gives None."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.workloads import CACHE, Workload

Predict = Callable[[np.ndarray], np.ndarray]


def own_library(workload: Workload) -> Predict:
    model = workload.model
    match workload.library:
        case "xgboost":
            model.set_param("nthread", 1)
            return model.inplace_predict
        case "lightgbm":
            return partial(model.predict, num_threads=1)
        case "catboost":
            return partial(model.predict, thread_count=1)
    model.n_jobs = 1
    return model.predict


def _is_ranker(workload: Workload) -> bool:
    return workload.library == "xgboost" and '"rank:' in workload.model.save_config()


def onedal(workload: Workload) -> Predict | None:
    import daal4py

    if workload.library == "sklearn" or workload.has_categories or _is_ranker(workload):
        return None
    daal4py.daalinit(1)
    converted = daal4py.mb.convert_model(workload.model)
    return converted.predict_proba if converted.is_classifier_ else converted.predict


def lignum(workload: Workload) -> Predict | None:
    """Its own tuner chooses between its interpreter and trees that it compiles with gcc."""
    import lignum

    if workload.library == "sklearn" or (
        workload.library == "catboost" and workload.has_categories
    ):
        return None
    engine, compiled = lignum.load(str(workload.file())), CACHE / f"{workload.name}-lignum.so"
    if workload.library != "catboost":
        if compiled.exists():
            engine.load_compiled(compiled)
        else:
            engine.compile(library=compiled)
        engine.autotune(workload.rows[:5000], n_jobs=1)
    return partial(engine.predict, n_jobs=1)


def onnx_runtime(workload: Workload) -> Predict | None:
    import onnxruntime

    if workload.library == "catboost" and workload.has_categories:  # it cannot be exported
        return None
    if _is_ranker(workload):  # the converted graph gives NaN
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(_as_onnx(workload), options)
    (features,), *_, scores = session.get_inputs(), *session.get_outputs()
    outputs, name = [scores.name], features.name
    return lambda rows: session.run(outputs, {name: rows})[0]


def _as_onnx(workload: Workload) -> str:
    path = CACHE / f"{workload.name}.onnx"
    if path.exists():
        return str(path)
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("rows", FloatTensorType([None, workload.rows.shape[1]]))]
    converters = {
        "xgboost": partial(onnxmltools.convert_xgboost, initial_types=inputs),
        "lightgbm": partial(onnxmltools.convert_lightgbm, initial_types=inputs, zipmap=False),
        "sklearn": partial(skl2onnx.to_onnx, X=workload.rows[:2]),
    }
    if workload.library == "catboost":
        workload.model.save_model(str(path), "onnx")
    else:
        path.write_bytes(converters[workload.library](workload.model).SerializeToString())
    return str(path)


PEERS = {
    "own library": own_library,
    "oneDAL": onedal,
    "lignum": lignum,
    "ONNX Runtime": onnx_runtime,
}


def checked_peers(workload: Workload) -> dict[str, Predict]:
    """All that take the workload. Some add in another order or precision, so close is enough."""
    peers = {name: predict for name, make in PEERS.items() if (predict := make(workload))}
    rows = workload.rows[:1000]
    expected = peers["own library"](rows).reshape(len(rows), -1)
    for name, predict in peers.items():
        got = predict(rows).reshape(len(rows), -1)[:, -expected.shape[1] :]
        if np.isclose(got, expected, 1e-3, 1e-3).mean() < 0.99:
            raise AssertionError(f"{name} gives other answers on {workload.name}")
    return peers
