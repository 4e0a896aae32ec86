"""The kernels of Shapley values, against the plain evaluator."""

from itertools import product

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.forest.edge_cases import edge_rows
from bitgrove.forest.forest import Split
from bitgrove.loops.types import F32
from bitgrove.targets.cpu import cpus
from bitgrove.traversal.shap.planner import ShapPlanner
from tests.forest.explanations import assert_close, covered_forest, explanation_of, plain_values
from tests.models import trained_model

SHAPES = {
    "ragged": {"depth": 6},
    "symmetric": {"shape": "symmetric", "depth": 5},
    "symmetric and deep": {"shape": "symmetric", "depth": 7, "trees": 2},
    "every split": {"splits": tuple(Split), "feature_type": np.float64, "groups": 3, "trees": 9},
    "vector leaves": {"groups": 2, "leaf_width": 2, "averaged": True},
    "short chains": {"shape": "chain", "leaves": 18, "trees": 1, "features": 60},
    "chains": {"shape": "chain", "leaves": 45, "trees": 4, "features": 30, "single_leaves": 0.3},
}


def case(shape, rows=70, **options):
    rng = np.random.default_rng(len(shape))
    forest = covered_forest(rng, **SHAPES[shape])
    model = bg.Model(trained_model(forest), 1, bg.Options(**options))
    return model, forest, edge_rows(forest, rng, rows, forest.feature_type)


@pytest.mark.parametrize(
    ("shape", "game"),
    [
        *product(SHAPES, ["covers", "background"]),
        ("ragged", "pairs"),
        ("every split", "pairs"),
        ("vector leaves", "pairs"),
        ("short chains", "pairs"),
    ],
)
def test_one_row_and_many(shape, game):
    model, forest, X = case(shape)
    background = X[-7:] if game == "background" else None
    expected = plain_values(forest, X, background, game == "pairs")
    for rows in (1, len(X)):
        ours = (
            model.interactions(X[:rows])
            if game == "pairs"
            else model.contributions(X[:rows], background)
        )
        assert_close(ours, expected[:rows], 1e-5 * abs(expected).max() / abs(expected[:rows]).max())


@pytest.mark.parametrize("cpu", [None, "x86-64-v2", "x86-64-v3"])
@pytest.mark.parametrize(("shape", "dtype"), [("ragged", "float64"), ("symmetric", "float32")])
def test_every_plan(monkeypatch, cpu, shape, dtype):
    if cpu and not cpus.LEVELS[cpu].features <= cpus.host_cpu().level.features:
        pytest.skip("this CPU cannot run that code")
    _, forest, X = case(shape, rows=600)
    expected, machine = plain_values(forest, X), cpus.find_cpu(cpu).machine
    for k in range(len(ShapPlanner(explanation_of(forest, dtype), F32, machine).plans)):
        monkeypatch.setattr(ShapPlanner, "plan", lambda self, rows, k=k: self.plans[k])
        assert_close(case(shape, cpu=cpu)[0].contributions(X, dtype=dtype), expected)


def test_threads_change_no_bit():
    _, forest, X = case("ragged", rows=20_001)
    one, three = (bg.Model(trained_model(forest), n).contributions(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_symmetric_trees_and_backgrounds_get_tiles():
    machine = cpus.find_cpu("haswell").machine
    for shape, rows, has_tiles in [("symmetric", 0, 1), ("ragged", 0, 0), ("ragged", 50, 1)]:
        _, forest, X = case(shape)
        planner = ShapPlanner(
            explanation_of(forest, "f4", X[:rows] if rows else None), F32, machine
        )
        assert ("tiles" in str(planner.plan(10_000))) == has_tiles


def test_scratch_stays_small_with_ten_thousand_features():
    rng = np.random.default_rng(0)
    forest = covered_forest(rng, features=10_000, trees=400, depth=6, shape="complete")
    planner = ShapPlanner(explanation_of(forest, "f8"), F32, cpus.host_cpu().machine)
    assert planner.plan(10**6).block_rows * planner.row_bytes < 32 << 20
    model, X = bg.Model(trained_model(forest)), rng.standard_normal((70, 10_000), np.float32)
    assert_close(model.contributions(X).sum(axis=1), model.predict_raw(X))
