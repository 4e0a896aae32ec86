import numpy as np
import pytest

import bitgrove as bg
from bitgrove.dataflow import graph as g
from bitgrove.forest import link as s
from bitgrove.forest.trained import Method
from bitgrove.language import movement
from bitgrove.language.links import apply_link, outputs_axis
from bitgrove.language.terms import Term
from bitgrove.language.values import Value
from tests.forest.random_forests import random_forest
from tests.language.engines import assert_same, native_unsaved
from tests.models import trained_model

WALK = bg.Options(strategy="walk", block_rows=32)

ANY_WIDTH = [
    (),
    (s.Divide(7), s.Multiply(0.3), s.Add(-1.1), s.Exp()),
    (s.Sigmoid(),),
    (s.Sigmoid(88.7), s.Above(0.5), s.Cast("float64")),
    (s.Above(0.0, inclusive=True),),
    (s.Softplus(), s.Cast("float32")),
    (s.SignedSquare(),),
    (s.Softmax(),),
    (s.Divide(3), s.Softmax(), s.ArgMax()),
    (s.ArgMax(), s.Cast("int32")),
    (s.Multiply(-1), s.Sort()),
    (s.Expectiles(1e-6),),
    (s.Power(2.0),),
    (s.Sigmoid(), s.Log()),
]
ONE_COLUMN = [(s.Sigmoid(), s.Complement()), (s.Sigmoid(), s.Complement(), s.ArgMax())]
CASES = [(steps, n) for steps in ANY_WIDTH for n in (1, 2, 5)] + [(c, 1) for c in ONE_COLUMN]
CASES += [((s.Mirror(), s.Sigmoid()), 1), ((s.Variance(),), 2)]
CASES += [
    ((s.SectionArgMax(sizes),), sum(sizes)) for sizes in [(2, 2), (1, 1), (3,), (1, 4, 4, 3, 2)]
]


def linking(link):
    """A kernel from a matrix of scores to the link's answer."""

    def function(x):
        rows, columns = x.term.axes
        scores = x.take(0)
        if link.n_groups > 1:
            axes = rows, outputs_axis((rows,), link.n_groups)
            operands = x.term.node, movement.index(axes, axes[1]).node
            scores = Value(
                Term(g.Gather(x.dtype, axes, operands, along=(columns,), bounds="trust"))
            )
        return Value(apply_link(link, scores.term, (rows,)))

    return function


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("steps", "n_groups"), CASES, ids=str)
def test_code_matches_the_plain_meaning(steps, n_groups, dtype):
    rng = np.random.default_rng(n_groups)
    link = s.Link(n_groups, np.dtype(dtype), steps)
    scores = (rng.standard_normal((24, n_groups)) * 8).astype(dtype)
    scores[:12] = rng.choice([0, 1, np.nan, np.inf, -np.inf, -90, -700, 1e-9], (12, n_groups))
    assert_same(native_unsaved(linking(link), scores).reshape(24, -1), link.apply(scores))


@pytest.mark.parametrize("steps", ANY_WIDTH, ids=str)
def test_code_does_not_grow_with_the_groups(steps):
    def lines(groups):
        forest = random_forest(np.random.default_rng(0), trees=groups, groups=groups, depth=1)
        link = s.Link(groups, forest.score_type, steps)
        model = bg.Model(trained_model(forest, methods={"predict": Method.of(link)}), options=WALK)
        return model.explain("loops").count("\n")

    assert lines(3) == lines(1000)


def test_every_step_is_covered():
    assert {type(step) for steps, _ in CASES for step in steps} == set(s.LinkStep.__subclasses__())
