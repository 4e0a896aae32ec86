"""Checks every invariant of a `Forest` that native code relies on."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.forest import Forest, LinearLeaves, Split
from bitgrove.forest.segments import owners, starts_of

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def validate(forest: Forest) -> None:
    """Raises `ModelError` unless the forest is in canonical form and within the limits."""
    _check_types(forest)
    limits.check_limit(forest.n_features, limits.MAX_FEATURES, "features")
    limits.check_limit(forest.n_groups, limits.MAX_OUTPUTS, "outputs")
    limits.check_limit(forest.n_trees, limits.MAX_TREES, "trees")
    limits.check_limit(len(forest.left), limits.MAX_NODES, "nodes")
    limits.check_limit(len(forest.members), limits.MAX_MEMBERS, "category set members")
    limits.check_limit(forest.leaf_values.size, limits.MAX_LEAF_VALUES, "leaf values")
    _require(1 <= forest.leaf_width <= forest.n_groups, "leaves do not fit the model's outputs")
    check_starts(forest.tree_start, len(forest.left), "tree", "nodes", may_be_empty=False)
    check_starts(forest.round_start, forest.n_trees, "round", "trees")
    _check_range(forest.tree_group, forest.n_groups - forest.leaf_width + 1, "a tree's output")
    _check_shape(forest)
    _check_sets(forest)
    _check_tests(forest)
    if forest.linear is not None:
        _check_linear(forest, forest.linear)


def check_starts(
    start: NDArray[Any], total: int, whole: str, parts: str, may_be_empty: bool = True
) -> None:
    """Checks that `start` divides `total` parts, in order, among the wholes."""
    covers = len(start) > 0 and start[0] == 0 and start[-1] == total
    _require(covers, f"the {whole}s do not add up to the model's {total} {parts}")
    _require((start[1:] >= start[:-1]).all(), f"a {whole} has a negative number of {parts}")
    _require(may_be_empty or np.diff(start).all(), f"a {whole} has no {parts}")


def canonical_left(is_leaf: NDArray[np.bool_], tree_start: NDArray[np.int64]) -> NDArray[np.int32]:
    """In breadth-first order, the children of a tree's k-th test are nodes 2k + 1 and 2k + 2."""
    left = np.cumsum(~is_leaf, dtype=np.int32)
    sizes = np.diff(tree_start)
    left -= np.repeat(starts_of(sizes // 2)[:-1].astype(np.int32), sizes)
    left *= 2
    left -= 1
    left[is_leaf] = -1
    return left


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise ModelError(complaint)


def _check_range(numbers: NDArray[Any], count: int, what: str) -> None:
    wrong = numbers[(numbers < 0) | (numbers >= count)]
    if len(wrong):
        raise ModelError(f"{what} is out of range: {wrong[0]}, where there are {count}")


def _check_array(owner: object, name: str, dtype: DTypeLike, *shape: int | None) -> None:
    """Checks type, layout and shape, in which None stands for any length."""
    array = getattr(owner, name)
    usable = isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous
    _require(usable, f"the forest's {name} is not a contiguous array of {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    _require(fits, f"the forest's {name} has the wrong shape, {array.shape}")


def _check_types(forest: Forest) -> None:
    _require(isinstance(forest.n_features, int), "the number of features is not an integer")
    _require(forest.feature_type in _FLOATS, "features are neither float32 nor float64")
    _require(forest.score_type in _FLOATS, "leaf values are neither float32 nor float64")
    _check_array(forest, "tree_group", np.int32, None)
    _check_array(forest, "tree_start", np.int64, forest.n_trees + 1)
    _check_array(forest, "round_start", np.int64, None)
    _check_array(forest, "left", np.int32, None)
    n_nodes, n_leaves = len(forest.left), int(np.count_nonzero(forest.left == -1))
    _check_array(forest, "feature", np.int32, n_nodes)
    _check_array(forest, "split", np.uint8, n_nodes)
    _check_array(forest, "threshold", np.float64, n_nodes)
    _check_array(forest, "missing_right", np.bool_, n_nodes)
    _check_array(forest, "set_start", np.int64, None)
    _check_array(forest, "members", np.float64, None)
    _check_array(forest, "leaf_values", forest.score_type, n_leaves, None)
    _check_array(forest, "leaf_id", np.int32, n_leaves)
    _check_array(forest, "base", forest.score_type, None)
    if forest.leaf_cover is not None:
        _check_array(forest, "leaf_cover", np.float64, n_leaves)
    if forest.bias is not None:
        _check_array(forest, "bias", forest.score_type, forest.n_groups)
    with np.errstate(over="ignore"):
        rounded = float(forest.feature_type.type(forest.missing))
    exact = math.isnan(forest.missing) or rounded == forest.missing
    _require(exact, f"the missing value {forest.missing} is not a {forest.feature_type}")


def _check_shape(forest: Forest) -> None:
    """Children in their canonical places, all after their parents, make a tree."""
    is_leaf = forest.left == -1
    first, sizes = forest.tree_start[:-1], np.diff(forest.tree_start)
    n_leaves = np.add.reduceat(is_leaf, first, dtype=np.int32)
    _require((sizes == 2 * n_leaves - 1).all(), "a tree has a child out of range, or a stray node")
    canonical = np.array_equal(forest.left, canonical_left(is_leaf, forest.tree_start))
    _require(canonical, "a tree has a child out of range or out of breadth-first order")
    position = np.arange(len(is_leaf), dtype=np.int32) - np.repeat(first.astype(np.int32), sizes)
    _require((is_leaf | (forest.left > position)).all(), "a tree has a cycle")
    # Depth costs time to find, and only a tree of very many nodes can exceed the limit.
    for start in first[sizes > 2 * limits.MAX_DEPTH]:
        _check_depth(is_leaf[start:])


def _check_depth(is_leaf: NDArray[np.bool_]) -> None:
    start, width, depth = 0, 1, 0
    while width:
        limits.check_limit(depth, limits.MAX_DEPTH, "or more levels in a tree")
        n_tests = width - int(np.count_nonzero(is_leaf[start : start + width]))
        start, width, depth = start + width, 2 * n_tests, depth + 1


def _check_sets(forest: Forest) -> None:
    members = forest.members
    check_starts(forest.set_start, len(members), "category set", "members")
    owner = owners(forest.set_start)
    ascending = (members[1:] > members[:-1]) | (owner[1:] != owner[:-1])
    _require(ascending.all() and not np.isnan(members).any(), "a category set is out of order")


def _check_tests(forest: Forest) -> None:
    is_leaf = forest.left == -1
    _check_range(forest.feature[~is_leaf], forest.n_features, "a node's feature")
    _check_range(forest.split, len(Split), "a node's kind of split")
    _check_range(forest.missing_right.view(np.uint8), 2, "a node's side for missing values")
    for column in (forest.feature, forest.split, forest.threshold, forest.missing_right):
        _require(not column[is_leaf].any(), "a leaf has a test")
    sets = forest.threshold[forest.split >= Split.MEMBER]
    _require((sets == np.floor(sets)).all(), "a node's category set is not a whole number")
    _check_range(sets, len(forest.set_start) - 1, "a node's category set")
    _check_shared_sets(forest, sets.astype(np.int64))


def _check_shared_sets(forest: Forest, sets: NDArray[np.int64]) -> None:
    """Tables list a set again for each feature, and each kind of split, that tests it."""
    sizes = np.diff(forest.set_start)
    if sizes[sets].sum() > limits.MAX_MEMBERS:
        is_set = forest.split >= Split.MEMBER
        columns = forest.feature[is_set].astype(np.int64) * len(Split) + forest.split[is_set]
        listed = sizes[np.unique(columns * len(sizes) + sets) % len(sizes)]
        limits.check_limit(int(listed.sum()), limits.MAX_MEMBERS, "category set members")


def _check_linear(forest: Forest, linear: LinearLeaves) -> None:
    scalar = forest.leaf_width == 1 and forest.score_type == np.float64
    _require(scalar, "linear leaves must each give one float64")
    n_leaves = len(forest.leaf_values)
    _check_array(linear, "constant", np.float64, n_leaves)
    _check_array(linear, "term_start", np.int64, n_leaves + 1)
    _check_array(linear, "feature", np.int32, None)
    _check_array(linear, "coefficient", np.float64, len(linear.feature))
    limits.check_limit(len(linear.feature), limits.MAX_LEAF_VALUES, "linear terms")
    check_starts(linear.term_start, len(linear.feature), "linear model", "terms")
    _check_range(linear.feature, forest.n_features, "a linear leaf's feature")
