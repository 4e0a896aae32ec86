"""Builds the canonical `Forest` from nodes in whatever order a library keeps them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.forest import Forest, LinearLeaves
from bitgrove.forest.segments import owners, positions, starts_of
from bitgrove.forest.validate import canonical_left, check_starts, validate


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of all trees, tree after tree, in any order within a tree.

    Nodes that no root reaches may hold anything, and so may the test of a leaf.
    """

    tree_start: NDArray[np.int64]  # each tree's first node, and one past the end

    # For each node, as in `Forest`. Children are counted from the tree's first node.
    left: NDArray[Any]  # -1 in a leaf
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]
    missing_right: NDArray[Any]
    split: NDArray[Any] | None = None  # by default, `Split.AT_LEAST`
    value_row: NDArray[Any] | None = None  # a leaf's row of `values`; by default, its position
    leaf_id: NDArray[Any] | None = None  # by default, its position within its tree

    root: NDArray[Any] | None = None  # for each tree; by default, its first node


@dataclass(frozen=True, eq=False)
class Sets:
    """The sets that membership tests name by number. Members may repeat, in any order."""

    start: NDArray[np.int64]  # each set's first member, and one past the end
    members: NDArray[Any]


def assemble(
    nodes: Nodes,
    values: NDArray[np.floating[Any]],
    *,
    n_features: int,
    feature_type: DTypeLike,
    base: ArrayLike,
    tree_group: ArrayLike | None = None,
    round_start: ArrayLike | None = None,
    sets: Sets | None = None,
    linear: LinearLeaves | None = None,
    covers: NDArray[Any] | None = None,
    averaged: bool = False,
    scale: float = 1.0,
    bias: ArrayLike | None = None,
    missing: float = math.nan,
) -> Forest:
    """A validated forest that shares no memory with its arguments.

    `values` has a row for each `value_row`, as has `linear`, and gives the score type. So has
    `covers`, or else it is dropped, since predictions do not need it. By default, each tree is a
    round and adds to the first outputs.
    """
    _check_sizes(nodes)
    n_trees = len(nodes.tree_start) - 1
    source, tree_start = _breadth_first(nodes)
    is_leaf = nodes.left[source] == -1

    def of_tests(column: NDArray[Any] | None, dtype: DTypeLike, what: str) -> NDArray[Any]:
        if column is None:
            return np.zeros(len(source), dtype)
        chosen = column[source]
        chosen[is_leaf] = 0
        return _convert(chosen, dtype, what)

    leaves = source[is_leaf]
    rows = leaves if nodes.value_row is None else nodes.value_row[leaves]
    if len(rows) and not 0 <= rows.min() <= rows.max() < len(values):
        raise ModelError("a leaf's value is out of range of the stored values")
    values = values[:, None] if values.ndim == 1 else values
    limits.check_limit(len(rows) * values.shape[1], limits.MAX_LEAF_VALUES, "leaf values")
    if nodes.leaf_id is None:
        leaf_id = leaves - np.repeat(nodes.tree_start[:-1], (np.diff(tree_start) + 1) // 2)
    else:
        leaf_id = nodes.leaf_id[leaves]
    is_covered = covers is not None and covers.shape == (len(values),)
    leaf_cover = np.asarray(covers)[rows].astype(np.float64) if is_covered else None
    set_start, members = _sorted_sets(sets)
    groups = np.zeros(n_trees, np.int32) if tree_group is None else tree_group
    with np.errstate(over="ignore"):
        missing = float(np.array(missing).astype(feature_type))
    forest = Forest(
        n_features=n_features,
        feature_type=np.dtype(feature_type),
        tree_start=tree_start,
        tree_group=_convert(np.array(groups), np.int32, "tree's output"),
        round_start=np.array(range(n_trees + 1) if round_start is None else round_start, np.int64),
        left=canonical_left(is_leaf, tree_start),
        feature=of_tests(nodes.feature, np.int32, "feature"),
        split=of_tests(nodes.split, np.uint8, "kind of split"),
        threshold=of_tests(nodes.threshold, np.float64, "threshold"),
        missing_right=of_tests(nodes.missing_right, np.bool_, "side for missing values"),
        set_start=set_start,
        members=members,
        leaf_values=np.ascontiguousarray(values[rows]),
        leaf_id=_convert(leaf_id, np.int32, "leaf number"),
        base=np.array(base, values.dtype, ndmin=1),
        linear=None if linear is None else _take_linear(linear, rows),
        averaged=averaged,
        scale=float(scale),
        bias=None if bias is None else np.array(bias, values.dtype, ndmin=1),
        missing=missing,
        leaf_cover=leaf_cover,
    )
    del leaves, rows, leaf_id  # validation is where memory peaks
    validate(forest)
    return forest


def _check_sizes(nodes: Nodes) -> None:
    n_nodes = len(nodes.left)
    limits.check_limit(n_nodes, limits.MAX_NODES, "nodes")
    limits.check_limit(len(nodes.tree_start) - 1, limits.MAX_TREES, "trees")
    check_starts(nodes.tree_start, n_nodes, "tree", "nodes", may_be_empty=False)
    for name, column in vars(nodes).items():
        if name != "tree_start" and column is not None:
            expected = len(nodes.tree_start) - 1 if name == "root" else n_nodes
            if column.shape != (expected,):
                raise ModelError(f"the trees have {column.size} entries of {name}, not {expected}")


def _breadth_first(nodes: Nodes) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The reachable nodes in canonical order, and where each tree starts among them.

    All trees descend together, a level at a time. Sorting the levels by tree then gives the order.
    """
    first, sizes = nodes.tree_start[:-1], np.diff(nodes.tree_start)
    tree = np.arange(len(sizes), dtype=np.int32)
    local = np.zeros(len(sizes), np.int32) if nodes.root is None else nodes.root
    visit = np.full(len(nodes.left), -1, np.int32)
    levels, level_trees = [tree[:0]], [tree[:0]]
    while len(tree):
        limits.check_limit(len(levels) - 1, limits.MAX_DEPTH, "or more levels in a tree")
        _refuse((local < 0) | (local >= sizes[tree]), tree, local, "is a child out of range")
        level = (first[tree] + local).astype(np.int32)
        # A node that occurs twice in this level keeps only one of its two stamps.
        stamps = np.arange(len(level), dtype=np.int32)
        seen = visit[level] >= 0
        visit[level] = stamps
        seen |= visit[level] != stamps
        _refuse(seen, tree, local, "is reached twice, through a cycle or as a shared child")
        levels.append(level)
        level_trees.append(tree)
        is_test = nodes.left[level] != -1
        tests = level[is_test]
        local = np.column_stack([nodes.left[tests], nodes.right[tests]]).ravel()
        tree = np.repeat(tree[is_test], 2)
    trees = np.concatenate(level_trees)
    source = np.concatenate(levels)[np.argsort(trees, kind="stable")]
    return source, starts_of(np.bincount(trees, minlength=len(sizes)))


def _refuse(wrong: NDArray[np.bool_], tree: NDArray[Any], node: NDArray[Any], why: str) -> None:
    if wrong.any():
        at = wrong.argmax()
        raise ModelError(f"node {node[at]} of tree {tree[at]} {why}")


def _convert(column: NDArray[Any], dtype: DTypeLike, what: str) -> NDArray[Any]:
    """Changes type without letting a number wrap around into a valid one."""
    with np.errstate(invalid="ignore"):
        converted = column.astype(dtype, copy=False)
    if converted.dtype.kind != "f" and (changed := converted != column).any():
        raise ModelError(f"a {what} is out of range: {column[changed][0]}")
    return converted


def _sorted_sets(sets: Sets | None) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    if sets is None:
        return np.zeros(1, np.int64), np.zeros(0)
    limits.check_limit(len(sets.members), limits.MAX_MEMBERS, "category set members")
    check_starts(sets.start, len(sets.members), "category set", "members")
    owner = owners(sets.start)
    members = sets.members.astype(np.float64) + 0.0  # no negative zero
    members = members[np.lexsort((members, owner))]
    keep = ~np.isnan(members)
    keep[1:] &= (members[1:] != members[:-1]) | (owner[1:] != owner[:-1])
    return starts_of(np.bincount(owner[keep], minlength=len(sets.start) - 1)), members[keep]


def _take_linear(linear: LinearLeaves, rows: NDArray[Any]) -> LinearLeaves:
    sizes = np.diff(linear.term_start)[rows]
    terms = positions(linear.term_start[rows], sizes)
    return LinearLeaves(
        constant=linear.constant[rows],
        term_start=starts_of(sizes),
        feature=_convert(linear.feature[terms], np.int32, "linear leaf's feature"),
        coefficient=linear.coefficient[terms],
    )
