"""The plain evaluator of Shapley values, against their definition as a sum over subsets."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from bitgrove.forest.evaluate import raw_scores, turns
from bitgrove.forest.shapley import shapley_values
from tests.forest.explanations import covered_forest, explanation_of


def worth(forest, row, known, background):
    """The mean raw score when only the `known` features have the row's values."""
    if background is not None:
        mixed = background.copy()
        mixed[:, known] = row[known]
        return raw_scores(forest, mixed).mean(axis=0)
    leaf_number = np.cumsum(forest.left < 0) - 1

    def visit(root, node):
        if forest.left[node] < 0:
            return forest.leaf_values[leaf_number[node], 0], forest.leaf_cover[leaf_number[node]]
        (a, left), (b, right) = (visit(root, root + forest.left[node] + k) for k in (0, 1))
        share = right / (left + right) if left + right else 0.5
        if forest.feature[node] in known:
            share = turns(forest, np.array([node]), row[None])[0, 0]
        return a + share * (b - a), left + right

    return forest.base + sum(visit(root, root)[0] for root in forest.tree_start[:-1])


def effect(game, n, *chosen):
    others = [k for k in range(n) if k not in chosen]
    signed = [(s, (-1) ** (len(chosen) - k)) for k in range(3) for s in combinations(chosen, k)]
    return sum(
        sign * game([*known, *more]) / (len(others) + 1) / comb(len(others), size)
        for size in range(len(others) + 1)
        for known in combinations(others, size)
        for more, sign in signed
    ).item()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_background", [False, True])
def test_values_and_interactions(seed, has_background):
    rng = np.random.default_rng(seed)
    forest = covered_forest(rng, trees=3, depth=5, features=4, score_type=np.float64)
    row, *others = rng.standard_normal((6, 4))
    background = np.array(others) if has_background else None

    def game(known):
        return worth(forest, row, known, background)

    def ours(has_pairs):
        explanation = explanation_of(forest, np.float64, background, has_pairs)
        return shapley_values(explanation, row[None, forest.used_features])[0, 0]

    expected = [*(effect(game, 4, k) for k in range(4)), game([]).item()]
    np.testing.assert_allclose(ours(False), expected, atol=1e-12)
    pairs = ours(True)
    np.testing.assert_allclose(pairs.sum(axis=1), expected, atol=1e-12)
    for i, j in combinations(range(4), 2):
        assert pairs[i, j] == pytest.approx(effect(game, 4, i, j) / 2, abs=1e-12)
