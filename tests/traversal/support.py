"""Runs a bare forest through a strategy, natively or in the interpreter."""

from unittest.mock import patch

import numpy as np

import bitgrove as bg
from bitgrove.forest.assemble import Nodes, Sets, assemble
from bitgrove.forest.forest import Split
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.types import F32
from bitgrove.options import Options
from bitgrove.program.compiled import counts_of
from bitgrove.targets.cpu.target import CpuTarget
from tests.forest.random_forests import edge_rows, random_forest
from tests.models import trained_model

STRATEGIES = ["sliced", "hybrid", "walk", "lanes"]
WIDE = {"feature_type": np.float64, "score_type": np.float64}

KINDS = {
    "complete": {"shape": "complete", "depth": 6, "trees": 40, "thresholds": 200},
    "symmetric": {"shape": "symmetric", "depth": 9, "score_type": np.float64},
    "ragged": {"leaves": 31, "splits": tuple(Split), "mixed_splits": True, **WIDE},
    "many thresholds": {"leaves": 700, "features": 2, "thresholds": 900, "odd_thresholds": True},
    "many categories": {"leaves": 60, "splits": (Split.FLOORED_MEMBER,), "members": "large"},
    "wide": {"features": 300, "trees": 70, "depth": 5, "groups": 3},
    "vector leaves": {"groups": 6, "leaf_width": 3, "single_leaves": 0.3, "averaged": True},
    "deep and dense": {"depth": 11, "trees": 5, "features": 9, "thresholds": 300, "groups": 2},
    "symmetric sets": {"shape": "symmetric", "depth": 5, "trees": 40, "splits": tuple(Split)},
    "linear": {"linear": True, **WIDE},
    "no tests": {"single_leaves": 1.0},
}


def case(kind, rows):
    rng = np.random.default_rng(list(KINDS).index(kind))
    forest = random_forest(rng, **KINDS[kind])
    return forest, edge_rows(forest, rng, rows, forest.feature_type)


def pairs_forest(trees):
    """Trees of depth 5 on one feature, in which each split has two categories of its own."""
    rng, place = np.random.default_rng(0), np.tile(np.arange(63), trees)
    left = np.where(place < 31, 2 * place + 1, -1)
    number = np.repeat(np.arange(trees), 63) * 31 + place
    split = np.full(len(place), Split.FLOORED_MEMBER)
    tests = np.zeros(len(place)), number, rng.random(len(place)) < 0.5, split
    return assemble(
        Nodes(np.arange(trees + 1) * 63, left, left + 1, *tests),
        rng.random(len(place), np.float32),
        n_features=1,
        feature_type=np.float32,
        base=0,
        sets=Sets(np.arange(31 * trees + 1) * 2, np.arange(62 * trees)),
    )


def planner_of(forest, **options):
    return CpuTarget(Options(**options)).planner(forest, F32)


def whole_call(forest, X, **options):
    """A target, a function, and every argument that it needs to score X into `out`."""
    model = bg.Model(trained_model(forest), 1, Options(**options))
    compiled, call = model._engine.methods["predict_raw"].open(model._engine.context.bind(X), {})
    (phase,) = compiled.lower(compiled.plans(counts_of(call))).phases
    (routine,), (piece,) = phase.routines, call.pieces(phase.root)
    out = np.zeros((len(X), forest.n_groups), forest.score_type)
    arguments = {**routine.tables, **routine.arguments(piece), "start": 0, "stop": len(X)}
    return compiled.target, routine.function, arguments | {"out": out}


def native_scores(forest, X, threads=1, rounds=None, margins=None, **options):
    """Margins start the sums, even of a forest to which a model would add them last."""
    model = bg.Model(trained_model(forest), threads, Options(**options))
    with patch("bitgrove.language.models.margins_come_last", return_value=False):
        return model.predict_raw(X, rounds, margins).reshape(len(X), forest.n_groups)


def interpreted_scores(forest, X, **options):
    _, function, arguments = whole_call(forest, X, **options)
    interpret(function, arguments)
    return arguments["out"]


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()
