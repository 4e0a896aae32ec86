import numpy as np
import pytest

from bitgrove.forest import link as s
from bitgrove.loops.builder import Builder
from bitgrove.loops.interpreter import interpret
from bitgrove.loops.printer import print_function
from bitgrove.loops.types import Type
from bitgrove.loops.verifier import verify
from bitgrove.traversal.links import emit_link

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
]
ONE_COLUMN = [(s.Sigmoid(), s.Complement()), (s.Sigmoid(), s.Complement(), s.ArgMax())]
CASES = [(steps, n) for steps in ANY_WIDTH for n in (1, 2, 5)] + [(c, 1) for c in ONE_COLUMN]
CASES += [((s.Mirror(), s.Sigmoid()), 1), ((s.Variance(),), 2)]
CASES += [((s.SectionArgMax(sizes),), sum(sizes)) for sizes in [(2, 2), (1, 4, 4, 3, 2)]]
ROWS, STRIDE, FIRST = 24, 32, 3


def build(link):
    b = Builder("link")
    scores = b.array("scores", Type.of(link.score_type), writable=True)
    out = b.array("out", Type.of(link.dtype), writable=True)
    emit_link(b, link, link.n_groups, scores, STRIDE, b.scalar("rows"), out, b.scalar("first"))
    function = b.finish()
    verify(function)
    return function


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("steps", "n_groups"), CASES, ids=str)
def test_code_matches_the_plain_meaning(steps, n_groups, dtype):
    rng = np.random.default_rng(n_groups)
    link = s.Link(n_groups, np.dtype(dtype), steps)
    scores = (rng.standard_normal((n_groups, STRIDE)) * 8).astype(dtype)
    scores[:, :12] = rng.choice([0, 1, np.nan, np.inf, -np.inf, -90, -700, 1e-9], (n_groups, 12))
    expected = np.full((FIRST + STRIDE, link.width), 77, link.dtype)
    out = expected.copy()
    expected[FIRST : FIRST + ROWS] = link.apply(scores.T[:ROWS])
    arguments = {"scores": scores.ravel(), "out": out.ravel(), "rows": ROWS, "first": FIRST}
    interpret(build(link), arguments)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("steps", ANY_WIDTH, ids=str)
def test_code_does_not_grow_with_the_groups(steps):
    few, many = (print_function(build(s.Link(n, np.dtype("f4"), steps))) for n in (3, 1000))
    assert few.count("\n") == many.count("\n")


def test_every_step_is_covered():
    assert {type(step) for steps, _ in CASES for step in steps} == set(s.Step.__subclasses__())
