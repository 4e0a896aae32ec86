import numpy as np
import pytest

from bitgrove.loops.builder import Builder
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import C_MATHS, Op
from bitgrove.loops.types import F32, F64
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.cuda.codegen import MACHINE
from bitgrove.targets.cuda.maths import FUNCTIONS
from bitgrove.targets.cuda.passes import expand_maths

# The greatest distance from the C library's float64 result, in units of the last place.
# docs/cuda.md gives these.
ULPS = dict.fromkeys(C_MATHS, 4) | {Op.POW: 16, Op.ERF: 32, Op.FLOORDIV: 0, Op.MOD: 0}
SPECIAL = [0, 0.5, 1, 2, 3, 10, 1000, 709.7, 710.4, 745, np.pi, 1e-310, 1e308, np.inf, np.nan]


def arguments(type, count=20_000):
    rng, special = np.random.default_rng(0), np.array([*SPECIAL, *np.negative(SPECIAL)])
    any_bits = rng.integers(0, 256, (2, count * type.size), np.uint8).view(type.dtype)
    scaled = [rng.uniform(-scale, scale, (2, count)) for scale in (1e-4, 1, 7, 100, 800, 3e6)]
    whole = np.rint(scaled[2])
    near_one = np.array([1 + scaled[1][0] / 2, scaled[4][1]])
    pairs = np.reshape(np.meshgrid(special, special), (2, -1))
    with np.errstate(all="ignore"):
        return np.hstack([any_bits, *scaled, whole, near_one, pairs]).astype(type.dtype)


def ours_and_the_c_library(op, type):
    b = Builder("apply")
    x, y, out = b.array("x", type), b.array("y", type), b.array("out", type, writable=True)
    with b.loop(0, b.scalar("count")) as i:
        out[i] = b.apply(op, *(x[i], y[i])[: C_MATHS.get(op, 2)])
    function, (x, y) = b.finish(), arguments(type)
    for each in (expand_maths(function, Context(MACHINE)), function):
        out = np.empty_like(x)
        CpuTarget().load(each)({"x": x, "y": y, "out": out, "count": len(x)})
        yield out


def distance(op, type):
    got, expected = ours_and_the_c_library(op, type)
    is_number = ~np.isnan(expected)
    assert (np.isnan(got) == ~is_number).all()
    got, expected = (each[is_number].view(f"i{type.size}") for each in (got, expected))
    assert ((got < 0) == (expected < 0)).all()
    return int(np.abs(got - expected).max())


def test_every_function_of_the_c_library_has_a_formula():
    assert FUNCTIONS.keys() == C_MATHS.keys()


@pytest.mark.parametrize("op", ULPS)
def test_error(op):
    assert distance(op, F64) <= ULPS[op]
    assert distance(op, F32) <= min(ULPS[op], 2)
