"""Trigonometric functions and their inverses."""

import math

from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F64, I64, U64
from bitgrove.targets.cuda.maths.floats import (
    MANTISSA_BITS,
    choose,
    inverse_series,
    is_negative,
    pieces,
    polynomial,
    split_exponent,
    with_sign,
)

_PI = 16 * inverse_series(5, -1, 1300) - 4 * inverse_series(239, -1, 1300)
_NEAR = 2.0**20  # below this, the number of quarter turns times each piece is exact
_QUARTER_TURN = pieces(_PI / 2, 33, 4)
# The turns in one radian, in words of 64 bits. The first is the whole part, which is 0.
_TURNS = [int(2 ** (64 * word) / (2 * _PI)) % 2**64 for word in range(19)]


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """The nearest number of quarter turns to x, which is not negative, and the angle left over."""
    b, k = x.builder, (x * (2 / math.pi)).apply(Op.RINT)
    quarters, rest = b.variable(k.to(I64), "quarters"), b.variable(x, "rest")
    for piece in _QUARTER_TURN:
        rest.value -= k * piece
    with b.when((x >= _NEAR) & (x < math.inf)):
        quarters.value, rest.value = _reduce_far(x)
    return quarters.value, rest.value


def _reduce_far(x: Expr) -> tuple[Expr, Expr]:
    """Multiplies by the 128 bits of 1 / 2pi that matter: those above give only whole turns."""
    mantissa, exponent = split_exponent(x)
    whole = (mantissa * 2.0**MANTISSA_BITS).to(U64)
    first_bit = (exponent - MANTISSA_BITS + 64).to(U64)
    words, shift = [_turns_word((first_bit >> 6) + k) for k in range(3)], first_bit & 63
    high, low = (words[k] << shift | words[k + 1] >> 64 - shift for k in range(2))
    turn = whole * high + _upper_product(whole, low)
    quarters = turn + (1 << 61) >> 62
    rest = (turn - (quarters << 62)).to(I64).to(F64) + (whole * low).to(F64) * 2.0**-64
    return quarters.to(I64), rest * (2 * math.pi / 2.0**64)


def _turns_word(index: Expr) -> Expr:
    word = index.builder.const(0, U64)
    for position, bits in enumerate(_TURNS):
        word = index.builder.select(index == position, bits, word)
    return word


def _upper_product(a: Expr, b: Expr) -> Expr:
    """The upper 64 bits of 128."""
    a_high, a_low, b_high, b_low = a >> 32, a & 0xFFFFFFFF, b >> 32, b & 0xFFFFFFFF
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def _sine(quarters: Expr, rest: Expr) -> Expr:
    square = rest * rest
    odd, even = (
        polynomial(square, [(-1) ** (n // 2) / math.factorial(n) for n in range(first, 19, 2)])
        for first in (3, 2)
    )
    value = choose((quarters & 1) == 0, rest + rest * square * odd, 1.0 + square * even)
    return choose((quarters & 2) == 0, value, -value)


def sin(x: Expr) -> Expr:
    value = _sine(*_reduce(abs(x)))
    return choose(is_negative(x), -value, value)


def cos(x: Expr) -> Expr:
    quarters, rest = _reduce(abs(x))
    return _sine(quarters + 1, rest)


def tan(x: Expr) -> Expr:
    quarters, rest = _reduce(abs(x))
    value = _sine(quarters, rest) / _sine(quarters + 1, rest)
    return choose(is_negative(x), -value, value)


def _gentle_atan(slope: Expr) -> Expr:
    """For a slope from 0 to 1: the angle from the quarter below it, plus that quarter's own."""
    below = (slope * 4.0).apply(Op.FLOOR) * 0.25
    known = slope.builder.const(0, F64)
    for quarter in (0.25, 0.5, 0.75, 1.0):
        known = choose(below == quarter, math.atan(quarter), known)
    u = (slope - below) / (1.0 + slope * below)
    series = polynomial(u * u, [(-1) ** (n // 2) / n for n in range(3, 29, 2)])
    return known + (u + u * u * u * series)


def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    slope = choose(rise == run, (rise > 0.0).to(F64), rise.min(run) / rise.max(run))
    angle = _gentle_atan(slope)
    angle = choose(rise > run, math.pi / 2 - angle, angle)
    return with_sign(choose(is_negative(x), math.pi - angle, angle), y)


def atan(x: Expr) -> Expr:
    return atan2(x, x.builder.const(1, F64))


def _other_side(x: Expr) -> Expr:
    return ((1.0 - x) * (1.0 + x)).apply(Op.SQRT)


def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x)
