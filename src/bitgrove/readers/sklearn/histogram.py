"""HistGradientBoosting. Its encoder is folded into the trees, which then test the user's values."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.forest import Split
from bitgrove.forest.segments import owners, starts_of
from bitgrove.forest.trained import Categories, InputRules, TrainedModel
from bitgrove.readers.objects import require_fitted
from bitgrove.readers.sklearn.boosting import boosted_model, round_layout
from bitgrove.readers.sklearn.words import are_numbers, is_nan, plain_words
from bitgrove.readers.thresholds import just_above

_RULES = InputRules(absent=None, unknown_category="missing", categories_as_values=True)


def read_estimator(source: Any) -> TrainedModel:
    require_fitted(source, "_predictors")
    trees = [tree for round_ in source._predictors for tree in round_]
    table = np.concatenate([tree.nodes for tree in trees])
    tree_start = starts_of([len(tree.nodes) for tree in trees])
    columns, known, categories = _encoding(source)

    left, right = table["left"].astype(np.int64), table["right"].astype(np.int64)
    is_leaf = table["is_leaf"].astype(bool)
    left[is_leaf] = -1
    threshold, missing_right = just_above(table["num_threshold"]), table["missing_go_to_left"] == 0
    is_set = table["is_categorical"].astype(bool) & ~is_leaf
    sets, tree_of = [], owners(tree_start)
    for node in np.flatnonzero(is_set):
        bitset = trees[tree_of[node]].raw_left_cat_bitsets[table["bitset_idx"][node]]
        values = known[table["feature_idx"][node]]
        goes_left = np.unpackbits(bitset.view(np.uint8), bitorder="little")[: len(values)] == 1
        sets.append(values[goes_left == missing_right[node]])
    # An unknown value counts as missing, and values outside a set go left: so must missing ones.
    swapped = is_set & missing_right
    left[swapped], right[swapped] = right[swapped], left[swapped]
    threshold[is_set], missing_right[is_set] = np.arange(len(sets)), False

    feature, split = columns[table["feature_idx"]], is_set * np.uint8(Split.MEMBER)
    forest = assemble(
        Nodes(tree_start, left, right, feature, threshold, missing_right, split),
        table["value"],
        n_features=len(columns),
        feature_type=np.float64,
        base=source._baseline_prediction.ravel(),
        sets=Sets(starts_of([len(each) for each in sets]), np.concatenate([[], *sets])),
        covers=table["count"],
        **round_layout(len(source._predictors), source.n_trees_per_iteration_),
    )
    model = boosted_model(source, forest, _RULES, zero_is_positive=False)
    return replace(model, categories=categories)


def _encoding(
    source: Any,
) -> tuple[NDArray[np.int64], list[NDArray[np.float64]], dict[int, Categories | None]]:
    """The trees' order of columns; the numbers of the first ones' categories; and any words."""
    if source.is_categorical_ is None:
        return np.arange(source.n_features_in_), [], {}
    columns = np.argsort(~source.is_categorical_, kind="stable")
    listed = source._preprocessor.named_transformers_["encoder"].categories_
    known: list[NDArray[np.float64]] = []
    categories: dict[int, Categories | None] = {}
    for column, values in zip(columns.tolist(), listed, strict=False):
        words = [word for word in plain_words(values) if not is_nan(word)]
        if are_numbers(words):
            known.append(np.array(words, np.float64))
        else:
            if None in words:
                raise UnsupportedError(f"column {column} has None as a category; train with NaN")
            known.append(np.arange(len(words), dtype=np.float64))
            categories[column] = tuple(word for word in words if word is not None)
    return columns, known, categories
