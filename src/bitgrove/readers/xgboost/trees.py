"""XGBoost's trees."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.forest import Forest, Split
from bitgrove.forest.segments import positions, starts_of
from bitgrove.forest.validate import check_starts
from bitgrove.readers.document import Document

_FIRST_INVALID_CATEGORY = 2**24


class _Trees(NamedTuple):
    """The arrays of one tree, or of several joined."""

    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]  # or the number of a set
    default_left: NDArray[Any]
    is_categorical: NDArray[Any]
    values: NDArray[Any]  # nodes x leaf width
    covers: NDArray[Any]  # none, if they were not stored
    set_sizes: NDArray[Any]
    members: NDArray[Any]


def read_forest(
    model: Document,
    weights: Document | None,
    n_features: int,
    base: NDArray[np.float32],
    missing: float,
) -> Forest:
    documents = _trees_in_order(model)
    width = _leaf_width(documents[0], len(base)) if documents else 1
    groups = model["tree_info"].integers(len(documents))
    round_start = _round_start(model, len(documents), len(base) // width)

    trees, n_sets = [], 0
    for document in documents:
        if _leaf_width(document, len(base)) != width:
            document.refuse("has leaves of a different size from the first tree's")
        trees.append(_read_tree(document, width, n_sets))
        n_sets += len(trees[-1].set_sizes)
    nothing = _Trees(*[np.zeros(0, np.int8)] * len(_Trees._fields))
    nothing = nothing._replace(values=np.zeros((0, width), np.float32))
    joined = _Trees(*map(np.concatenate, zip(nothing, *trees, strict=True)))
    sizes = np.array([len(tree.left) for tree in trees], np.int64)

    values = joined.values
    if weights is not None and len(weights.singles()):
        with np.errstate(all="ignore"):
            values *= np.repeat(weights.singles(len(documents)), sizes)[:, None]
    nodes = Nodes(
        starts_of(sizes),
        joined.left,
        joined.right,
        joined.feature,
        # XGBoost goes right unless x < threshold, and so always for a threshold of NaN.
        np.where(np.isnan(joined.threshold), -np.inf, joined.threshold),
        missing_right=joined.default_left == 0,
        split=np.where(joined.is_categorical, Split.FLOORED_MEMBER, Split.AT_LEAST),
    )
    members = np.where(joined.members < _FIRST_INVALID_CATEGORY, joined.members, np.nan)
    return assemble(
        nodes,
        values,
        n_features=n_features,
        feature_type=np.float32,
        base=base,
        tree_group=groups,
        round_start=round_start,
        sets=Sets(starts_of(joined.set_sizes), members),
        covers=joined.covers,
        missing=missing,
    )


def _trees_in_order(model: Document) -> list[Document]:
    n_trees = model["gbtree_model_param"]["num_trees"].integer(high=limits.MAX_TREES)
    trees = model["trees"].items()
    if len(trees) != n_trees:
        model.refuse(f"declares {n_trees} trees but holds {len(trees)}")
    by_id = {tree["id"].integer(high=n_trees - 1): tree for tree in trees}
    if len(by_id) != n_trees:
        model.refuse("has two trees with one id")
    return [by_id[number] for number in range(n_trees)]


def _leaf_width(tree: Document, n_groups: int) -> int:
    return max(1, tree["tree_param"].get("size_leaf_vector", 1).integer(high=n_groups))


def _round_start(model: Document, n_trees: int, trees_per_forest: int) -> NDArray[np.int64]:
    if "iteration_indptr" in model:
        start = model["iteration_indptr"].integers()
        check_starts(start, n_trees, "round", "trees")
        return start
    parallel = model["gbtree_model_param"].get("num_parallel_tree", 1).integer(low=1)
    if n_trees % trees_per_forest:
        model.refuse(f"has {n_trees} trees for {trees_per_forest} outputs, so some are missing")
    return np.append(np.arange(0, n_trees, parallel * trees_per_forest), n_trees)


def _read_tree(tree: Document, width: int, first_set: int) -> _Trees:
    n = tree["tree_param"]["num_nodes"].integer(1, limits.MAX_NODES)
    left, right = tree["left_children"].integers(n), tree["right_children"].integers(n)
    conditions = tree["split_conditions"].singles(n)
    threshold = conditions.astype(np.float64)
    kind = tree["split_type"].integers(n) if "split_type" in tree else np.zeros(n, np.int64)
    set_sizes = members = np.zeros(0, np.int64)
    if kind.any():
        if kind.min() < 0 or kind.max() > 1:
            tree["split_type"].refuse("has an unknown kind of split")
        owner, set_sizes, members = _category_sets(tree, kind)
        threshold[kind == 1] = -1  # so that a reachable node without a set is refused
        threshold[owner] = first_set + np.arange(len(owner))
    with np.errstate(over="ignore"):
        covers = tree.spare_doubles("sum_hessian").astype(np.float32)
    return _Trees(
        left,
        right,
        tree["split_indices"].integers(n),
        threshold,
        tree["default_left"].integers(n),
        kind,
        conditions[:, None] if width == 1 else _vector_leaves(tree, width, left, right),
        covers if len(covers) == n else covers[:0],
        set_sizes,
        members,
    )


def _category_sets(tree: Document, kind: NDArray[Any]) -> tuple[NDArray[np.int64], ...]:
    """The nodes that have sets, the size of each set, and all their members."""
    owner = tree["categories_nodes"].integers()
    first = tree["categories_segments"].integers(len(owner))
    sizes = tree["categories_sizes"].integers(len(owner))
    listed = tree["categories"].integers()
    if ((owner < 0) | (owner >= len(kind))).any() or not kind[owner].all():
        tree["categories_nodes"].refuse("names a node that is out of range or not categorical")
    outside = (first < 0) | (sizes < 0) | (sizes > len(listed) - first)
    if outside.any() or sizes.sum() > len(listed) or (listed < 0).any():
        tree.refuse("has a category set out of range")
    return owner, sizes, listed[positions(first, sizes)]


def _vector_leaves(
    tree: Document, width: int, left: NDArray[Any], right: NDArray[Any]
) -> NDArray[np.float32]:
    if "leaf_weights" not in tree:  # before 3.2
        return tree["base_weights"].singles(len(left) * width).reshape(-1, width)
    is_leaf = left == -1
    n_leaves = int(np.count_nonzero(is_leaf))
    weights = tree["leaf_weights"].singles(n_leaves * width).reshape(-1, width)
    rows = np.where(is_leaf, right, 0)
    if len(left) != 2 * n_leaves - 1 or rows.min() < 0 or rows.max() >= n_leaves:
        tree.refuse("has a leaf whose weights are out of range")
    return weights[rows]
