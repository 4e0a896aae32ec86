"""The trees of the old operators and of `TreeEnsemble`, which differ in how they list nodes."""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, Sets
from bitgrove.forest.forest import Split
from bitgrove.forest.segments import starts_of
from bitgrove.readers.onnx.attributes import Operator
from bitgrove.readers.thresholds import just_above


class Mode(IntEnum):
    BRANCH_LEQ, BRANCH_LT, BRANCH_GTE, BRANCH_GT, BRANCH_EQ, BRANCH_NEQ, BRANCH_MEMBER = range(7)
    LEAF = 7


_EQUALITIES = (Mode.BRANCH_EQ, Mode.BRANCH_NEQ)


class Weights(NamedTuple):
    """What leaves add to outputs. A leaf may have any number of entries."""

    node: NDArray[np.int64]
    output: NDArray[np.int64]
    value: NDArray[np.float64]


class OnnxTrees(NamedTuple):
    nodes: Nodes
    sets: Sets
    weights: Weights


def old_trees(operator: Operator, prefix: str) -> OnnxTrees:
    """Nodes are known by a tree id and a node id. A tree's first node is its root."""
    tree_ids = operator.integers("nodes_treeids")
    count = len(tree_ids)
    node_ids = operator.integers("nodes_nodeids", count)
    is_root = np.append(True, tree_ids[1:] != tree_ids[:-1])[:count]
    tree_start = np.append(np.flatnonzero(is_root), count)
    if len(np.unique(tree_ids)) != len(tree_start) - 1:
        operator.refuse("does not list each tree's nodes together")
    keys = tree_ids + 1j * node_ids  # which sort by tree and then by node
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    if not count or (keys[1:] == keys[:-1]).any():
        operator.refuse("has no nodes, or two with one id")

    def find(trees: NDArray[np.int64], nodes: NDArray[np.int64]) -> NDArray[np.int64]:
        wanted = trees + 1j * nodes
        at = np.minimum(np.searchsorted(keys, wanted), count - 1)
        return np.where(keys[at] == wanted, order[at], -1)

    modes = [Mode.__members__.get(name, -1) for name in operator.texts("nodes_modes")]
    mode = operator.counted("nodes_modes", np.array(modes, np.int64), count)
    true, false = (
        find(tree_ids, operator.integers(f"nodes_{side}nodeids", count))
        for side in ("true", "false")
    )
    head = _join_chains(mode, operator.integers("nodes_featureids", count), true, false)
    first = np.repeat(tree_start[:-1], np.diff(tree_start))
    if_true, if_false = (np.where(child < 0, count, child - first) for child in (true, false))
    tests = _Tests.of(operator, mode, "nodes_values", head)
    nodes, sets = tests.nodes(tree_start, if_true, if_false)

    value = operator.numbers(f"{prefix}_weights")
    trees, leaves, output = (
        operator.integers(f"{prefix}_{name}", len(value)) for name in ("treeids", "nodeids", "ids")
    )
    if ((node := find(trees, leaves)) < 0).any():
        operator.refuse("has a weight for a node that does not exist")
    at_leaf = mode[node] == Mode.LEAF
    weights = Weights(node[at_leaf], output[at_leaf], value[at_leaf])
    return OnnxTrees(replace(nodes, leaf_id=node_ids), sets, weights)


def _join_chains(
    mode: NDArray[Any], feature: NDArray[Any], true: NDArray[Any], false: NDArray[Any]
) -> NDArray[np.int64]:
    """Converters write a set as a chain of equalities that share their true child.

    Gives each node the head of its chain, and points `false` of the head past the chain's end.
    """
    head = np.arange(len(mode))
    children = np.concatenate([true, false])[np.tile(mode != Mode.LEAF, 2)]
    parents = np.bincount(children[children >= 0], minlength=len(mode))
    goes_on = (mode == Mode.BRANCH_EQ) & (false > head) & (parents[false] == 1)
    for column in (mode, feature, true):
        goes_on &= column[false] == column
    head[false[goes_on]] = np.flatnonzero(goes_on)
    while (head[head] != head).any():
        head = head[head]
    false[head[~goes_on]] = false[~goes_on]
    return head


