"""Rows that sit on a forest's own decision boundaries, where a wrong predictor shows itself."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.forest.forest import ALMOST_ZERO, Forest, Split

_SPECIAL = (np.nan, np.nan, 0.0, -0.0, ALMOST_ZERO, -ALMOST_ZERO, np.inf, -np.inf, 1e-60, 3e38)
_ODD_CATEGORIES = (-1.0, -0.5, 0.5, 255.0, 256.0, 2.0**24, 2.0**31, 2.0**32, -(2.0**31), 1e19)
_CATEGORY_OFFSETS = (0.0, 0.0, 0.0, 0.0, 1.0, -1.0, 0.5, -0.5, 0.9, 32.0, 64.0)
_SPECIAL_SHARE = 0.15
_NUDGED_SHARE = 0.5


def edge_rows(
    forest: Forest, rng: np.random.Generator, n: int, dtype: DTypeLike = np.float64
) -> NDArray[np.floating[Any]]:
    """`n` rows of ties, their neighbours, NaN, infinities, zeros and odd categories."""
    rows = rng.standard_normal((n, forest.n_features))
    tests = np.flatnonzero(forest.left >= 0)
    tests = tests[np.argsort(forest.feature[tests], kind="stable")]
    used, first, counts = np.unique(forest.feature[tests], return_index=True, return_counts=True)
    chosen = tests[first + rng.integers(counts, size=(n, len(used)))]
    rows[:, used] = _boundaries(forest, chosen, rng)
    _sprinkle(rows, (*_SPECIAL, forest.missing), rng)
    with np.errstate(over="ignore"):
        # A neighbour in the input's precision may round back to the tie, so take both kinds.
        for precision in (forest.feature_type, np.dtype(dtype)):
            nudged = rng.random(rows.shape) < _NUDGED_SHARE / 2
            towards = rng.choice([-np.inf, np.inf], np.count_nonzero(nudged)).astype(precision)
            rows[nudged] = np.nextafter(rows[nudged].astype(precision), towards)
        return rows.astype(dtype)


def _boundaries(
    forest: Forest, nodes: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """For each node, its threshold, or a value at or near one of its members."""
    values = forest.threshold[nodes]
    is_set = forest.split[nodes] >= Split.MEMBER
    sets = values[is_set].astype(np.int64)
    sizes = np.maximum(np.diff(forest.set_start)[sets], 1)
    members = np.append(forest.members, 0.0)  # an empty set borrows from the next
    categories = members[forest.set_start[sets] + rng.integers(sizes)]
    categories += rng.choice(_CATEGORY_OFFSETS, len(sets))
    _sprinkle(categories, _ODD_CATEGORIES, rng)
    values[is_set] = categories
    return values


def _sprinkle(
    values: NDArray[np.float64], special: tuple[float, ...], rng: np.random.Generator
) -> None:
    replaced = rng.random(values.shape) < _SPECIAL_SHARE
    values[replaced] = rng.choice(special, np.count_nonzero(replaced))
