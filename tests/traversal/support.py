"""Runs a bare forest through a strategy, natively or in the interpreter."""

import numpy as np

from bitgrove.compiler import Compiler
from bitgrove.forest.link import Link
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.types import Type
from bitgrove.options import Options
from bitgrove.scorer import Scorer
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.sources.matrix import MatrixSource

STRATEGIES = ["sliced", "hybrid", "walk", "lanes"]


def scorer_for(forest, dtype, **options):
    compiler, type = Compiler(Options(**options)), Type.of(dtype)
    planner = Planner(forest, type, compiler.machine, compiler.options)
    source = MatrixSource(type, compiler.machine.vector_bytes)
    return Scorer(compiler, planner, source, Link(forest.n_groups, forest.score_type, ()))


def native_scores(forest, X, threads=1, extra=None, **options):
    arguments = {**MatrixSource.arguments(X), **(extra or {})}
    return scorer_for(forest, X.dtype, **options).run(arguments, len(X), threads)


def whole_call(forest, X, **options):
    """A compiler, a function, and every argument that it needs to score X into `out`."""
    scorer = scorer_for(forest, X.dtype, **options)
    plan = scorer.planner.plan(len(X))
    out = np.zeros((len(X), forest.n_groups), forest.score_type)
    arguments = {**scorer.model_arguments(plan), **MatrixSource.arguments(X)}
    return (
        scorer.compiler,
        scorer.function(plan),
        arguments | {"start": 0, "stop": len(X), "out": out},
    )


def interpreted_scores(forest, X, **options):
    _, function, arguments = whole_call(forest, X, **options)
    interpret(function, arguments)
    return arguments["out"]


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()
