"""Each way to cross a tree's top agrees with the evaluator, whether or not the planner likes it."""

from dataclasses import replace

import numpy as np
import pytest

from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.forest import Split
from bitgrove.traversal.lanes import tables
from bitgrove.traversal.lanes.strategy import Lanes
from bitgrove.traversal.lanes.tops import Crossing
from bitgrove.traversal.sliced import strategy, tree_tables
from tests.forest.random_forests import edge_rows, random_forest
from tests.traversal.support import (
    STRATEGIES,
    assert_same_bits,
    interpreted_scores,
    native_scores,
    planner_of,
)

SETS = {"splits": tuple(Split), "trees": 40}


def assert_agrees(forest, rows, **options):
    X = edge_rows(forest, np.random.default_rng(0), rows, np.float32)
    assert_same_bits(native_scores(forest, X, **options), raw_scores(forest, X))
    assert_same_bits(interpreted_scores(forest, X[:2], **options), raw_scores(forest, X[:2]))


@pytest.mark.parametrize("flag_bytes", [20_000, 8 << 20])
@pytest.mark.parametrize(
    ("crossing", "depth", "shape"),
    [
        (Crossing.PADDED, 8, {"depth": 8}),
        (Crossing.PADDED, 3, {"leaves": 40, **SETS}),
        (Crossing.SYMMETRIC, 10, {"shape": "symmetric", "depth": 10, "single_leaves": 0.2}),
        (Crossing.SYMMETRIC, 6, {"shape": "symmetric", "depth": 6, **SETS}),
        (Crossing.SYMMETRIC, 6, {"shape": "symmetric", "depth": 6, "trees": 99, "features": 900}),
        (Crossing.LISTED, 7, {"leaves": 128, "single_leaves": 0.2, **SETS}),
        (Crossing.LISTED, 8, {"leaves": 256, "splits": tuple(Split), "trees": 70}),
        (Crossing.LISTED, 4, {"leaves": 60, "features": 900, "trees": 40}),
    ],
)
def test_lanes(crossing, depth, shape, flag_bytes, monkeypatch):
    monkeypatch.setattr(Lanes, "_ways", lambda *_: [(crossing, depth)])
    monkeypatch.setattr(tables, "_MOST_FLAG_BYTES", flag_bytes)
    assert_agrees(random_forest(np.random.default_rng(0), **shape), 200, strategy="lanes")


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("depth", [2, 4, 5, 7, 8, 10, 12])
def test_tiles(depth, direct, monkeypatch):
    monkeypatch.setattr(tree_tables, "ANY_SHAPE_COST", 1000)
    monkeypatch.setattr(strategy.Slicing, "is_direct", lambda *_: direct)
    forest = random_forest(np.random.default_rng(0), depth=depth, single_leaves=0.1, groups=2)
    plan = planner_of(forest, strategy="sliced").plan(600)
    assert f"padded to depth {depth}" in plan.traversal.description
    assert_agrees(forest, 600, strategy="sliced")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_trees_that_share_only_some_outputs_keep_their_order(strategy):
    forest = random_forest(np.random.default_rng(0), trees=40, groups=6, leaf_width=3)
    assert_agrees(replace(forest, tree_group=np.arange(40, dtype="i4") % 4), 99, strategy=strategy)


@pytest.mark.parametrize("groups", [1, 2, 3, 17])
@pytest.mark.parametrize("rounds", [range(70), range(1, 2), range(22, 65), range(64, 70)])
def test_lanes_add_any_rounds_of_classes_that_take_turns(groups, rounds):
    forest = random_forest(np.random.default_rng(0), trees=70 * groups, groups=groups, features=20)
    X = edge_rows(forest, np.random.default_rng(0), 23, np.float32)
    scores = native_scores(forest, X, rounds=rounds, strategy="lanes")
    assert_same_bits(scores, raw_scores(forest, X, rounds))
