import json
import os

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.forest import evaluate
from tests.forest.random_forests import any_forest, edge_rows, random_forest
from tests.readers.test_corpus import CORPUS, rows_of
from tests.targets.cuda.support import assert_close, both
from tests.traversal.support import KINDS, assert_same_bits, case


def assert_exact(forest, X, **options):
    got = both(forest, **options)[0].predict_raw(X)
    assert_same_bits(got, evaluate.raw_scores(forest, X).reshape(got.shape))


@pytest.mark.parametrize("strategy", ["walk", "sliced", "lanes"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_forest(gpu, kind, strategy):
    assert_exact(*case(kind, 300), strategy=strategy)


@pytest.mark.parametrize("strategy", ["walk", "sliced", "lanes"])
def test_sets_too_sparse_for_bitsets(gpu, monkeypatch, strategy):
    monkeypatch.setattr("bitgrove.traversal.sets.DENSE_BITS_PER_MEMBER", 0)
    monkeypatch.setattr("bitgrove.traversal.sets.SPARE_DENSE_BITS", 400)
    assert_exact(*case("ragged", 300), strategy=strategy)


@pytest.mark.parametrize("seed", range(int(os.environ.get("BITGROVE_SEEDS", 8))))
def test_random_forests_and_schedules(gpu, seed):
    rng = np.random.default_rng(seed)
    forest = any_forest(rng)
    X = edge_rows(forest, rng, int(rng.integers(1, 600)), [np.float32, np.float64][seed % 2])
    options = {
        "strategy": ["walk", "walk", "sliced"][seed % 3],
        "block_rows": [None, 32, 64, 4096][seed % 4],
        "passes": {"tree-level-cache.enabled": seed % 5 > 1},
    }
    assert_exact(forest, X, **options)


@pytest.mark.parametrize("strategy", ["walk", "sliced"])
def test_rows_too_wide_for_shared_memory(fake, strategy):
    fake.attributes["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] = 16 << 10
    forest, X = case("wide", 600)
    plan = both(forest, strategy=strategy)[0].explain()
    assert "keys" in plan.split("global memory")[1]
    assert_exact(forest, X, strategy=strategy)


def test_more_rows_than_the_grid_holds(fake):
    forest, X = case("complete", 32 * 32 * 2 + 5)
    assert_exact(forest, X, block_rows=32)
    assert fake.launches[0]["blocks"] == 32


def test_a_block_may_take_more_than_48_kilobytes(fake):
    assert_exact(*case("wide", 100))
    assert fake.launches[0]["shared"] > 48 << 10


def test_the_cache_pass_replaces_loads_of_the_top_levels():
    def shared_loads(**passes):
        model, _ = both(case("complete", 1)[0], block_rows=512, passes=passes)
        return model.explain("ptx").count("ld.shared")

    without_pass = shared_loads(**{"tree-level-cache.levels": 0})
    assert shared_loads(**{"tree-level-cache.enabled": False}) < shared_loads() < without_pass


def test_rounds_margins_and_leaves(gpu):
    rng = np.random.default_rng(0)
    forest = random_forest(rng, trees=60, groups=3)
    X, margins = edge_rows(forest, rng, 301, np.float32), rng.standard_normal((301, 3))
    on_gpu, on_cpu = both(forest)
    for given in ({"rounds": range(3, 17)}, {"rounds": range(2, 2)}, {"base_margin": margins}):
        assert_same_bits(on_gpu.predict_raw(X, **given), on_cpu.predict_raw(X, **given))
    assert_same_bits(on_gpu.apply(X), on_cpu.apply(X))
    assert_close(on_gpu.predict(X), on_cpu.predict(X))
    assert on_gpu.predict(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/source.json")), ids=lambda p: p.parent.name)
def test_corpus(gpu, path):
    source = json.loads(path.read_text())
    on_cpu = bg.compile(path.with_name(source["file"]))
    on_gpu = bg.compile(on_cpu, target="cuda")
    X = rows_of(source, np.load(path.with_name("case.npz")))[:100]
    assert_same_bits(on_gpu.predict_raw(X), on_cpu.predict_raw(X))