def new_trees(operator: Operator) -> OnnxTrees:
    """Tests and leaves have a list each, for all trees. Trees may share them, so each is copied."""
    mode = operator.numbers("nodes_modes").astype(np.int64)
    if (mode == Mode.LEAF).any():
        operator.refuse("has an unknown mode")
    tests = _Tests.of(operator, mode, "nodes_splits", np.arange(len(mode)))
    value = operator.numbers("leaf_weights")
    output = operator.integers("leaf_targetids", len(value))
    # Here an item is a test's number, or the complement of a leaf's.
    children = []
    for side in ("true", "false"):
        child = operator.integers(f"nodes_{side}nodeids", len(mode))
        is_leaf = operator.integers(f"nodes_{side}leafs", len(mode)) != 0
        if ((child < 0) | (child >= np.where(is_leaf, len(value), len(mode)))).any():
            operator.refuse("has a child out of range")
        children.append(np.where(is_leaf, ~child, child))
    roots = operator.integers("tree_roots")
    if not len(roots) or ((roots < 0) | (roots >= len(mode))).any():
        operator.refuse("has no trees, or a root out of range")
    item, tree_start = _unfold(operator, roots, np.column_stack(children))

    is_test = item >= 0
    sizes = np.diff(tree_start)
    rank: NDArray[np.int64] = np.cumsum(is_test) - np.repeat(starts_of(sizes // 2)[:-1], sizes)
    nodes, sets = tests.take(item).nodes(tree_start, 2 * rank - 1, 2 * rank)
    leaves = ~item[~is_test]
    weights = Weights(np.flatnonzero(~is_test), output[leaves], value[leaves])
    return OnnxTrees(replace(nodes, leaf_id=~item), sets, weights)


def _unfold(
    operator: Operator, roots: NDArray[np.int64], children: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The items of each tree, breadth first, and where each tree starts."""
    levels, trees = [roots], [np.arange(len(roots))]
    allowance = 64 * (len(children) + len(roots)) + 2**16
    while (is_test := levels[-1] >= 0).any():
        allowance -= 2 * int(np.count_nonzero(is_test))
        if allowance < 0 or len(levels) > len(children):
            operator.refuse("has a cycle, or shares its nodes too many times")
        limits.check_limit(len(levels), limits.MAX_DEPTH, "or more levels in a tree")
        trees.append(trees[-1][is_test].repeat(2))
        levels.append(children[levels[-1][is_test]].ravel())
    tree = np.concatenate(trees)
    return np.concatenate(levels)[np.argsort(tree, kind="stable")], starts_of(np.bincount(tree))


class _Tests(NamedTuple):
    mode: NDArray[Any]
    feature: NDArray[Any]
    operand: NDArray[Any]  # a threshold, or the number of a set
    nan_is_true: NDArray[Any]
    sets: Sets

    @classmethod
    def of(
        cls, operator: Operator, mode: NDArray[np.int64], operand_name: str, head: NDArray[np.int64]
    ) -> "_Tests":
        """Equalities with the same `head` become its one set."""
        if ((mode < 0) | (mode > Mode.LEAF)).any():
            operator.refuse("has an unknown mode")
        operand = operator.numbers(operand_name, len(mode))
        nan_is_true = mode == Mode.BRANCH_NEQ
        if len(operator.integers(tracks := "nodes_missing_value_tracks_true")):
            nan_is_true |= operator.integers(tracks, len(mode)) != 0

        # Each listed set ends in a NaN, which is never a member.
        listed = operator.numbers("membership_values")
        ends = np.flatnonzero(np.isnan(listed)) + 1
        is_listed, is_single = mode == Mode.BRANCH_MEMBER, np.isin(mode, _EQUALITIES)
        if len(ends) != np.count_nonzero(is_listed):
            operator.refuse("does not have one set for each membership test")
        _, number = np.unique(head[is_single], return_inverse=True)
        singles, end = operand[is_single][np.argsort(number)], ends.max(initial=0)
        start = np.concatenate([[0], ends, end + np.cumsum(np.bincount(number))])
        operand[is_listed], operand[is_single] = np.arange(len(ends)), len(ends) + number
        nan_is_true[head[nan_is_true]] = True
        sets = Sets(start, np.concatenate([listed[:end], singles]))
        return cls(
            mode, operator.integers("nodes_featureids", len(mode)), operand, nan_is_true, sets
        )

    def take(self, item: NDArray[np.int64]) -> "_Tests":
        mode, feature, operand, nan_is_true = (x[np.maximum(item, 0)] for x in self[:4])
        return _Tests(np.where(item < 0, Mode.LEAF, mode), feature, operand, nan_is_true, self.sets)

    def nodes(
        self, tree_start: NDArray[np.int64], if_true: NDArray[Any], if_false: NDArray[Any]
    ) -> tuple[Nodes, Sets]:
        mode = self.mode
        true_is_left = np.isin(mode, (Mode.BRANCH_LEQ, Mode.BRANCH_LT, Mode.BRANCH_NEQ))
        is_strict = np.isin(mode, (Mode.BRANCH_LEQ, Mode.BRANCH_GT))
        threshold = np.where(is_strict, just_above(self.operand), self.operand)
        # Nothing is below a threshold of NaN, so then everything takes the false branch.
        threshold[true_is_left & np.isnan(self.operand)] = -np.inf
        is_set = np.isin(mode, (*_EQUALITIES, Mode.BRANCH_MEMBER))
        left = np.where(mode == Mode.LEAF, -1, np.where(true_is_left, if_true, if_false))
        right = np.where(true_is_left, if_false, if_true)
        missing_right, split = self.nan_is_true != true_is_left, is_set * np.uint8(Split.MEMBER)
        return Nodes(
            tree_start, left, right, self.feature, threshold, missing_right, split
        ), self.sets
