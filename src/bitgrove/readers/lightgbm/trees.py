"""LightGBM's trees."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.forest import ALMOST_ZERO, Forest, LinearLeaves, Split
from bitgrove.forest.segments import owners, positions, starts_of
from bitgrove.readers.lightgbm.text import TextSection, column

Integers = NDArray[np.int64]

# The fields of `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_SHIFT = 1, 2, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)
_WORD_BITS = 32


def read_forest(trees: list[TextSection], n_features: int, n_groups: int) -> Forest:
    """Each tree's tests become its first nodes, and its leaves the rest."""
    if len(trees) % n_groups:
        raise ModelError(
            f"the model has {len(trees)} trees for {n_groups} outputs: some are missing"
        )
    n_leaves = _counts(trees, "num_leaves", low=1)
    n_tests = n_leaves - 1
    limits.check_limit(int((n_leaves + n_tests).sum()), limits.MAX_NODES, "nodes")
    values = column(trees, "leaf_value", n_leaves, float)
    decision = column(trees, "decision_type", n_tests, int)
    threshold = column(trees, "threshold", n_tests, float)
    tree = owners(starts_of(n_tests))
    left, right = (
        _children(column(trees, key, n_tests, int), tree, n_tests)
        for key in ("left_child", "right_child")
    )

    is_set = decision & _CATEGORICAL != 0
    sets, set_numbers = _category_sets(trees, tree[is_set], threshold[is_set])
    split, threshold, missing_right = _numeric_tests(decision, threshold)
    # Members go left in LightGBM but right in a `Forest`, and NaN goes with the non-members.
    left[is_set], right[is_set] = right[is_set], left[is_set]
    split[is_set], missing_right[is_set] = Split.TRUNCATED_MEMBER, False
    threshold[is_set] = set_numbers

    tree_start = starts_of(n_tests + n_leaves)
    tests, leaves = (
        positions(tree_start[:-1], n_tests),
        positions(tree_start[1:] - n_leaves, n_leaves),
    )

    def placed(where: Integers, items: NDArray[Any], elsewhere: int = 0) -> NDArray[Any]:
        nodes = np.full(tree_start[-1], elsewhere, items.dtype)
        nodes[where] = items
        return nodes

    nodes = Nodes(
        tree_start,
        placed(tests, left, elsewhere=-1),
        placed(tests, right),
        placed(tests, column(trees, "split_feature", n_tests, int)),
        placed(tests, threshold),
        placed(tests, missing_right),
        placed(tests, split),
        value_row=placed(leaves, np.arange(len(leaves))),
        leaf_id=placed(leaves, positions(np.zeros_like(n_leaves), n_leaves)),
    )
    forest = assemble(
        nodes,
        values,
        n_features=n_features,
        feature_type=np.float64,
        base=np.zeros(n_groups),
        tree_group=np.arange(len(trees)) % n_groups,
        round_start=np.arange(0, len(trees) + 1, n_groups),
        sets=sets,
        linear=_linear_leaves(trees, n_leaves, values),
        covers=_covers(trees, n_leaves),
    )
    if len(forest.left) != tree_start[-1]:  # LightGBM never prunes
        raise ModelError("a tree has nodes that its root does not reach")
    return forest


def _counts(trees: list[TextSection], key: str, low: int = 0) -> Integers:
    return np.array([tree.integer(key, low, limits.MAX_NODES) for tree in trees], np.int64)


def _covers(trees: list[TextSection], n_leaves: Integers) -> NDArray[np.float64] | None:
    """Counts of rows, even if training weighed them. A tree of one leaf may list none."""
    is_split, covers = n_leaves > 1, np.ones(n_leaves.sum())
    try:
        counts = column(trees, "leaf_count", n_leaves * is_split, float)
    except ModelError:
        return None
    covers[np.repeat(is_split, n_leaves)] = counts
    return covers


def _children(child: Integers, tree: NDArray[Any], n_tests: Integers) -> Integers:
    """A negative child c is leaf ~c."""
    first_leaf = n_tests[tree]
    wrong = (child >= first_leaf) | (~child > first_leaf)
    if wrong.any():
        raise ModelError(f"tree {tree[wrong][0]} has a child out of range: {child[wrong][0]}")
    return np.where(child < 0, first_leaf + ~child, child)


