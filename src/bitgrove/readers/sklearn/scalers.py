"""Scalers, each with scikit-learn's own order of operations and precision."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitgrove.forest.preprocessing.steps import Arithmetic, Unify
from bitgrove.readers.sklearn.attributes import version
from bitgrove.readers.sklearn.flow import Flow

AS_FLOATS = Unify(integers="float64")
FIRST_TO_ROUND_ITS_MEANS = (1, 8)  # before it, StandardScaler met float32 data in float64


def standard(scaler: Any, flow: Flow) -> None:
    rounded = version() >= FIRST_TO_ROUND_ITS_MEANS
    _centre_and_divide(scaler, flow, scaler.mean_ if scaler.with_mean else None, rounded)


def robust(scaler: Any, flow: Flow) -> None:
    _centre_and_divide(scaler, flow, scaler.center_)


def max_abs(scaler: Any, flow: Flow) -> None:
    _centre_and_divide(scaler, flow, None)
    if getattr(scaler, "clip", False):
        _clip(flow, -1.0, 1.0)


def min_max(scaler: Any, flow: Flow) -> None:
    as_floats(scaler, flow)
    apply(flow, "multiply", scaler.scale_)
    apply(flow, "add", scaler.min_)
    if scaler.clip:
        _clip(flow, *scaler.feature_range)


def _centre_and_divide(scaler: Any, flow: Flow, centre: Any, rounded: bool = False) -> None:
    as_floats(scaler, flow)
    if centre is not None:
        apply(flow, "subtract", centre, rounded)
    if scaler.scale_ is not None and flow.sparse:
        apply(flow, "multiply", 1 / scaler.scale_)
    elif scaler.scale_ is not None:
        apply(flow, "divide", scaler.scale_, rounded)


def _clip(flow: Flow, low: float, high: float) -> None:
    apply(flow, "maximum", low, rounded=True)
    apply(flow, "minimum", high, rounded=True)


def as_floats(user: Any, flow: Flow) -> None:
    flow.require_numbers(type(user).__name__)
    flow.compute(AS_FLOATS)


def apply(flow: Flow, function: str, operands: ArrayLike, rounded: bool = False) -> None:
    values = np.full(len(flow.origins), operands, np.float64)
    flow.compute(Arithmetic(function, values, rounded, np.asarray(operands).dtype.itemsize < 8))
