"""Random forests with covers, and what the plain evaluator says of them."""

from dataclasses import replace

import numpy as np

from bitgrove.forest.explanation import Explanation
from bitgrove.forest.shapley import shapley_values
from tests.forest.random_forests import random_forest

TOLERANCE = {"float32": 1e-5, "float64": 1e-10}


def covered_forest(rng, **shape):
    """A fifth of the leaves are empty."""
    forest = random_forest(rng, **shape)
    count = len(forest.leaf_values)
    return replace(forest, leaf_cover=rng.exponential(size=count) * (rng.random(count) > 0.2))


def explanation_of(forest, dtype, background=None, has_pairs=False):
    used = forest.used_features
    return Explanation(
        forest,
        np.dtype(dtype),
        np.arange(len(used)),
        tuple((k,) for k in used.tolist()),
        forest.n_features,
        background=None if background is None else background[:, used],
        has_pairs=has_pairs,
    )


def plain_values(forest, X, background=None, has_pairs=False):
    explanation = explanation_of(forest, np.float64, background, has_pairs)
    values = shapley_values(explanation, X[:, forest.used_features])
    return values[:, 0] if forest.n_groups == 1 else values


def assert_close(ours, expected, tolerance=None):
    """Relative to the largest value."""
    assert ours.shape == expected.shape
    limit = (tolerance or TOLERANCE[ours.dtype.name]) * np.abs(expected).max()
    np.testing.assert_allclose(ours, expected, rtol=0, atol=limit)
