"""What to explain about a forest, as plain data. `shapley.py` defines the values."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.forest import Forest
from bitgrove.lazy import cached_property


@dataclass(frozen=True, eq=False)
class Explanation:
    """The Shapley values of a game whose *players* are features, or groups of them.

    A player that is unknown takes its values from a background row. With no background, a row goes
    down both sides of such a player's nodes, in proportion to their covers.
    """

    forest: Forest
    dtype: np.dtype[Any]  # of the values, and of the arithmetic
    players: NDArray[np.int64]  # for each feature that the trees use
    columns: tuple[tuple[int, ...], ...]  # for each player, those that share its value evenly
    n_columns: int  # of the result, which has one more for the bias
    # What is explained is `raw scores * factor + offset`.
    factor: float = 1.0
    offset: float = 0.0
    background: NDArray[np.float64] | None = None  # rows x the features that the trees use
    has_pairs: bool = False  # whether each value is split into interactions

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's values."""
        return self.forest.n_groups, *[self.n_columns + 1] * (1 + self.has_pairs)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def narrow_forest(self) -> Forest:
        """The forest with only the features that it uses."""
        forest = self.forest
        slots = np.searchsorted(forest.used_features, forest.feature) * (forest.left >= 0)
        return replace(forest, n_features=len(forest.used_features), feature=slots.astype(np.int32))

    @property
    def leaf_factor(self) -> float:
        """Like `factor`, but for plain sums of leaves."""
        forest = self.forest
        return self.factor * forest.scale / (max(1, forest.n_rounds) if forest.averaged else 1)

    def bias_for(self, mean_sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each output, given the mean of each sum of leaves."""
        own = 0 if self.forest.bias is None else self.forest.bias.astype(np.float64)
        return (self.forest.base + mean_sums) * self.leaf_factor + own * self.factor + self.offset


def check_explainable(forest: Forest, has_background: bool) -> None:
    if forest.linear:
        raise UnsupportedError(
            "a model with linear trees has no contributions, since its leaves are not constants"
        )
    if not np.isfinite(forest.leaf_values).all():
        raise ModelError("the model has a leaf whose value is not finite, so it has no mean")
    if has_background or not len(forest.used_features):
        return
    if (covers := forest.leaf_cover) is None:
        raise UnsupportedError(
            "the model does not say how many training rows reached each leaf, as ONNX files and "
            "files of earlier releases do not; pass background rows, or compile its source and "
            "save that again"
        )
    with np.errstate(all="ignore"):
        wrong = ~(np.isfinite(covers.cumsum()) & (covers >= 0))
    if wrong.any():
        leaf = int(wrong.argmax())
        tree = np.searchsorted(np.cumsum((np.diff(forest.tree_start) + 1) // 2), leaf, "right")
        raise ModelError(
            f"a leaf of tree {tree} has a cover of {covers[leaf]}, and covers must be finite and "
            "not negative; pass background rows, which take their place"
        )
