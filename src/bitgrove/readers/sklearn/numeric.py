"""Transformers of numbers, each with scikit-learn's own order of operations and precision."""

import copy
import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.calculations import ByPrecision
from bitgrove.forest.preprocessing.projection import Project
from bitgrove.forest.preprocessing.steps import Cast, Unify
from bitgrove.readers.sklearn import normal, scalers
from bitgrove.readers.sklearn.attributes import version
from bitgrove.readers.sklearn.curves import Curve
from bitgrove.readers.sklearn.expressions import (
    Expression,
    calculation,
    columns,
    lifted,
    tabulated,
    where,
)
from bitgrove.readers.sklearn.flow import Flow

BOUNDS_THRESHOLD = 1e-7  # QuantileTransformer's
_FIRST_TO_CENTRE_LAST = (1, 5)  # before it, PCA centred dense rows and then projected them


def binarizer(source: Any, flow: Flow) -> None:
    flow.require_numbers(type(source).__name__)
    xs = columns(len(flow.origins))
    flow.compute(Unify(), calculation(xs, [(x > source.threshold).like(x) for x in xs]))


def discretizer(source: Any, flow: Flow) -> None:
    xs = _floats(source, flow)
    if source.dtype is not None:
        flow.compute(Cast(np.dtype(source.dtype).name))
    pairs = zip(xs, source.bin_edges_, strict=True)
    flow.compute(
        calculation(xs, [tabulated("search", x, edges[1:-1]).like(x) for x, edges in pairs])
    )
    if source.encode != "ordinal":
        branches = []
        for k, size in enumerate(map(int, source.n_bins_)):
            [x] = columns(1)
            flags = calculation([x], [(x == bin_).like(x) for bin_ in range(size)])
            branches.append(flow.branch([k]).compute(flags, width=size))
        flow.join(branches)
        flow.sparse = source.encode == "onehot"


def power_transformer(source: Any, flow: Flow) -> None:
    branches, function = [], _box_cox if source.method == "box-cox" else _yeo_johnson
    for k, x in enumerate(_floats(source, flow)):
        traced = calculation([x], [function(x, source.lambdas_[k]).like(x)])
        branches.append(flow.branch([k], Curve(traced, partial(_own_power, source, k))))
    flow.join(branches)
    if source.standardize:
        scalers.standard(source._scaler, flow)


def _box_cox(x: Any, power: np.floating[Any]) -> Any:
    logarithm = np.log(x.astype(np.float64))
    return logarithm if abs(power) < 1e-19 else np.expm1(power * logarithm) / power


def _yeo_johnson(x: Any, power: np.floating[Any]) -> Any:
    def side(exponent: np.floating[Any]) -> Any:
        tiny = abs(exponent) < np.spacing(1.0)
        return logarithm if tiny else np.expm1(exponent * logarithm) / exponent

    logarithm = np.log1p(abs(x))
    return where(x >= 0, side(power), -side(2 - power))


def _own_power(source: Any, column: int, x: NDArray[Any], ours: NDArray[Any]) -> NDArray[Any]:
    """The transformer's results for one column, before it scales them, and ours where it raises."""
    one = copy.copy(source)
    vars(one).pop("feature_names_in_", None)
    one.lambdas_, one.n_features_in_, one.standardize = source.lambdas_[[column]], 1, False
    one._sklearn_output_config = {"transform": "default"}
    taken, results = np.isfinite(x) & ((x > 0) | (source.method != "box-cox")), ours.copy()
    if taken.any():
        results[taken] = one.transform(x[taken, None])[:, 0]
    return results


def quantile_transformer(source: Any, flow: Flow) -> None:
    if flow.sparse:
        raise UnsupportedError("it comes after a sparse step")
    xs, is_normal = _floats(source, flow), source.output_distribution == "normal"
    pairs = zip(xs, source.quantiles_.T, strict=True)
    ranks = [_rank(x, quantiles, source.references_, is_normal) for x, quantiles in pairs]
    if is_normal:
        least = BOUNDS_THRESHOLD - np.spacing(1)
        ranks = [normal.quantile(rank, least).like(rank) for rank in ranks]
    flow.compute(calculation(xs, ranks))


