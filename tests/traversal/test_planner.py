import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.printer import call_order
from bitgrove.loops.types import F32
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import CPU_PASSES
from tests.forest.random_forests import random_forest
from tests.traversal.support import planner_of


def forest_of(seed=0, **shape):
    return random_forest(np.random.default_rng(seed), **shape)


def planner_for(forest, **options):
    return planner_of(forest, cpu="haswell", **options)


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


@pytest.mark.parametrize(
    ("cpu", "strategy", "caches", "ways"),
    [
        ("sapphirerapids", "lanes", 2, {"gathers"}),
        ("sapphirerapids", "lanes", 0, {"prefetches"}),
        ("sapphirerapids", "walk", 2, {"gathers"}),
        ("sapphirerapids", "walk", 0, {"gathers", "prefetches"}),
        ("znver5", "walk", 2, {"prefetches"}),
    ],
)
def test_nodes_are_gathered_where_they_may_be_cached(monkeypatch, cpu, strategy, caches, ways):
    monkeypatch.setattr("bitgrove.traversal.strategy._GATHERED_CACHES", caches)
    planner = planner_of(forest_of(leaves=600, trees=4), cpu=cpu, strategy=strategy)
    descents = [f for f in call_order(planner.plan(1).traversal.function) if f.name == "descend"]
    prefetches = {any(isinstance(x, ir.Prefetch) for x in f.body.walk()) for f in descents}
    assert {"prefetches" if each else "gathers" for each in prefetches} == ways


def test_threads_are_only_used_for_enough_work():
    planner = planner_for(forest_of(**BOOSTED))
    assert [planner.plan(rows).cost.threads(rows, 8) for rows in (1, 100, 10**6)] == [1, 1, 8]


def test_the_plan_says_what_was_chosen_and_why():
    text = planner_for(forest_of(linear=True)).explain(10_000, 1)
    assert "estimated cycles" in text
    assert "not sliced whole, because its leaves are linear" in text


def test_the_block_size_is_an_option():
    assert planner_for(forest_of(), block_rows=128).plan(10**6).traversal.layout.block_rows == 128


def test_forests_of_one_kind_share_a_kernel_whatever_their_size():
    few, many = (forest_of(trees, **BOOSTED | {"trees": trees}) for trees in (50, 200))
    assert (
        planner_for(few).plan(10**6).traversal.function
        is planner_for(many).plan(10**6).traversal.function
    )


def test_symmetric_trees_keep_one_test_for_each_level():
    traversal = planner_for(forest_of(shape="symmetric", depth=7, trees=10)).plan(10**6).traversal
    assert traversal.tables["tree_start"].tolist() == [*range(0, 70, 7)]
    assert traversal.tables["tree_size"].tolist() == [7] * 10


@pytest.mark.parametrize("strategy", ["auto", "sliced", "hybrid"])
def test_bitmaps_beyond_the_reach_of_their_offsets_are_not_sliced(monkeypatch, strategy):
    monkeypatch.setattr("bitgrove.traversal.sliced.strategy._BITMAP_REACH", 10)
    planner = planner_of(forest_of(**BOOSTED), strategy=strategy)
    assert planner.plan(10**6).strategy.name in ("walk", "lanes")


@pytest.mark.parametrize("enabled", [True, False])
def test_the_walk_gets_its_top_levels_from_the_tree_level_cache(enabled):
    passes = {"tree-level-cache.enabled": enabled, "tree-level-cache.levels": 4}
    target = CpuTarget(Options(cpu="skylake-avx512", strategy="walk", passes=passes))
    driver, planner = target.driver(), target.planner(forest_of(**BOOSTED), F32)
    optimised = driver.run(CPU_PASSES, planner.plan(1000).traversal.function)
    operations = {node.op for node in optimised.body.walk() if isinstance(node, ir.Compute)}
    assert driver.counters["tree-level-cache.node_loads_replaced"] == 8 * enabled
    assert (Op.PERMUTE in operations) == enabled
