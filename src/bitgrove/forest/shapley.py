"""The plain evaluator of an `Explanation`, which is the oracle for its kernels.

Each leaf is a game of its own, whose worth is a product with a factor for each player on its path:
whether the row passes that player's tests if it is known, and the chance of passing if not.
"""

from collections.abc import Iterator
from itertools import permutations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.forest.evaluate import turns
from bitgrove.forest.explanation import Explanation

Floats = NDArray[np.float64]
# For each player on a path: rows x 1 of whether they pass, and its chance for each background row.
Factors = dict[int, tuple[Floats, Floats]]


def shapley_values(explanation: Explanation, X: ArrayLike) -> NDArray[Any]:
    """Rows x `explanation.shape`, from the features that the trees use."""
    forest, rows, n_players = explanation.forest, np.asarray(X), len(explanation.columns)
    # A player's whole value lies on the diagonal here.
    values = np.zeros((len(rows), n_players, n_players, forest.n_groups))
    means = np.zeros(forest.n_groups)
    for worth, factors in _leaves(explanation, rows):
        means += worth * np.mean(np.prod([chance for _, chance in factors.values()], axis=0))
        for i in factors:
            values[:, i, i] += np.outer(_effect(factors, i), worth)
        for i, j in permutations(factors, 2) if explanation.has_pairs else ():
            values[:, i, j] += np.outer(_effect(factors, i, j), worth) / 2

    shares = np.zeros((n_players, explanation.n_columns + 1))
    for player, columns in enumerate(explanation.columns):
        shares[player, list(columns)] = 1 / len(columns)
    values = np.moveaxis(values * explanation.leaf_factor, -1, 1)
    result = np.einsum("roii->roi", values) @ shares
    result[..., -1] += explanation.bias_for(means)
    if explanation.has_pairs:
        pairs = shares.T @ (values * (1 - np.eye(n_players))) @ shares
        result = pairs + (result - pairs.sum(axis=-1))[..., None] * np.eye(shares.shape[1])
    return np.asarray(result, explanation.dtype)


def _effect(factors: Factors, *chosen: int) -> Floats:
    """The change that knowing the chosen players makes, averaged over the orders of the others."""
    change = np.prod([factors[each][0] - factors[each][1] for each in chosen], axis=0)
    by_size = [change]  # summed over the coalitions of each size
    for player, (passes, chance) in factors.items():
        if player not in chosen:
            pairs = zip([*by_size, 0], [0, *by_size], strict=True)
            by_size = [without * chance + smaller * passes for without, smaller in pairs]
    n = len(by_size)
    total = sum(each / float(n * comb(n - 1, size)) for size, each in enumerate(by_size))
    return np.asarray(np.mean(total, axis=1))


def _leaves(explanation: Explanation, rows: NDArray[Any]) -> Iterator[tuple[Floats, Factors]]:
    """What each leaf adds to each sum, and its factors."""
    forest, background = explanation.narrow_forest, explanation.background
    is_leaf = forest.left < 0
    leaf_number, covers = np.cumsum(is_leaf) - 1, np.zeros(len(is_leaf))
    covers[is_leaf] = 0 if forest.leaf_cover is None else forest.leaf_cover
    for tree, root in enumerate(forest.tree_start[:-1]):
        for node in reversed(range(root, forest.tree_start[tree + 1])):
            if not is_leaf[node]:
                covers[node] = covers[root + forest.left[node] :][:2].sum()
        pending: list[tuple[int, Factors]] = [(root, {})]
        while pending:
            node, factors = pending.pop()
            if is_leaf[node]:
                worth, first = np.zeros(forest.n_groups), forest.tree_group[tree]
                worth[first : first + forest.leaf_width] = forest.leaf_values[leaf_number[node]]
                yield worth, factors
                continue
            player, test = int(explanation.players[forest.feature[node]]), np.array([node])
            passes, chance = factors.get(player, (np.ones((len(rows), 1)), np.ones(1)))
            for side in (0, 1):
                child = root + forest.left[node] + side
                if background is not None:
                    share = turns(forest, test, background)[0] == side
                else:
                    share = covers[child] / covers[node] if covers[node] else 0.5
                own = passes * (side == turns(forest, test, rows).T), chance * share
                pending.append((child, {**factors, player: own}))
