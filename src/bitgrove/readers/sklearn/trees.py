"""The classic trees that every estimator but HistGradientBoosting is made of."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, assemble
from bitgrove.forest.forest import Forest
from bitgrove.forest.segments import starts_of
from bitgrove.forest.trained import InputRules
from bitgrove.readers.sklearn import categories
from bitgrove.readers.thresholds import just_above

RULES = InputRules(categories_as_values=True, casts_sum_duplicates=True)
_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
    *categories.NODE_FIELDS,
}

# From a tree's number and the positions of its leaves to a row of values for each.
LeafValues = Callable[[int, NDArray[np.int64]], NDArray[np.float64]]


def read_trees(
    trees: Sequence[Any],
    leaf_values: LeafValues,
    n_features: int,
    base: NDArray[np.float64],
    features: Sequence[NDArray[Any]] | None = None,
    *,
    is_encoded: bool = False,
    **options: Any,
) -> Forest:
    """`features` gives, for each tree, the columns that its own feature numbers stand for.

    `is_encoded` says that categorical features will hold only known codes and NaN.
    """
    if unknown := set(trees[0].__getstate__()["nodes"].dtype.names) - _NODE_FIELDS:
        raise UnsupportedError(f"this scikit-learn's trees have the unknown field {min(unknown)}")
    tree_start = starts_of([tree.node_count for tree in trees])
    limits.check_limit(int(tree_start[-1]), limits.MAX_NODES, "nodes")

    def joined(name: str, dtype: type) -> NDArray[Any]:
        return np.concatenate([getattr(t, name) for t in trees], dtype=dtype, casting="unsafe")

    left, feature = joined("children_left", np.int32), joined("feature", np.int32)
    for start, stop, columns in zip(tree_start, tree_start[1:], features or (), strict=False):
        feature[start:stop] = columns[np.maximum(feature[start:stop], 0)]
    value_row = np.cumsum(left == -1, dtype=np.int32) - 1
    values = None
    for number, start in enumerate(tree_start[:-1]):
        leaves = np.flatnonzero(left[start : tree_start[number + 1]] == -1)
        own = leaf_values(number, leaves).reshape(len(leaves), -1)
        if values is None:
            n_leaves, width = int(value_row[-1]) + 1, own.shape[1]
            limits.check_limit(n_leaves * width, limits.MAX_LEAF_VALUES, "leaf values")
            values = np.empty((n_leaves, width))
        values[value_row[start + leaves]] = own
    assert values is not None
    nodes = Nodes(
        tree_start,
        left,
        joined("children_right", np.int32),
        feature,
        just_above(joined("threshold", np.float64)),
        ~joined("missing_go_to_left", np.bool_),
        value_row=value_row,
    )
    nodes, sets = categories.with_sets(nodes, trees)
    if sets is not None and not is_encoded:
        raise UnsupportedError(
            "the trees have categorical splits but no encoder, as when one is taken from its forest"
        )
    return assemble(
        nodes,
        values,
        n_features=n_features,
        feature_type=np.float32,
        base=base,
        sets=sets,
        covers=joined("weighted_n_node_samples", np.float64)[left == -1],
        **options,
    )
