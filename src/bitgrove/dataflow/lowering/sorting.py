"""Stable sorting of int64 keys, as LoopIR functions that every kernel shares.

A comparison sort of a short list spends its time on branches that the CPU guesses wrong. Here a
short list is ranked by counting, for each key, those that precede it, which vectorises and has no
such branch. Longer lists are cut into short runs, which are then merged.
"""

from functools import cache
from typing import NamedTuple

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I64

SHORT = 64  # the longest list for which comparing all pairs is worthwhile
_COLUMNS = 16  # a multiple of every machine's lanes


class _Pairs(NamedTuple):
    keys: Array
    items: Array


@cache
def rank() -> ir.Function:
    """Writes each key's place to `out`, and leaves `keys` undefined."""
    b = Builder("rank")
    keys, out = (b.array(name, I64, writable=True) for name in ("keys", "out"))
    count = b.scalar("count")
    with b.when(count <= SHORT):
        _count_predecessors(b, keys, count, out)
    with b.otherwise():
        order = b.scratch("order", I64, count)
        _enumerate(b, order, count)
        b.call(_sort(), keys=keys, items=order, count=count)
        with b.loop(0, count) as place:
            out[order[place]] = place
    return b.finish()


@cache
def argsort() -> ir.Function:
    """Writes the positions of the `wanted` least keys to `out`, which has room for all."""
    b = Builder("argsort")
    keys, out = (b.array(name, I64, writable=True) for name in ("keys", "out"))
    count, wanted = b.scalar("count"), b.scalar("wanted")
    columns = (wanted + (wanted >> 1) + _COLUMNS) & -_COLUMNS
    kept = b.variable(b.const(0), "kept")
    with b.when((columns * 2 <= count) & (wanted > 0)):
        limit = _enough(b, keys, count, columns, wanted)
        with b.loop(0, count) as at:
            key = keys[at]
            keys[kept.value], out[kept.value] = key, at
            kept.value += (key <= limit).to(I64)
    with b.otherwise():
        _enumerate(b, out, count)
        kept.value = count
    b.call(_sort(), keys=keys, items=out, count=kept.value)
    return b.finish()


def _enough(b: Builder, keys: Array, count: Expr, columns: Expr, wanted: Expr) -> Expr:
    """A key that at least `wanted` keys do not exceed, and seldom many more.

    With the keys written in rows, each column's least is a different item. So the `wanted`-th least
    of those will do.
    """
    least, unused = b.scratch("least", I64, columns), b.scratch("unused", I64, columns)
    with b.loop(0, columns, parallel=True) as column:
        least[column], unused[column] = keys[column], 0
    with (
        b.loop(columns, count - columns + 1, columns, name="row") as row,
        b.loop(0, columns, parallel=True) as column,
    ):
        least[column] = least[column].min(keys[row + column])
    b.call(_sort(), keys=least, items=unused, count=columns)
    return least[wanted - 1]


@cache
def _sort() -> ir.Function:
    """Sorts `keys` in place, and `items` with them."""
    b = Builder("sort")
    given = _Pairs(*(b.array(name, I64, writable=True) for name in _Pairs._fields))
    count = b.scalar("count")
    spare = _Pairs(*(b.scratch(name, I64, count) for name in _Pairs._fields))
    places = b.scratch("places", I64, SHORT)
    with b.loop(0, count, SHORT, name="run") as start:
        length = (count - start).min(SHORT)
        _count_predecessors(b, given.keys.view(start), length, places)
        with b.loop(0, length) as k:
            for source, target in zip(given, spare, strict=True):
                target[start + places[k]] = source[start + k]
    width, more = b.variable(b.const(SHORT), "width"), b.variable(count > SHORT)
    with b.repeat_while(more):
        _merge_runs(b, spare, given, count, width.value)
        _merge_runs(b, given, spare, count, width.value * 2)
        width.value *= 4
        more.value = width.value < count
    with b.loop(0, count, parallel=True) as at:
        for source, target in zip(spare, given, strict=True):
            target[at] = source[at]
    return b.finish()


def _count_predecessors(b: Builder, keys: Array, count: Expr, out: Array) -> None:
    with b.loop(0, count, parallel=True, vectorise=True) as own:
        key, before = keys[own], b.variable(b.const(0), "before")
        with b.loop(0, count, name="other") as other:
            rival = keys[other]
            precedes = (rival < key) | ((rival == key) & (other < own))
            before.value = b.select(precedes, before.value + 1, before.value)
        out[own] = before.value


def _merge_runs(b: Builder, source: _Pairs, target: _Pairs, count: Expr, width: Expr) -> None:
    with b.loop(0, count, width * 2, name="run") as start:
        middle, stop = (start + width).min(count), (start + width * 2).min(count)
        left, right = b.variable(start, "left"), b.variable(middle, "right")
        with b.loop(start, stop) as at:
            in_order = (
                source.keys[left.value.min(stop - 1)] <= source.keys[right.value.min(stop - 1)]
            )
            is_left = (right.value >= stop) | ((left.value < middle) & in_order)
            chosen = right.value + is_left.to(I64) * (left.value - right.value)
            target.keys[at], target.items[at] = source.keys[chosen], source.items[chosen]
            left.value += is_left.to(I64)
            right.value += 1 - is_left.to(I64)


def _enumerate(b: Builder, out: Array, count: Expr) -> None:
    with b.loop(0, count, parallel=True) as at:
        out[at] = at
