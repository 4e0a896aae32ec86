import math

import numpy as np
import pytest

from bitgrove.errors import InputError, OptionError
from bitgrove.forest.evaluate import leaves, raw_scores
from bitgrove.forest.forest import ALMOST_ZERO, Split
from tests.forest.random_forests import any_forest, edge_rows, random_forest


def walk(forest, tree, row):
    """One row down one tree, as the comments of `Forest` describe it."""
    node = root = forest.tree_start[tree]
    while forest.left[node] >= 0:
        x, split, threshold = row[forest.feature[node]], forest.split[node], forest.threshold[node]
        zero = split == Split.NONZERO_AT_LEAST and abs(x) <= ALMOST_ZERO
        if math.isnan(x) or x == forest.missing or zero:
            right = forest.missing_right[node]
        elif split < Split.MEMBER:
            right = x >= threshold
        else:
            first, end = forest.set_start[int(threshold) :][:2]
            right = [x, np.floor(x), np.trunc(x)][split - Split.MEMBER] in forest.members[first:end]
        node = root + forest.left[node] + right
    return np.count_nonzero(forest.left[:node] == -1)


@pytest.mark.parametrize("seed", range(40))
def test_leaves_match_a_scalar_walk(seed):
    rng = np.random.default_rng(seed)
    forest = any_forest(rng)
    X = edge_rows(forest, rng, 20)
    with np.errstate(over="ignore"):
        rows = X.astype(forest.feature_type).tolist()
    expected = [[walk(forest, tree, row) for tree in range(forest.n_trees)] for row in rows]
    assert leaves(forest, X).tolist() == expected
    assert raw_scores(forest, X).shape == (20, forest.n_groups)


def test_scores_are_summed_then_averaged_scaled_and_biased():
    rng = np.random.default_rng(0)
    forest = random_forest(rng, trees=3, averaged=True, scale=0.3, bias=True)
    X = edge_rows(forest, rng, 50)
    a, b, c = forest.leaf_values[leaves(forest, X).T]
    scale = np.float32(0.3)
    expected = (forest.base + a + b + c) / 3 * scale + forest.bias
    np.testing.assert_array_equal(raw_scores(forest, X), expected)
    later = (forest.base + b + c) / 2 * scale
    np.testing.assert_array_equal(raw_scores(forest, X, range(1, 3)), later)


def test_a_base_margin_continues_a_sum():
    rng = np.random.default_rng(1)
    forest = random_forest(rng, trees=12, groups=3)
    X = edge_rows(forest, rng, 50)
    continued = raw_scores(forest, X, range(2, 4), raw_scores(forest, X, range(2)))
    np.testing.assert_array_equal(continued, raw_scores(forest, X))


def test_no_rows_no_trees_and_bad_arguments():
    rng = np.random.default_rng(2)
    forest = random_forest(rng, groups=2)
    assert raw_scores(forest, edge_rows(forest, rng, 0)).shape == (0, 2)
    bare = random_forest(rng, trees=0)
    assert (raw_scores(bare, edge_rows(bare, rng, 3)) == bare.base).all()
    with pytest.raises(InputError, match="6 columns"):
        raw_scores(forest, np.zeros((1, 5)))
    with pytest.raises(OptionError, match="4 rounds"):
        raw_scores(forest, np.zeros((1, 6)), range(5))
