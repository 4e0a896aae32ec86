"""Category sets take memory in proportion to their members, in every strategy."""

import tracemalloc

import lightgbm
import numpy as np
import pytest

import bitgrove as bg
from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.forest import Split
from bitgrove.loops.types import F32
from bitgrove.traversal import sets
from bitgrove.traversal.splits import Splits
from tests.forest.random_forests import any_forest, edge_rows
from tests.targets.cpu.hosts import each_cpu
from tests.traversal.support import (
    STRATEGIES,
    assert_same_bits,
    case,
    interpreted_scores,
    native_scores,
    pairs_forest,
    planner_of,
)


@pytest.fixture
def few_dense_bits(monkeypatch):
    """Leaves room for a small column or two, so that both kinds meet in one forest."""
    monkeypatch.setattr(sets, "DENSE_BITS_PER_MEMBER", 0)
    monkeypatch.setattr(sets, "SPARE_DENSE_BITS", 400)


@each_cpu
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_dense_and_sparse_columns_together(few_dense_bits, strategy, cpu):
    forest, X = case("ragged", 700)
    assert {column.is_dense for column in Splits(forest, F32).set_columns} == {True, False}
    assert_same_bits(native_scores(forest, X, strategy=strategy, cpu=cpu), raw_scores(forest, X))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512"])
def test_no_access_is_out_of_bounds(few_dense_bits, strategy, cpu):
    forest, X = case("ragged", 3)
    got = interpreted_scores(forest, X, strategy=strategy, cpu=cpu, block_rows=64)
    assert_same_bits(got, raw_scores(forest, X))


@pytest.mark.parametrize("seed", range(8))
def test_random_forests_and_schedules(few_dense_bits, seed):
    rng = np.random.default_rng(seed)
    forest = any_forest(rng, splits=list(Split), features=9, trees=19, depth=5)
    X = edge_rows(forest, rng, int(rng.integers(1, 2500)), rng.choice([np.float32, np.float64]))
    options = {
        "strategy": STRATEGIES[seed % 4],
        "block_rows": int(2 ** rng.integers(5, 12)),
        "gathers": bool(rng.integers(2)),
    }
    assert_same_bits(native_scores(forest, X, **options), raw_scores(forest, X))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_more_than_two_billion_pairs_of_a_split_and_a_category(strategy):
    forest = pairs_forest(1100)
    assert (forest.left >= 0).sum() * len(forest.members) > 2**31
    tracemalloc.start()
    try:
        assert planner_of(forest, strategy=strategy).plan(600).traversal.tables
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 << 20
    X = edge_rows(forest, np.random.default_rng(0), 600, np.float32)
    assert_same_bits(native_scores(forest, X, strategy=strategy), raw_scores(forest, X))


def test_lightgbm_with_sparse_sets_at_every_batch_size(few_dense_bits):
    rng = np.random.default_rng(0)
    X = rng.integers(300, size=(3000, 2)).astype(np.float32)
    data = lightgbm.Dataset(X, rng.normal(size=300)[X[:, 0].astype(int)], categorical_feature=[0])
    source = lightgbm.train({"verbose": -1, "num_threads": 1, "min_data_per_group": 1}, data, 20)
    model = bg.compile(source)
    assert [column.is_dense for column in Splits(model.trained.forest, F32).set_columns] == [False]
    for rows in (1, 16, 3000):
        assert_same_bits(model.predict(X[:rows]), source.predict(X[:rows]))


def test_a_shared_set_counts_towards_the_limit_once_for_each_feature(monkeypatch):
    def stumps(features):
        left = np.tile([1, -1, -1], len(features))
        zeros, split = np.zeros(len(left)), np.full(len(left), Split.MEMBER)
        start = np.arange(0, len(left) + 1, 3)
        nodes = Nodes(start, left, left + 1, np.repeat(features, 3), zeros, zeros, split)
        shared = Sets(np.array([0, 60]), np.arange(60))
        return assemble(nodes, zeros, n_features=2, feature_type="f8", base=0, sets=shared)

    monkeypatch.setattr(limits, "MAX_MEMBERS", 100)
    assert len(Splits(stumps([0, 0, 0]), F32).set_columns[0].bins) == 60
    with pytest.raises(ModelError, match="120 category set members"):
        stumps([0, 1, 0])
