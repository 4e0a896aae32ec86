"""TransformedTargetRegressor: the inverse of a transformer, as steps after its regressor."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.formulas import Transformed
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn import scalers
from bitgrove.readers.sklearn.attributes import require_unchanged, version
from bitgrove.readers.sklearn.curves import as_calculations
from bitgrove.readers.sklearn.expressions import Expression, calculation, columns, tabulated, where
from bitgrove.readers.sklearn.flow import Flow, Text
from bitgrove.readers.sklearn.functions import function_transformer
from bitgrove.readers.sklearn.members import Read, composite_of
from bitgrove.readers.sklearn.numeric import BOUNDS_THRESHOLD


def read_transformed_target(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "regressor_")
    c = composite_of(source.regressor_, [read(source.regressor_)])
    x = c.predictions(0)
    width, dtype, _ = c.shape(x)
    _invert(source.transformer_, flow := Flow(Text(None), [None] * width))
    with np.errstate(all="ignore"):
        dtype = np.asarray(source.transformer_.inverse_transform(np.ones((1, width), dtype))).dtype
    if dtype not in (np.float32, np.float64):
        raise UnsupportedError(f"the inverse of the target's transformer gives {dtype}, not floats")
    x = Transformed(x, as_calculations(flow.steps), dtype)
    return c.finish({"predict": c.method(x, flat=source._training_dim == 1)})


def _invert(transformer: Any, flow: Flow) -> None:
    if transformer is None or isinstance(transformer, str):  # a Pipeline's "passthrough"
        return
    require_unchanged(transformer, "inverse_transform")
    name = type(transformer).__name__
    inverse = next((each for kind, each in _INVERSES.items() if is_a(transformer, kind)), None)
    if inverse is None:
        raise UnsupportedError(f"the inverse of the target's {name} is not supported")
    try:
        inverse(transformer, flow)
    except UnsupportedError as error:
        raise UnsupportedError(f"the target's {name} cannot be inverted: {error}") from None


def _pipeline(source: Any, flow: Flow) -> None:
    for _, step in reversed(source.steps):
        _invert(step, flow)


def _function(source: Any, flow: Flow) -> None:
    inverse = copy.copy(source)
    inverse.func, inverse.kw_args = source.inverse_func, source.inv_kw_args
    vars(inverse).pop("feature_names_in_", None)  # predictions come as an array
    function_transformer(inverse, flow)


def _standard(source: Any, flow: Flow) -> None:
    rounded = version() >= scalers.FIRST_TO_ROUND_ITS_MEANS
    _stretch(flow, source.scale_, source.mean_ if source.with_mean else None, rounded)


def _min_max(source: Any, flow: Flow) -> None:
    scalers.apply(flow, "subtract", source.min_)
    scalers.apply(flow, "divide", source.scale_)


def _stretch(flow: Flow, scale: Any, centre: Any, rounded: bool = False) -> None:
    for function, operands in ("multiply", scale), ("add", centre):
        if operands is not None:
            scalers.apply(flow, function, operands, rounded)


def _power(source: Any, flow: Flow) -> None:
    if source.standardize:
        _standard(source._scaler, flow)
    _each_column(flow, _box_cox if source.method == "box-cox" else _yeo_johnson, source.lambdas_)


def _box_cox(y: Any, power: np.floating[Any]) -> Any:
    y = y.astype(np.float64)
    return np.exp(np.log1p(power * y) / power if power else y)


def _yeo_johnson(y: Any, power: np.floating[Any]) -> Any:
    def side(size: Any, exponent: np.floating[Any]) -> Any:
        is_tiny = abs(exponent) < np.spacing(1.0)
        return np.exp(size) if is_tiny else np.power(size * exponent + 1, 1 / exponent)

    return where(y >= 0, side(y, power) - 1, 1 - side(-y, 2 - power))


def _quantile(source: Any, flow: Flow) -> None:
    def value(y: Any, quantiles: Any) -> Any:
        if source.output_distribution == "normal":
            y = 0.5 + 0.5 * Expression("erf", y.astype(np.float64) * math.sqrt(0.5))
            is_low, is_high = y - BOUNDS_THRESHOLD < 0, y + BOUNDS_THRESHOLD > 1
        else:
            is_low, is_high = y == 0, y == 1
        between = tabulated("interp", y, source.references_, quantiles)
        return where(is_low, quantiles[0], where(is_high, quantiles[-1], between))

    _each_column(flow, value, source.quantiles_.T)


def _each_column(flow: Flow, function: Callable[[Any, Any], Any], own: Sequence[Any]) -> None:
    ys = columns(len(flow.origins))
    flow.compute(calculation(ys, [function(*x).like(x[0]) for x in zip(ys, own, strict=True)]))


_INVERSES: dict[str, Callable[[Any, Flow], None]] = {
    "Pipeline": _pipeline,
    "FunctionTransformer": _function,
    "StandardScaler": _standard,
    "RobustScaler": lambda source, flow: _stretch(flow, source.scale_, source.center_),
    "MaxAbsScaler": lambda source, flow: _stretch(flow, source.scale_, None),
    "MinMaxScaler": _min_max,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantile,
}
