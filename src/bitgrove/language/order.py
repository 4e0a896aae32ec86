"""Sorting and ranking. Every type is first turned into int64 keys that have the wanted order."""

from collections.abc import Sequence

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.dataflow.schema import LABEL
from bitgrove.language import movement
from bitgrove.language.alignment import require_flat_items
from bitgrove.language.refusals import here
from bitgrove.language.selection import Selection
from bitgrove.language.terms import FLOAT, Term, apply, cast, constant, ranked, select

_LAST = np.iinfo(np.int64).max


def argsort(x: Term, axis: Axis, descending: bool, onto: Axes | None = None) -> Term:
    """With `onto`, only as many positions as those axes have."""
    require_flat_items("sorting", x.axes, axis)
    keys = _keys(x, axis, descending).node
    return Term(lists.Argsort(g.INDEX, onto or x.axes, (keys,), axis=axis, line=here()))


def rank(x: Term, axis: Axis, descending: bool) -> Term:
    """A null has no rank."""
    require_flat_items("rank", x.axes, axis)
    return Term(_ranks(_keys(x, axis, descending), axis).node, x.valid)


def sort(x: Term, axis: Axis) -> Term:
    return movement.moved(x, axis, argsort(x, axis, descending=False))


def ordered(keys: Sequence[tuple[Term, bool]], source: Axes, onto: Axes) -> Selection:
    """By the first key, and then the next. As each sort is stable, the last key goes first.

    `onto` is `source`, or has a shorter last axis. A key that has axes inside those orders each of
    their positions separately.
    """
    inner, order = without(keys[0][0].axes, source), None
    for k, (key, descending) in reversed(list(enumerate(keys))):
        key = key.over((*source, *inner))
        key = movement.moved(key, source[-1], order) if order else key
        positions = argsort(key, source[-1], descending, (*(source if k else onto), *inner))
        order = movement.moved(order, source[-1], positions) if order else positions
    assert order is not None
    return Selection(source, order.node)


def _keys(x: Term, axis: Axis, descending: bool) -> Term:
    """In either direction NaN follows the numbers, and nulls come last."""
    keys = _as_integers(x.bare)
    keys = apply("invert", keys) if descending else keys
    if x.dtype.kind == "f":
        keys = select(apply("equal", x.bare, x.bare), keys, constant(_LAST - 1))
    elif x.valid and x.dtype != LABEL and x.dtype.itemsize == 8:
        keys = _ranks(keys.over(x.axes), axis)  # so that a number is left over for the nulls
    return (select(x.is_valid, keys, constant(_LAST)) if x.valid else keys).over(x.axes)


def _as_integers(x: Term) -> Term:
    if x.dtype == LABEL:
        return cast(ranked(x), g.INDEX)
    if x.dtype == np.uint64:
        return apply("bitwise_xor", cast(x, g.INDEX), constant(-_LAST - 1))
    if x.dtype.kind != "f":
        return cast(x, g.INDEX)
    # Adding zero leaves no negative zero. The bits of negative floats run backwards.
    plain = apply("add", cast(x, FLOAT), constant(0.0))
    bits = Term(g.mapped(FUNCTIONS["bits"], g.INDEX, x.axes, [plain.node]))
    flips = apply("bitwise_and", apply("right_shift", bits, constant(63)), constant(_LAST))
    return apply("bitwise_xor", bits, flips)


def _ranks(keys: Term, axis: Axis) -> Term:
    return Term(lists.Rank(g.INDEX, keys.axes, (keys.node,), axis=axis, line=here()))
