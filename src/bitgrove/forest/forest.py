"""The library-neutral forest. `evaluate.py` defines what it means."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.lazy import cached_property

# LightGBM reads any value of this magnitude or less as zero.
ALMOST_ZERO = float(np.float32(1e-35))


class Split(IntEnum):
    """When a node sends a value to its right child. A missing value follows `missing_right`."""

    AT_LEAST = 0  # x >= threshold, so never for a threshold of NaN
    NONZERO_AT_LEAST = 1  # the same, but |x| <= ALMOST_ZERO is missing too
    MEMBER = 2  # x is one of the node's members
    FLOORED_MEMBER = 3  # floor(x) is one
    TRUNCATED_MEMBER = 4  # trunc(x) is one, so -0.5 is category 0


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """A leaf gives `constant` plus its terms, added in order.

    Features of magnitude `ALMOST_ZERO` or less count as zero. If any of a leaf's features is
    missing, it gives its plain value instead.
    """

    constant: NDArray[np.float64]  # for each leaf
    term_start: NDArray[np.int64]  # for each leaf, and one past the end
    feature: NDArray[np.int32]  # for each term
    coefficient: NDArray[np.float64]  # for each term


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees as flat arrays.

    The nodes of a tree are contiguous and breadth first, all are reachable, and a right child
    follows its sibling. Leaves are numbered through the whole forest in the order of their nodes.

    A raw score starts from `base`, adds a leaf of each tree in tree order, is divided by the
    number of rounds if `averaged`, multiplied by `scale`, and then has `bias` added. All of that
    happens in the type of `leaf_values`.
    """

    n_features: int
    feature_type: np.dtype[Any]  # float32 or float64: input is rounded to it before any test

    tree_start: NDArray[np.int64]  # each tree's first node, and one past the end
    tree_group: NDArray[np.int32]  # the first of the `leaf_width` outputs that a tree adds to
    round_start: NDArray[np.int64]  # each round's first tree, and one past the end

    # For each node. Only `left` means anything in a leaf, where the others are zero.
    left: NDArray[np.int32]  # counted from the tree's first node; -1 in a leaf
    feature: NDArray[np.int32]
    split: NDArray[np.uint8]  # a `Split`
    threshold: NDArray[np.float64]  # for a membership test, the number of its set
    missing_right: NDArray[np.bool_]

    set_start: NDArray[np.int64]  # each set's first member, and one past the end
    members: NDArray[np.float64]  # ascending within a set, never NaN

    leaf_values: NDArray[np.floating[Any]]  # leaves x leaf_width, float32 or float64
    leaf_id: NDArray[np.int32]  # what the training library calls each leaf
    base: NDArray[np.floating[Any]]  # for each output
    linear: LinearLeaves | None = None

    averaged: bool = False
    scale: float = 1.0
    bias: NDArray[np.floating[Any]] | None = None  # for each output; only with the first round
    missing: float = math.nan  # a value of `feature_type` that is missing as well as NaN

    # For each leaf, how much of the training data reached it, as the library counts that. A node's
    # cover is the sum of its leaves'. Only explanations read it, and they check its values.
    leaf_cover: NDArray[np.float64] | None = field(default=None, metadata={"since": 2})

    @property
    def n_trees(self) -> int:
        return len(self.tree_group)

    @property
    def n_rounds(self) -> int:
        return len(self.round_start) - 1

    @property
    def n_groups(self) -> int:
        return len(self.base)

    @property
    def leaf_width(self) -> int:
        return int(self.leaf_values.shape[1])

    @cached_property
    def used_features(self) -> NDArray[np.int32]:
        """Those that a node tests or a leaf reads, ascending."""
        used = np.zeros(self.n_features, bool)
        used[self.feature[self.left >= 0]] = True
        if self.linear:
            used[self.linear.feature] = True
        return np.flatnonzero(used).astype(np.int32)

    @property
    def score_type(self) -> np.dtype[Any]:
        return self.leaf_values.dtype


def without_trees(n_features: int, feature_type: np.dtype[Any]) -> Forest:
    """What a composite model has for a forest."""
    starts, numbers = np.zeros(1, np.int64), np.empty(0, np.int32)
    return Forest(
        n_features,
        feature_type,
        tree_start=starts,
        tree_group=numbers,
        round_start=starts,
        left=numbers,
        feature=numbers,
        split=np.empty(0, np.uint8),
        threshold=np.empty(0),
        missing_right=np.empty(0, bool),
        set_start=starts,
        members=np.empty(0),
        leaf_values=np.empty((0, 1)),
        leaf_id=numbers,
        base=np.zeros(1),
    )
