"""Joins forests into one that has all of their outputs, so that they share bins and code."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import Forest, Split
from bitgrove.forest.segments import starts_of


def merge_key(forest: Forest) -> Hashable:
    """Forests for which this is equal can be merged."""
    if forest.linear:
        return forest
    return forest.feature_type, forest.score_type, forest.leaf_width, str(forest.missing)


def merged(forests: Sequence[Forest], places: Sequence[Sequence[int]], n_features: int) -> Forest:
    """Each output is its own forest's sum of leaves, before averaging, scale and bias.

    `places` says, for each forest, which feature of the result each of its used features is.
    """

    def joined(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(forest, name) for forest in forests])

    def starts(name: str) -> NDArray[np.int64]:
        return starts_of(np.concatenate([np.diff(getattr(forest, name)) for forest in forests]))

    features, thresholds, groups, first_set, first_group = [], [], [], 0, 0
    for forest, own in zip(forests, places, strict=True):
        is_test, feature = forest.left >= 0, np.zeros_like(forest.feature)
        feature[is_test] = np.take(own, forest.used_features.searchsorted(forest.feature[is_test]))
        features.append(feature)
        is_set = forest.split >= Split.MEMBER
        thresholds.append(np.where(is_set, forest.threshold + first_set, forest.threshold))
        groups.append(forest.tree_group + np.int32(first_group))
        first_set += len(forest.set_start) - 1
        first_group += forest.n_groups
    same = ("left", "split", "missing_right", "members", "leaf_values", "leaf_id", "base")
    arrays: dict[str, Any] = {name: joined(name) for name in same}
    return replace(
        forests[0],
        n_features=n_features,
        tree_start=starts("tree_start"),
        tree_group=np.concatenate(groups),
        round_start=np.array([0, sum(forest.n_trees for forest in forests)], np.int64),
        feature=np.concatenate(features),
        threshold=np.concatenate(thresholds),
        set_start=starts("set_start"),
        averaged=False,
        scale=1.0,
        bias=None,
        leaf_cover=None,
        **arrays,
    )
