"""Wrappers that adjust one classifier's scores: calibration, and thresholds."""

from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.formulas import (
    Beside,
    Columns,
    Formula,
    Interpolated,
    Linear,
    Normalised,
    Transformed,
)
from bitgrove.forest.preprocessing.steps import Arithmetic
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.composites import Composite, linked
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.attributes import version
from bitgrove.readers.sklearn.members import Read, composite_of

_DOUBLE = np.dtype(np.float64)
_LEAST_PROBABILITY = 1e-12  # added before the logarithm, in temperature scaling


def read_calibrated(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "calibrated_classifiers_")
    folds, classes = source.calibrated_classifiers_, np.array(source.classes_)
    c = composite_of(source, [read(fold.estimator) for fold in folds])
    mean = c.mean([c.cast(_calibrated(c, k, fold), _DOUBLE) for k, fold in enumerate(folds)])
    methods = {"predict": c.likeliest(mean, classes), "predict_proba": c.method(mean, flat=False)}
    return c.finish(methods, classes)


def _calibrated(c: Composite, member: int, fold: Any) -> Formula:
    x, method = c.score(member, "decision_function", "predict_proba")
    if fold.method == "temperature":
        return _tempered(c, x, method == "predict_proba", fold.calibrators[0].beta_)
    if fold.method not in ("sigmoid", "isotonic"):
        raise UnsupportedError(f"the calibration method {fold.method!r} is not supported")
    found = [
        c.cast(_calibrator(c, Columns(x, (k,)), calibrator), _DOUBLE)
        for k, calibrator in zip(range(c.shape(x).width), fold.calibrators, strict=False)
    ]
    classes = fold.classes.tolist()
    if len(classes) == 2:
        x = linked(found[0], steps.Complement())
    else:  # a fold may have missed a class
        by_class = dict(zip(fold.estimator.classes_.tolist(), found, strict=False))
        columns = (by_class.get(label, Linear.constant(0)) for label in classes)
        x = Normalised(Beside(tuple(columns)), 1 / len(classes))
    return Transformed(x, (Arithmetic("minimum", np.ones(len(classes))),), _DOUBLE)


def _calibrator(c: Composite, x: Formula, calibrator: Any) -> Formula:
    if is_a(calibrator, "IsotonicRegression"):
        xs, weighs_ends = np.array(calibrator.X_thresholds_), version("scipy") >= (1, 18)
        return Interpolated(x, xs, np.array(calibrator.y_thresholds_, xs.dtype), weighs_ends)
    a, b = calibrator.a_, calibrator.b_
    return linked(c.cast(x, a), steps.Multiply(-float(a)), steps.Add(-float(b)), steps.Sigmoid())


def _tempered(c: Composite, x: Formula, are_probabilities: bool, beta: Any) -> Formula:
    if c.shape(x).width == 1:
        x = linked(x, steps.Complement() if are_probabilities else steps.Mirror())
    if are_probabilities:
        x = linked(x, steps.Add(_LEAST_PROBABILITY), steps.Log())
    return linked(c.cast(x, beta), steps.Multiply(float(beta)), steps.Softmax())


def read_threshold(source: Any, read: Read) -> TrainedModel:
    if is_tuned := is_a(source, "TunedThresholdClassifierCV"):
        require_fitted(source, "estimator_")
    estimator = getattr(source, "estimator_", source.estimator)
    c, classes = composite_of(estimator, [read(estimator)]), np.array(estimator.classes_)
    if len(classes) != 2:
        raise UnsupportedError(f"a {type(source).__name__} needs two classes, not {len(classes)}")
    wanted = source.response_method
    x, method = c.score(
        0, *["predict_proba", "decision_function"] if wanted == "auto" else [wanted]
    )
    threshold = source.best_threshold_ if is_tuned else source.threshold
    if isinstance(threshold, str):
        threshold = 0.5 if method == "predict_proba" else 0.0
    positive = source._curve_scorer._get_pos_label() if is_tuned else source.pos_label
    labels = classes
    if positive is not None and classes.tolist().index(positive) == 0:
        labels, whole = classes[::-1].copy(), c.answer(0, method)
        x = Columns(whole, (0,)) if method == "predict_proba" else linked(x, steps.Multiply(-1.0))
    is_positive = linked(c.cast(x, threshold), steps.Above(float(threshold), inclusive=True))
    return c.finish(c.handed_on(0) | {"predict": c.method(is_positive, labels)}, classes)