def _numeric_tests(decision: Integers, at_most: NDArray[np.float64]) -> tuple[NDArray[Any], ...]:
    """The kind, threshold and missing side that mean "left if x <= at_most", as LightGBM has it."""
    missing = decision >> _MISSING_SHIFT
    if ((missing < _NOTHING_MISSING) | (missing > _NAN_MISSING)).any():
        raise ModelError("a node has an unknown decision_type")
    zero_goes_left = at_most >= 0
    # Everything within ALMOST_ZERO counts as zero, so the boundary moves to an edge of that band.
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.nextafter(at_most, np.inf)
    threshold = np.where(
        zero_goes_left,
        np.maximum(above, np.nextafter(ALMOST_ZERO, np.inf)),
        np.minimum(above, -ALMOST_ZERO),
    )
    threshold[at_most == np.inf] = np.nan  # nothing goes right
    threshold[np.isnan(at_most)] = -np.inf  # everything does
    split = np.where(missing == _ZERO_MISSING, Split.NONZERO_AT_LEAST, Split.AT_LEAST)
    missing_left = np.where(missing == _NOTHING_MISSING, zero_goes_left, decision & _DEFAULT_LEFT)
    return split, threshold, missing_left == 0


def _category_sets(
    trees: list[TextSection], tree: NDArray[Any], number: NDArray[np.float64]
) -> tuple[Sets, NDArray[np.float64]]:
    """All sets, and the number among them of each set that is named by tree and number."""
    n_sets = _counts(trees, "num_cat")
    if not ((number >= 0) & (number < n_sets[tree])).all():
        raise ModelError("a node's category set is out of range")
    having = list(compress(trees, n_sets))
    n_bounds = n_sets[n_sets > 0] + 1
    bounds = column(having, "cat_boundaries", n_bounds, int)
    last = np.cumsum(n_bounds) - 1
    n_words = np.delete(np.diff(bounds), last[:-1])
    if (bounds < 0).any() or (n_words < 0).any() or bounds[last + 1 - n_bounds].any():
        raise ModelError("a tree's cat_boundaries are out of order")
    words = column(having, "cat_threshold", bounds[last], int)
    if (words >> _WORD_BITS).any():
        raise ModelError("a tree's cat_threshold has a word of more than 32 bits")
    limits.check_limit(int(np.bitwise_count(words).sum()), limits.MAX_MEMBERS, "set members")

    octets = words.astype("<u4").view(np.uint8)
    used = np.flatnonzero(octets)  # nearly all are zero where there are many categories
    bits = np.flatnonzero(np.unpackbits(octets[used], bitorder="little"))
    bits = 8 * used[bits >> 3] + (bits & 7)
    first_bit = _WORD_BITS * starts_of(n_words)
    start = np.searchsorted(bits, first_bit)
    return Sets(start, bits - first_bit[owners(start)]), starts_of(n_sets)[tree] + number


def _linear_leaves(
    trees: list[TextSection], n_leaves: Integers, values: NDArray[np.float64]
) -> LinearLeaves | None:
    is_linear = np.array([tree.integer("is_linear", 0, 1, default=0) for tree in trees], bool)
    if not is_linear.any():
        return None
    in_linear_tree = np.repeat(is_linear, n_leaves)
    constant, n_terms = values.copy(), np.zeros(len(values), np.int64)
    constant[in_linear_tree] = column(trees, "leaf_const", n_leaves * is_linear, float)
    n_terms[in_linear_tree] = column(trees, "num_features", n_leaves * is_linear, int)
    if n_terms.min() < 0 or n_terms.max() > limits.MAX_FEATURES:
        raise ModelError("a linear leaf's num_features is out of range")
    term_start = starts_of(n_terms)
    per_tree = np.diff(term_start[starts_of(n_leaves)])
    return LinearLeaves(
        constant,
        term_start,
        column(trees, "leaf_features", per_tree, int),
        column(trees, "leaf_coeff", per_tree, float),
    )
