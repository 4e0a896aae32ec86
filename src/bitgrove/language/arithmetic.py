"""Elementwise functions that are written in terms of the registry's, by their NumPy names."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.registry import FUNCTIONS, Kind
from bitgrove.dataflow.schema import LABEL
from bitgrove.forest.preprocessing.coders import UNKNOWN, Vocabulary
from bitgrove.inputs.coders import Preprocessed
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import (
    FLOAT,
    Term,
    cast,
    constant,
    convert,
    recode,
    types_for,
)
from bitgrove.language.times import apply, fill_null, in_unit_of, select

_MULTIPLIED_OUT = 8  # the largest literal power of an integer that becomes multiplications
_COMPARED_IN_TURN = 8  # the most members that `is_in` has no table for


def power(base: Term, exponent: Term) -> Term:
    """With NumPy's own short cuts, which also round as it does."""
    dtype, literal = types_for("power", [base, exponent])[-1], exponent.literal
    x = base if base.weak and exponent.weak and base.dtype == dtype else convert(base, dtype)
    if literal == 2 or (dtype.kind != "f" and literal in range(1, _MULTIPLIED_OUT + 1)):
        return reduce(partial(apply, "multiply"), [x] * int(literal))
    if dtype.kind == "f" and literal in (0.5, -1):
        return apply("sqrt", x) if literal == 0.5 else apply("divide", constant(1), x)
    if exponent.valid:  # what a null holds must not raise
        exponent = replace(fill_null(exponent, constant(0)), valid=exponent.valid)
    return apply("power", base, exponent)


def clip(x: Term, low: Term | None, high: Term | None) -> Term:
    if x.dtype.kind in "iu":  # a Python integer beyond the type's range clips nothing
        limits = np.iinfo(x.dtype)
        low = None if low and _whole_literal(low, math.inf) < limits.min else low
        high = None if high and _whole_literal(high, -math.inf) > limits.max else high
    x = x if low is None else apply("maximum", x, low)
    return x if high is None else apply("minimum", x, high)


def _whole_literal(term: Term, otherwise: float) -> float:
    return term.literal if term.weak and isinstance(term.literal, int) else otherwise


def round_to(x: Term, decimals: int) -> Term:
    if x.dtype.kind != "f":
        if decimals >= 0:
            return x
        return in_unit_of(x, cast(round_to(cast(x, FLOAT), decimals), x.dtype))
    scale = constant(10.0 ** abs(decimals))
    there, back = ("multiply", "divide") if decimals >= 0 else ("divide", "multiply")
    return apply(back, apply("rint", apply(there, x, scale)), scale)


def is_in(x: Term, members: Iterable[Any]) -> Term:
    is_plain = isinstance(members, np.ndarray) and members.dtype.kind not in "mM"
    items = np.asanyarray(members).tolist() if is_plain else list(members)
    if x.dtype == LABEL and all(isinstance(item, str) for item in items):
        position = recode(x, Preprocessed(Vocabulary(tuple(items))))
        return apply("not_equal", position, constant(int(UNKNOWN)))
    # Times of different units may not be comparable in Python, so each type is kept apart.
    distinct = dict.fromkeys((getattr(item, "dtype", None), item) for item in items)
    constants = [constant(item) for _, item in distinct]
    kinds: dict[tuple[Any, ...], list[Term]] = {}  # each compares with `x` in a type of its own
    for each in constants:
        if not each.valid:
            kinds.setdefault((each.dtype, each.weak, each.unit), []).append(each)
    tests = [test for members in kinds.values() for test in _tests(x, members)]
    nothing = replace(constant(False).over(x.axes), valid=x.valid)
    return reduce(partial(apply, "bitwise_or"), tests, nothing)


def _tests(x: Term, members: list[Term]) -> list[Term]:
    """A comparison with each of a few members, or one search of a table of many."""
    first = members[0]
    units = (x.unit, first.unit) if x.unit and first.unit else ()
    is_exact = x.dtype.kind in "iu" and first.dtype.kind in "iu"
    converts = not units or (is_exact and units[0].in_months == units[1].in_months and x.scale == 1)
    if len(members) <= _COMPARED_IN_TURN or LABEL in (x.dtype, first.dtype) or not converts:
        return [apply("equal", x, each) for each in members]
    values = [each.literal for each in members]
    if units:
        counts = (divmod(value * units[1].length, units[0].length) for value in values)
        values = [count for count, rest in counts if not rest]
    if is_exact:
        limits = np.iinfo(x.dtype)
        keys = np.array([k for k in values if limits.min <= k <= limits.max], x.dtype).astype(
            g.INDEX
        )
        key = cast(x, g.INDEX)
    else:
        common = types_for("equal", [x, first])[0]
        with np.errstate(over="ignore"):
            keys = np.array([k for k in values if k == k]).astype(common).astype(FLOAT)
        key = cast(convert(x, common), FLOAT)
    keys = np.unique(keys)
    found = GraphOperations(x.axes).look_up(keys, np.ones(len(keys)), 0.0, key.node)
    return [apply("not_equal", Term(found), constant(0))]


def is_null(x: Term) -> Term:
    return apply("invert", x.is_valid).over(x.axes)


def _is_nan(x: Term) -> Term:
    return apply("not_equal", x, x)


def _logical(name: str) -> Callable[..., Term]:
    return lambda *terms: apply(name, *(cast(term, g.BOOL) for term in terms))


def _ignoring_nan(name: str) -> Callable[[Term, Term], Term]:
    def function(x: Term, y: Term) -> Term:
        both = apply(name, x, y)
        chosen = select(_is_nan(x.bare), y.bare, select(_is_nan(y.bare), x.bare, both.bare))
        return replace(chosen, valid=both.valid)

    return function


def _as_float(x: Term) -> Term:
    return convert(x, types_for("sqrt", [x])[0])


def _sigmoid(x: Term) -> Term:
    one = constant(1)
    return apply("divide", one, apply("add", one, apply("exp", apply("negative", _as_float(x)))))


ELEMENTWISE: dict[str, Callable[..., Term]] = {
    **{
        name: partial(apply, name)
        for name, function in FUNCTIONS.items()
        if function.kind is Kind.ELEMENTWISE
    },
    "power": power,
    "positive": lambda x: x,
    "square": lambda x: power(x, constant(2)) if x.dtype != g.BOOL else cast(x, np.dtype(np.int8)),
    "fabs": lambda x: apply("absolute", in_unit_of(x, _as_float(x))),
    "isnan": _is_nan,
    "isinf": lambda x: apply("equal", apply("absolute", _as_float(x)), constant(math.inf)),
    "isfinite": lambda x: apply("less", apply("absolute", _as_float(x)), constant(math.inf)),
    "logical_and": _logical("bitwise_and"),
    "logical_or": _logical("bitwise_or"),
    "logical_xor": _logical("bitwise_xor"),
    "logical_not": _logical("invert"),
    "fmin": _ignoring_nan("minimum"),
    "fmax": _ignoring_nan("maximum"),
    "radians": lambda x: apply("multiply", _as_float(x), constant(math.pi / 180)),
    "degrees": lambda x: apply("multiply", _as_float(x), constant(180 / math.pi)),
    "sigmoid": _sigmoid,
}
ELEMENTWISE |= {"deg2rad": ELEMENTWISE["radians"], "rad2deg": ELEMENTWISE["degrees"]}
