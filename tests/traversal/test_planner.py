import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.targets.passes import CPU_PASSES
from bitgrove.traversal.sliced.nodes import LOOKAHEAD
from tests.forest.random_forests import random_forest
from tests.traversal.support import scorer_for


def forest_of(seed=0, **shape):
    return random_forest(np.random.default_rng(seed), **shape)


def planner_for(forest, **options):
    return scorer_for(forest, np.float32, cpu="haswell", **options).planner


BOOSTED = {"shape": "complete", "depth": 6, "trees": 100, "features": 20, "thresholds": 60}


@pytest.mark.parametrize(
    ("shape", "rows", "strategy"),
    [
        (BOOSTED, 1, "lanes"),
        (BOOSTED, 100_000, "sliced"),
        ({"leaves": 6000, "trees": 6}, 1, "lanes"),
        ({"leaves": 6000, "trees": 6}, 100_000, "hybrid"),
    ],
)
def test_the_strategy_suits_the_forest_and_the_batch(shape, rows, strategy):
    assert planner_for(forest_of(**shape)).plan(rows).strategy.name == strategy


def test_threads_are_only_used_for_enough_work():
    planner = planner_for(forest_of(**BOOSTED))
    assert [planner.plan(rows).threads(rows, 8) for rows in (1, 100, 10**6)] == [1, 1, 8]


def test_the_plan_says_what_was_chosen_and_why():
    text = planner_for(forest_of(linear=True)).explain(10_000, 1)
    assert "estimated cycles" in text
    assert "not sliced whole, because its leaves are linear" in text


def test_the_block_size_is_an_option():
    assert planner_for(forest_of(), block_rows=128).for_rows(10**6).layout.block_rows == 128


def test_forests_of_one_kind_share_a_kernel_whatever_their_size():
    few, many = (forest_of(trees, **BOOSTED | {"trees": trees}) for trees in (50, 200))
    assert planner_for(few).for_rows(10**6).function is planner_for(many).for_rows(10**6).function


def test_symmetric_trees_keep_one_test_for_each_level():
    traversal = planner_for(forest_of(shape="symmetric", depth=7, trees=10)).for_rows(10**6)
    assert len(traversal.tables["node_tests"]) == 70 + LOOKAHEAD


@pytest.mark.parametrize("strategy", ["auto", "sliced", "hybrid"])
def test_bitmaps_beyond_the_reach_of_their_offsets_are_not_sliced(monkeypatch, strategy):
    monkeypatch.setattr("bitgrove.traversal.sliced.strategy._BITMAP_REACH", 10)
    planner = scorer_for(forest_of(**BOOSTED), np.float32, strategy=strategy).planner
    assert planner.plan(10**6).strategy.name in ("walk", "lanes")


@pytest.mark.parametrize("enabled", [True, False])
def test_the_walk_gets_its_top_levels_from_the_tree_level_cache(enabled):
    passes = {"tree-level-cache.enabled": enabled, "tree-level-cache.levels": 4}
    scorer = scorer_for(
        forest_of(**BOOSTED), np.float32, cpu="skylake-avx512", strategy="walk", passes=passes
    )
    driver = scorer.compiler.driver()
    optimised = driver.run(CPU_PASSES, scorer.planner.for_rows(1000).function)
    operations = {node.op for node in optimised.body.walk() if isinstance(node, ir.Compute)}
    assert driver.counters["tree-level-cache.node_loads_replaced"] == 8 * enabled
    assert (Op.PERMUTE in operations) == enabled
