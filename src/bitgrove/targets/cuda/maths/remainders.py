"""Floored division of floats, with the same bits as on the CPU."""

import math

from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F64
from bitgrove.targets.cuda.maths.floats import choose, scaled, split_exponent, with_sign


def divide_floored(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The quotient and the remainder, by NumPy's rule."""
    b, zero = x.builder, x.builder.const(0, x.type)
    rest = _truncated_remainder(x.to(F64), y.to(F64)).to(x.type)
    overshot = (rest != 0.0) & ((y < 0.0) ^ (rest < 0.0))
    remainder = b.select(rest == 0.0, with_sign(zero, y), b.select(overshot, rest + y, rest))
    near = (x - rest) / y - overshot.to(x.type)
    whole = near.apply(Op.FLOOR)
    whole = b.select(near == 0.0, with_sign(zero, x / y), whole + (near - whole > 0.5).to(x.type))
    return b.select(y == 0.0, x / y, whole), remainder


def _truncated_remainder(x: Expr, y: Expr) -> Expr:
    """Long division in binary, in which every subtraction is exact."""
    b, is_defined = x.builder, (abs(x) < math.inf) & (abs(y) > 0.0)
    unit = split_exponent(abs(y))[0]
    rest = b.variable(abs(x), "rest")
    goes_in = b.variable(is_defined & (rest.value >= abs(y)))
    with b.repeat_while(goes_in):
        mantissa, exponent = split_exponent(rest.value)
        rest.value -= scaled(choose(unit > mantissa, unit * 0.5, unit), exponent)
        goes_in.value = rest.value >= abs(y)
    return choose(is_defined, with_sign(rest.value, x), math.nan)
