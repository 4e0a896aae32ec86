"""Exponentials, logarithms, and what is made of them."""

import math
from fractions import Fraction

from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F64, I64
from bitgrove.targets.cuda.maths.floats import (
    Pair,
    choose,
    exact_product,
    exact_sum,
    inverse_series,
    is_negative,
    pieces,
    polynomial,
    scaled,
    split_exponent,
    times,
    with_sign,
)

_LN2 = 2 * inverse_series(3, 1, 160)
_LN10 = 3 * _LN2 + 2 * inverse_series(9, 1, 160)
_LN2_HIGH, _LN2_LOW = pieces(_LN2, 40, 2)  # any exponent times the first is exact
_SATURATED = 800.0  # beyond this, exp is 0 or infinite


def _reduced_exp(x: Expr, correction: Expr | float = 0.0) -> tuple[Expr, Expr, Expr]:
    """k, r and a small rest, such that exp(x + correction) is 2**k * (1 + r + rest)."""
    x = x.max(-_SATURATED).min(_SATURATED)
    k = (x * float(1 / _LN2)).apply(Op.RINT)
    r, error = exact_sum(x - k * _LN2_HIGH, correction - k * _LN2_LOW)
    series = r * r * polynomial(r, [1 / math.factorial(n) for n in range(2, 15)])
    return k.to(I64), r, series + error * (1.0 + r)


def _exp_of(x: Expr, correction: Expr | float = 0.0) -> Expr:
    if isinstance(correction, Expr):
        correction = choose(abs(x) < _SATURATED, correction, 0.0)
    k, r, rest = _reduced_exp(x, correction)
    head, error = exact_sum(r, 1.0)
    return scaled(head + (error + rest), k)


def exp(x: Expr) -> Expr:
    return _exp_of(x)


def exp2(x: Expr) -> Expr:
    return _exp_of(*times((x, x.builder.const(0, F64)), _LN2))


def expm1(x: Expr) -> Expr:
    k, r, rest = _reduced_exp(x.max(-40.0))
    head, error = exact_sum(r, 1.0 - scaled(x.builder.const(1, F64), -k))
    return with_sign(scaled(head + (error + rest), k), x)


def _log_pair(x: Expr) -> Pair:
    """For a positive finite x. With s = (m - 1) / (m + 1), log m is 2 atanh s."""
    m, exponent = split_exponent(x)
    above = m > math.sqrt(2)
    m, k = choose(above, m * 0.5, m), (exponent + above.to(I64)).to(F64)
    divisor, divisor_error = exact_sum(m, 1.0)
    s = (m - 1.0) / divisor
    product, product_error = exact_product(s, divisor)
    s_error = (m - 1.0 - product - product_error - s * divisor_error) / divisor
    series = s * s * s * polynomial(s * s, [2 / n for n in range(3, 27, 2)])
    head, error = exact_sum(k * _LN2_HIGH, 2.0 * s)
    return exact_sum(head, error + k * _LN2_LOW + 2.0 * s_error * (1.0 + s * s) + series)


def _at_edges(x: Expr, logarithm: Expr) -> Expr:
    edge = choose(x == 0.0, -math.inf, choose(x > 0.0, x, math.nan))
    return choose((x > 0.0) & (x < math.inf), logarithm, edge)


def log(x: Expr) -> Expr:
    return _at_edges(x, _log_pair(x)[0])


def log2(x: Expr) -> Expr:
    high, low = times(_log_pair(x), 1 / _LN2)
    return _at_edges(x, high + low)


def log10(x: Expr) -> Expr:
    high, low = times(_log_pair(x), 1 / _LN10)
    return _at_edges(x, high + low)


def log1p(x: Expr) -> Expr:
    whole, error = exact_sum(x, 1.0)
    high, low = _log_pair(whole)
    return _at_edges(whole, with_sign(high + (low + error / whole), x))


def cbrt(x: Expr) -> Expr:
    root = with_sign(_exp_of(*times(_log_pair(abs(x)), Fraction(1, 3))), x)
    return choose((x != 0.0) & (abs(x) < math.inf), root, x)


def power(x: Expr, y: Expr) -> Expr:
    high, low = _log_pair(abs(x))
    high = _at_edges(abs(x), high)
    product, error = exact_product(high, y)
    magnitude = choose(abs(x) == 1.0, 1.0, _exp_of(product, error + low * y))
    is_whole = y.apply(Op.FLOOR) == y
    is_odd = is_whole & ((y * 0.5).apply(Op.FLOOR) != y * 0.5)
    signed = choose(is_odd & is_negative(x), -magnitude, magnitude)
    is_complex = (x < 0.0) & (x > -math.inf) & ~is_whole
    return choose(y == 0.0, 1.0, choose(is_complex, math.nan, signed))


def hypot(x: Expr, y: Expr) -> Expr:
    larger = abs(x).max(abs(y))
    scale = choose(larger > 2.0**500, 2.0**-600, choose(larger < 2.0**-500, 2.0**600, 1.0))
    u, v = x * scale, y * scale
    length = (u * u + v * v).apply(Op.SQRT) / scale
    return choose((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, length)


def _half_exp(x: Expr) -> Expr:
    """Finite for a little longer than exp is."""
    head, error = exact_sum(x, -_LN2_HIGH)
    return _exp_of(head, error - _LN2_LOW)


def sinh(x: Expr) -> Expr:
    grown = expm1(abs(x))
    near = 0.5 * (grown + grown / (grown + 1.0))
    return with_sign(choose(abs(x) < 40.0, near, _half_exp(abs(x))), x)


def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Expr) -> Expr:
    grown = expm1(2.0 * abs(x).min(20.0))
    return with_sign(grown / (grown + 2.0), x)


def erf(x: Expr) -> Expr:
    """The series for erf(x) exp(x**2) has only positive terms, so nothing cancels."""
    b, near = x.builder, abs(x).min(6.0)
    square = near * near
    term, total, odd = b.variable(near), b.variable(near), b.variable(b.const(1, F64))
    matters = b.variable(near > 0.0)
    with b.repeat_while(matters):
        odd.value += 2.0
        term.value *= 2.0 * square / odd.value
        total.value += term.value
        matters.value = term.value > total.value * 2.0**-56
    value = (total.value * exp(-square) * (2 / math.sqrt(math.pi))).min(1.0)
    return with_sign(choose(near == 6.0, 1.0, value), x)
