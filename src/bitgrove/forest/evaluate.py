"""The plain evaluator. It defines what a `Forest` means, and is the oracle for every kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.errors import InputError, OptionError
from bitgrove.forest.forest import ALMOST_ZERO, Forest, LinearLeaves, Split
from bitgrove.forest.segments import owners

# How many pairs of a row and a tree descend together, which bounds memory.
_BATCH = 2**18


def raw_scores(
    forest: Forest, X: ArrayLike, rounds: range | None = None, base_margin: ArrayLike | None = None
) -> NDArray[np.floating[Any]]:
    """Rows x groups of scores from the trees of `rounds`. A `base_margin` replaces the base."""
    rows = _as_features(forest, X)
    rounds = range(forest.n_rounds) if rounds is None else rounds
    if rounds.step != 1 or not 0 <= rounds.start <= rounds.stop <= forest.n_rounds:
        raise OptionError(f"{rounds} is not a run of the model's {forest.n_rounds} rounds")
    scores = np.empty((len(rows), forest.n_groups), forest.score_type)
    scores[:] = forest.base if base_margin is None else np.reshape(base_margin, scores.shape)
    trees = range(forest.round_start[rounds.start], forest.round_start[rounds.stop])
    with np.errstate(all="ignore"):
        for tree, leaf in _reached(forest, rows, trees):
            values = forest.leaf_values[leaf]
            if forest.linear is not None:
                values = _linear_values(forest.linear, rows, leaf, values[:, 0])[:, None]
            group = forest.tree_group[tree]
            scores[:, group : group + forest.leaf_width] += values
        if forest.averaged and rounds:
            scores /= forest.score_type.type(len(rounds))
        scores *= forest.score_type.type(forest.scale)
        if forest.bias is not None and rounds.start == 0:
            scores += forest.bias
    return scores


def leaves(forest: Forest, X: ArrayLike) -> NDArray[np.int32]:
    """Rows x trees of the leaves reached, as indices into `leaf_values` and `leaf_id`."""
    rows = _as_features(forest, X)
    reached = np.empty((len(rows), forest.n_trees), np.int32)
    for tree, leaf in _reached(forest, rows, range(forest.n_trees)):
        reached[:, tree] = leaf
    return reached


def turns(forest: Forest, nodes: NDArray[np.int64], X: ArrayLike) -> NDArray[np.bool_]:
    """Nodes x rows of whether the row would go right, if it came to the node."""
    x = np.ascontiguousarray(_as_features(forest, X).T)[forest.feature[nodes]]
    pairs, right = _pairs(owners(forest.set_start), forest.members), np.empty(x.shape, bool)
    is_set = forest.split[nodes] >= Split.MEMBER
    right[~is_set] = _goes_right(forest, nodes[~is_set, None], x[~is_set], pairs)
    each = np.repeat(nodes[is_set], x.shape[1])
    right[is_set] = _goes_right(forest, each, x[is_set].ravel(), pairs).reshape(-1, x.shape[1])
    return right


def _as_features(forest: Forest, X: ArrayLike) -> NDArray[np.float64]:
    """The input rounded to the feature type and widened again, with NaN for what is missing."""
    with np.errstate(over="ignore"):
        rows = np.asarray(X).astype(forest.feature_type).astype(np.float64)
    if rows.ndim != 2 or rows.shape[1] != forest.n_features:
        raise InputError(f"expected rows of {forest.n_features} columns, not shape {rows.shape}")
    rows[rows == forest.missing] = np.nan
    return rows


def _reached(
    forest: Forest, rows: NDArray[np.float64], trees: range
) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Each tree in order, with the leaf that each row reaches in it."""
    leaf_number = np.cumsum(forest.left == -1) - 1
    pairs = _pairs(owners(forest.set_start), forest.members)
    step = max(1, _BATCH // max(1, len(rows)))
    for at in range(0, len(trees), step):
        batch = trees[at : at + step]
        root = np.repeat(forest.tree_start[batch.start : batch.stop], len(rows))
        row = np.tile(np.arange(len(rows)), len(batch))
        node = root.copy()
        active = np.arange(len(node))
        while len(active := active[forest.left[node[active]] >= 0]):
            here = node[active]
            right = _goes_right(forest, here, rows[row[active], forest.feature[here]], pairs)
            node[active] = root[active] + forest.left[here] + right
        yield from zip(batch, leaf_number[node].reshape(len(batch), len(rows)), strict=True)


def _goes_right(
    forest: Forest, node: NDArray[np.int64], x: NDArray[np.float64], pairs: NDArray[np.complex128]
) -> NDArray[np.bool_]:
    split, threshold = forest.split[node], forest.threshold[node]
    right = x >= threshold
    if len(tests := np.flatnonzero(split >= Split.MEMBER)):
        category = np.where(split == Split.FLOORED_MEMBER, np.floor(x), x)
        category = np.where(split == Split.TRUNCATED_MEMBER, np.trunc(x), category)
        wanted = _pairs(threshold[tests], category[tests])
        right[tests] = np.searchsorted(pairs, wanted, "right") > np.searchsorted(pairs, wanted)
    missing = np.isnan(x) | ((split == Split.NONZERO_AT_LEAST) & (np.abs(x) <= ALMOST_ZERO))
    return np.where(missing, forest.missing_right[node], right)


def _pairs(set_number: NDArray[Any], value: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Complex numbers sort by real and then imaginary part, so one search serves all sets."""
    pairs = set_number.astype(np.complex128)
    pairs.imag = value
    return pairs


def _linear_values(
    linear: LinearLeaves, rows: NDArray[np.float64], leaf: NDArray[np.int64], plain: NDArray[Any]
) -> NDArray[np.float64]:
    total = linear.constant[leaf]
    first, end = linear.term_start[leaf], linear.term_start[leaf + 1]
    missing = np.zeros(len(rows), bool)
    for k in range((end - first).max(initial=0)):
        row = np.flatnonzero(first + k < end)
        term = first[row] + k
        x = rows[row, linear.feature[term]]
        missing[row] |= np.isnan(x)
        total[row] += linear.coefficient[term] * np.where(np.abs(x) <= ALMOST_ZERO, 0.0, x)
    return np.where(missing, plain, total)
