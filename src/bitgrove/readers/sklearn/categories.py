"""The categorical splits of classic trees, which scikit-learn has had since 1.10.

They test the codes that the estimator's own encoder gives, where an unknown category is NaN.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, Sets
from bitgrove.forest.forest import Split
from bitgrove.forest.segments import positions, starts_of

NODE_FIELDS = {"split_kind", "left_cat_bitset"}
_NUMERIC, _BITSET, _HASH = 0, 1, 2


def with_sets(nodes: Nodes, trees: Sequence[Any]) -> tuple[Nodes, Sets | None]:
    """The nodes of `trees`, with each categorical split as a test of membership."""
    tests, sizes, members, n_members = [], [], [], 0
    for start, tree in zip(nodes.tree_start, trees, strict=False):
        table = tree.__getstate__()["nodes"]
        if "split_kind" not in table.dtype.names:
            break
        kinds = table["split_kind"][table["left_child"] != -1]
        if ((kinds < _NUMERIC) | (kinds > _HASH)).any():
            raise UnsupportedError("this scikit-learn's trees have an unknown kind of split")
        if kinds.any():
            for own, size, codes in _left_sets(table, tree._n_categories):
                n_members += len(codes)
                limits.check_limit(n_members, limits.MAX_MEMBERS, "or more category set members")
                tests.append(start + own)
                sizes.append(size)
                members.append(codes)
    if not tests:
        return nodes, None
    at = np.concatenate(tests)
    left, right, threshold = nodes.left.copy(), nodes.right.copy(), nodes.threshold.copy()
    missing_right, split = nodes.missing_right.copy(), np.zeros(len(left), np.uint8)
    # Members go right in a forest, so the children change places.
    left[at], right[at], missing_right[at] = right[at], left[at], ~missing_right[at]
    threshold[at], split[at] = np.arange(len(at)), Split.MEMBER
    nodes = replace(
        nodes, left=left, right=right, threshold=threshold, missing_right=missing_right, split=split
    )
    return nodes, Sets(starts_of(np.concatenate(sizes)), np.concatenate(members))


def _left_sets(
    table: NDArray[Any], n_categories: NDArray[Any]
) -> Iterator[tuple[NDArray[Any], ...]]:
    """Batches of a tree's categorical tests: the nodes, their sets' sizes, and the members.

    A hash sends half of all categories left, so a set lists only those that can reach its node:
    the ones that the last test of the same feature sent that way.
    """
    tests = np.flatnonzero((table["left_child"] != -1) & (table["split_kind"] != _NUMERIC))
    parent = _parents(table)
    entry = _entries(table["feature"], parent, tests)
    batch = tests[entry == 0]
    sizes = n_categories[table["feature"][batch]]
    first, pool = np.zeros(len(batch), np.int64), np.arange(sizes.max(), dtype=np.uint32)
    while len(batch):
        limits.check_limit(int(sizes.sum()) // 2, limits.MAX_MEMBERS, "category set members")
        owner, codes = np.repeat(np.arange(len(batch)), sizes), pool[positions(first, sizes)]
        node = batch[owner]
        goes_left = _goes_left(table, node, codes)
        yield batch, np.bincount(owner[goes_left], minlength=len(batch)), codes[goes_left]

        child = np.where(goes_left, table["left_child"][node], table["right_child"][node])
        order = np.argsort(child, kind="stable")
        child, pool = child[order], codes[order]
        is_next = np.isin(parent[entry], batch)
        batch, first = tests[is_next], np.searchsorted(child, entry[is_next])
        sizes = np.searchsorted(child, entry[is_next], "right") - first


def _parents(table: NDArray[Any]) -> NDArray[np.int64]:
    parent, inner = np.full(len(table), -1), np.flatnonzero(table["left_child"] != -1)
    parent[table["left_child"][inner]] = parent[table["right_child"][inner]] = inner
    return parent


def _entries(
    feature: NDArray[Any], parent: NDArray[np.int64], tests: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each test, the child by which its path left the last test of its feature, or the root."""
    entry, climbing = tests.copy(), np.arange(len(tests))
    while len(climbing):
        above = parent[entry[climbing]]
        goes_on = (above >= 0) & (feature[above] != feature[tests[climbing]])
        climbing = climbing[goes_on]
        entry[climbing] = above[goes_on]
    return entry


def _goes_left(
    table: NDArray[Any], node: NDArray[np.int64], codes: NDArray[np.uint32]
) -> NDArray[np.bool_]:
    words = table["left_cat_bitset"]
    listed = words[node, codes % 256 // 32] >> codes % 32
    hashed = _low_bias_hash(words[node, 0] ^ codes)  # the first word is then a seed
    return np.asarray(np.where(table["split_kind"][node] == _HASH, hashed, listed) % 2 == 1)


def _low_bias_hash(x: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Chris Wellons's lowbias32."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ x >> shift) * np.uint32(factor)
    return np.asarray(x ^ x >> 16, np.uint32)
