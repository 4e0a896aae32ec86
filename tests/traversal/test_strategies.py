"""Every strategy gives the plain evaluator's bits, natively and in the interpreter."""

import numpy as np
import pytest

from bitgrove.forest.evaluate import raw_scores
from tests.forest.random_forests import any_forest, edge_rows, random_forest
from tests.targets.cpu.hosts import each_cpu
from tests.traversal.support import (
    KINDS,
    STRATEGIES,
    assert_same_bits,
    case,
    interpreted_scores,
    native_scores,
)

each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@each_strategy
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_forest(kind, strategy):
    forest, X = case(kind, 1100)
    assert_same_bits(native_scores(forest, X, strategy=strategy), raw_scores(forest, X))


@each_cpu
@each_strategy
@pytest.mark.parametrize("kind", ["complete", "ragged"])
def test_each_instruction_set(kind, strategy, cpu):
    forest, X = case(kind, 700)
    assert_same_bits(native_scores(forest, X, strategy=strategy, cpu=cpu), raw_scores(forest, X))


@each_strategy
@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_interpreter_agrees_and_finds_no_access_out_of_bounds(kind, cpu, strategy):
    forest, X = case(kind, 3 if strategy == "lanes" else 19)
    got = interpreted_scores(forest, X, strategy=strategy, cpu=cpu, block_rows=64)
    assert_same_bits(got, raw_scores(forest, X))


@pytest.mark.parametrize("seed", range(40))
def test_random_forests_batches_and_schedules(seed):
    rng = np.random.default_rng(seed)
    forest = any_forest(rng)
    X = edge_rows(forest, rng, int(rng.integers(1, 1500)), rng.choice([np.float32, np.float64]))
    options = {
        "strategy": STRATEGIES[seed % 4],
        "block_rows": int(2 ** rng.integers(5, 12)),
        "gathers": bool(rng.integers(2)),
    }
    first, stop = sorted(rng.integers(forest.n_rounds + 1, size=2).tolist())
    margins = rng.standard_normal((len(X), forest.n_groups)).astype(forest.score_type)
    assert_same_bits(native_scores(forest, X, 2, **options), raw_scores(forest, X))
    expected = raw_scores(forest, X, range(first, stop), margins)
    assert_same_bits(native_scores(forest, X, 1, range(first, stop), margins, **options), expected)


@pytest.mark.parametrize("strategy", ["walk", "hybrid"])
def test_far_nodes_are_gathered_for_a_full_block_and_loaded_for_a_short_one(monkeypatch, strategy):
    monkeypatch.setattr("bitgrove.traversal.strategy._GATHERED_CACHES", 0)
    forest, X = case("deep and dense", 512 + 20)
    got = native_scores(forest, X, strategy=strategy, gathers=True, block_rows=512)
    assert_same_bits(got, raw_scores(forest, X))


@pytest.mark.parametrize("strategy", ["auto", *STRATEGIES])
def test_a_chain_of_3000_nodes(strategy):
    rng = np.random.default_rng(0)
    forest = random_forest(rng, shape="chain", leaves=3001, trees=2)
    X = edge_rows(forest, rng, 50, np.float32)
    assert_same_bits(native_scores(forest, X, strategy=strategy), raw_scores(forest, X))
