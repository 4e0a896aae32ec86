"""Symmetric trees, spelled out node by node."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.segments import owners, starts_of
from bitgrove.readers.catboost.contents import CatBoostTrees

_MAX_LEVELS = 24


def symmetric_trees(depths: NDArray[Any], tests: NDArray[Any], n_leaves: int) -> CatBoostTrees:
    """A tree's test k sets bit k of the leaf's number, so its last test is at the root."""
    depths = depths.astype(np.int64)
    if len(depths) and not 0 <= depths.min() <= depths.max() <= _MAX_LEVELS:
        raise ModelError(f"a symmetric tree's depth is outside 0 to {_MAX_LEVELS}")
    test_start, leaf_start = starts_of(depths), starts_of(2**depths)
    if (test_start[-1], leaf_start[-1]) != (len(tests), n_leaves):
        raise ModelError("the trees' depths do not fit their splits and leaf values")
    tree_start = starts_of(2 ** (depths + 1) - 1)
    limits.check_limit(int(tree_start[-1]), limits.MAX_NODES, "nodes")
    tree = owners(tree_start)
    # Counted from 1, a node's children are at twice its place, and its bit length is its level.
    place = np.arange(1, len(tree) + 1) - tree_start[tree]
    leaf_id = place - 2 ** depths[tree]
    is_leaf = leaf_id >= 0
    test = np.append(tests, 0)[np.where(is_leaf, -1, test_start[tree + 1] - np.frexp(place)[1])]
    left = np.where(is_leaf, -1, 2 * place - 1)
    return CatBoostTrees(tree_start, left, left + 1, test, leaf_start[tree] + leaf_id, leaf_id)