def _rank(x: Any, quantiles: NDArray[Any], references: NDArray[Any], is_normal: bool) -> Any:
    if np.isnan(quantiles).any():  # the column was empty in training
        return x * math.nan
    upward = tabulated("interp", x, quantiles, references)
    downward = tabulated("interp", -x, -quantiles[::-1], -references[::-1])
    low, high = quantiles[0], quantiles[-1]
    is_low = x - BOUNDS_THRESHOLD < low if is_normal else x == low
    is_high = x + BOUNDS_THRESHOLD > high if is_normal else x == high
    rank = where(is_low, 0, where(is_high, 1, 0.5 * (upward - downward)))
    return where(x != x, x, rank.like(x))


def polynomial(source: Any, flow: Flow) -> None:
    xs, terms = _floats(source, flow), []
    # Dense products are built from the last factor, and sparse ones of few factors from the first.
    order = 1 if flow.sparse else -1
    for powers in source.powers_:
        factors = [xs[k] for k in np.repeat(np.arange(len(xs)), powers)][::order]
        terms.append(reduce(operator.mul, factors) if factors else lifted(1).like(xs[0]))
    flow.compute(calculation(xs, terms), width=len(terms))


def normalizer(source: Any, flow: Flow) -> None:
    xs = _floats(source, flow)
    # NumPy adds an array's row in lanes. A frame lies by columns, so its row is added in order.
    in_lanes = flow.text.names is None and not flow.sparse

    def normalized(dtype: np.dtype[Any]) -> Any:
        terms: list[Any] = [x * x if source.norm == "l2" else abs(x) for x in xs]
        if source.norm == "max":
            norm = reduce(np.maximum, terms)
        elif flow.sparse:
            norm = reduce(operator.add, [term.astype(np.float64) for term in terms])
        elif in_lanes:
            norm = _pairwise(terms) if source.norm == "l1" else _dot(terms, 16 // dtype.itemsize)
        else:
            norm = reduce(operator.add, terms)
        norm = np.sqrt(norm) if source.norm == "l2" else norm
        is_zero = norm == 0 if flow.sparse else norm < 10 * np.finfo(dtype).eps
        divisor = where(is_zero, 1, norm)
        return calculation(xs, [(x / divisor).like(x) for x in xs])

    single, double = (normalized(np.dtype(dtype)) for dtype in (np.float32, np.float64))
    flow.compute(ByPrecision((single,), (double,)))


def _pairwise(terms: Sequence[Any]) -> Any:
    """NumPy's sum of a contiguous row."""
    if len(terms) > 128:
        half = len(terms) // 16 * 8
        return _pairwise(terms[:half]) + _pairwise(terms[half:])
    whole = len(terms) // 8 * 8
    lanes = [_in_pairs([reduce(operator.add, terms[k:whole:8]) for k in range(8)])] if whole else []
    return reduce(operator.add, [*lanes, *terms[whole:]])


def _dot(terms: Sequence[Any], n_lanes: int) -> Any:
    """The sum that `einsum` makes with 128-bit vectors: four at a time, last first."""
    totals = []
    for lane in range(min(n_lanes, len(terms))):
        own, whole = terms[lane::n_lanes], len(terms) // (4 * n_lanes) * 4
        order = [k ^ 3 if k < whole else k for k in range(len(own))]
        totals.append(reduce(operator.add, [own[k] for k in order]))
    return _in_pairs(totals)


def _in_pairs(terms: Sequence[Any]) -> Any:
    half = (len(terms) + 1) // 2
    return terms[0] if len(terms) == 1 else _in_pairs(terms[:half]) + _in_pairs(terms[half:])


def pca(source: Any, flow: Flow) -> None:
    xs, weights = _floats(source, flow), source.components_
    offsets = (source.mean_.reshape(1, -1) @ weights.T)[0]
    centres_first = version() < _FIRST_TO_CENTRE_LAST and not flow.sparse
    if centres_first:
        flow.compute(calculation(xs, [x - mean for x, mean in zip(xs, source.mean_, strict=True)]))
    _project(flow, weights)
    if not centres_first:
        scalers.apply(flow, "subtract", offsets)
    if source.whiten:
        scale = np.sqrt(source.explained_variance_)
        scalers.apply(flow, "divide", np.maximum(scale, np.finfo(scale.dtype).eps))


def truncated_svd(source: Any, flow: Flow) -> None:
    flow.require_numbers(type(source).__name__)
    _project(flow, source.components_)


def _project(flow: Flow, weights: NDArray[Any]) -> None:
    flow.compute(Project(np.array(weights, order="C"), flow.sparse), width=len(weights))
    flow.sparse = False


def _floats(source: Any, flow: Flow) -> list[Expression]:
    scalers.as_floats(source, flow)
    return columns(len(flow.origins))
