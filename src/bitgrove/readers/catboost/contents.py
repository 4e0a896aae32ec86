"""What both of CatBoost's formats hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.readers.document import Document

STATISTICS = (
    "Borders",
    "Buckets",
    "BinarizedTargetMeanValue",
    "FloatTargetMeanValue",
    "Counter",
    "FeatureFreq",
)
NO_KEY = -1  # marks an empty entry of a table of counts


class FloatFeature(NamedTuple):
    column: int
    name: str
    borders: NDArray[np.float32]
    nan_is_above: bool
    number: int  # among the features of its kind, counting any that were dropped


class CategoricalFeature(NamedTuple):
    column: int
    name: str
    one_hot: NDArray[Any]  # the hashes that have a test of their own
    number: int


class Combination(NamedTuple):
    """Features here are counted among those of their own kind."""

    categorical: tuple[int, ...]
    above: tuple[tuple[int, float], ...]  # a float feature and a border
    equal: tuple[tuple[int, int], ...]  # a categorical feature and a hash


class Counts(NamedTuple):
    keys: NDArray[np.int64]
    rows: NDArray[np.float64]  # for each key: a count for each class, a count, or a sum and a count
    denominator: int


class Ctr(NamedTuple):
    """A feature that is computed from the counts of a combination."""

    combination: Combination
    statistic: str
    counts: Counts
    target_border: int
    constants: NDArray[np.float32]  # the prior's numerator and denominator, a shift and a scale
    borders: NDArray[np.float32]


class CatBoostTrees(NamedTuple):
    """Nodes as in `Nodes`. Tests are counted through borders, one-hot values and CTR borders."""

    tree_start: NDArray[np.int64]
    left: NDArray[Any]
    right: NDArray[Any]
    test: NDArray[Any]
    value_row: NDArray[Any]
    leaf_id: NDArray[Any]


class Contents(NamedTuple):
    floats: list[FloatFeature]
    categoricals: list[CategoricalFeature]
    ctrs: list[Ctr]
    trees: CatBoostTrees
    values: NDArray[np.float64]  # leaves x outputs
    covers: NDArray[np.float64]  # for each leaf, or none
    scale: float
    bias: NDArray[np.float64]
    info: Mapping[str, Document]
