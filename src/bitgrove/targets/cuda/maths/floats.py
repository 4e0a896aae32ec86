"""Parts of a float64, and pairs of them whose sum has twice the precision."""

import math
from collections.abc import Sequence
from fractions import Fraction

from bitgrove.loops.handles import Expr, Operand
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F64, I64

Pair = tuple[Expr, Expr]  # a number, and what rounding took from it

MANTISSA_BITS, BIAS = 52, 1023
_SMALLEST_NORMAL = 2.0**-1022


def choose(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    b = condition.builder
    return b.select(condition, Expr(b, b.operand(if_true, F64)), if_false)


def with_sign(magnitude: Expr, sign: Expr) -> Expr:
    return magnitude.apply(Op.COPYSIGN, sign)


def is_negative(x: Expr) -> Expr:
    """True for -0.0 too."""
    return x.reinterpret(I64) < 0


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant term comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def scaled(x: Expr, exponent: Expr) -> Expr:
    """x * 2**exponent, in two steps, so that the power itself need not be a float."""
    for part in (half := exponent >> 1, exponent - half):
        x = x * (part + BIAS << MANTISSA_BITS).reinterpret(F64)
    return x


def split_exponent(x: Expr) -> tuple[Expr, Expr]:
    """A positive finite number's mantissa, from 1 up to 2, and its exponent."""
    tiny = x < _SMALLEST_NORMAL
    bits = choose(tiny, x * 2.0**64, x).reinterpret(I64)
    exponent = (bits >> MANTISSA_BITS) - BIAS
    return (bits - (exponent << MANTISSA_BITS)).reinterpret(F64), exponent - 64 * tiny.to(I64)


def exact_sum(a: Expr, b: Operand) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def exact_product(a: Expr, b: Expr) -> Pair:
    """Products of 26-bit halves are exact, so this needs no fused multiply-add."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Expr) -> Pair:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def times(pair: Pair, factor: Fraction) -> Pair:
    high, low = pieces(factor, 53, 2)
    product, error = exact_product(pair[0], pair[0].builder.const(high, F64))
    return product, error + (pair[0] * low + pair[1] * high)


def pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to a number. All but the last have only so many significant bits."""
    if count == 1:
        return [float(number)]
    unit = Fraction(2) ** (math.frexp(number)[1] - bits)
    head = round(number / unit) * unit
    return [float(head), *pieces(number - head, bits, count - 1)]


def inverse_series(n: int, sign: int, bits: int) -> Fraction:
    """atanh(1 / n), or atan(1 / n) if `sign` is -1, to about so many bits."""
    terms = range(bits // (2 * n.bit_length() - 2) + 1)
    total = sum(sign**k * ((1 << bits) // (n ** (2 * k + 1) * (2 * k + 1))) for k in terms)
    return Fraction(total, 1 << bits)
