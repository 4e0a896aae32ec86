"""Selections: positions on an axis, by which any number of columns are then read."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, resolve, show, slots, without
from bitgrove.dataflow.recurrences import open_depths
from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.language import movement
from bitgrove.language.alignment import combine
from bitgrove.language.made_axes import MadeAxis
from bitgrove.language.reductions import reduce
from bitgrove.language.refusals import here, refuse
from bitgrove.language.terms import Term, apply, cast, checked, constant, select, truth

_FARTHEST = 1 << 48  # of a slice's bound or step, so that positions cannot overflow


class Selection:
    """Reads values that lie on `source` at `positions` of its last axis."""

    def __init__(self, source: Axes, positions: g.Node) -> None:
        self._source, self.positions = source, positions
        self._inner: dict[Axis, Axis] = {}  # the new axis of each list inside the items

    @property
    def source(self) -> Axes:
        return resolve(self._source)

    def runs_along(self, axes: Axes) -> bool:
        """Whether a value has items to select. Arrays that were given apart become one here."""
        combine(self._source, axes[: len(self._source)])
        return self.source[-1] in resolve(axes)

    def axes(self, old: Axes) -> Axes:
        """Where a value on `old` goes."""
        if not self.runs_along(old):
            return old
        new = resolve(self.positions.axes)
        for axis in without(resolve(old), (*self.source, *new)):
            is_inside = axis.ragged and self.source[-1] in axis.outer
            new += (self._moved(axis, new) if is_inside else axis,)
        return combine(new)

    def read(self, x: Term) -> Term:
        axes = self.axes(x.axes)
        valid = (self._gather(x.is_valid.over(x.axes).node, axes),) if x.valid else ()
        return replace(x, node=self._gather(x.node, axes), valid=valid)

    def _gather(self, node: g.Node, axes: Axes) -> g.Node:
        own = resolve(node.axes)
        inner = {old: new.resolved for old, new in self._inner.items() if old in own}
        indices = (movement.index(axes, new).node for new in inner.values())
        operands = node, cast(Term(self.positions), g.INDEX).node, *indices
        along = self.source[-1], *inner
        return g.Gather(node.dtype, axes, operands, along=along, bounds="trust", line=here())

    def _moved(self, axis: Axis, outer: Axes) -> Axis:
        if axis not in self._inner:
            lengths = self._gather(g.Size(g.INDEX, axis.outer, axis=axis), outer)
            self._inner[axis] = made_axis(axis.name, Term(lengths), (*axis.outer, axis), outer)
        return self._inner[axis].resolved


def made_axis(name: str, lengths: Term, source: Axes, outer: Axes | None = None) -> MadeAxis:
    """An axis for lists of items from `source`. It is ragged unless `lengths` is a scalar."""
    outer, ragged = source[:-1] if outer is None else outer, bool(lengths.axes)
    if open_depths([lengths.node]):
        raise refuse(
            "the length of a list cannot depend on the state of a loop; mask with where= instead",
            UnsupportedError,
        )
    if ragged and any(axis.free for axis in outer):
        raise refuse(
            f"cannot make lists of different lengths inside {show(outer)}; mask with where=",
            UnsupportedError,
        )
    return MadeAxis(name, lengths.node, outer, source, ragged)


def resized(name: str, lengths: Term, source: Axes) -> Axes:
    """`source` with another last axis, which stands aside from the prefix rule if that one does."""
    *outer, old = source
    if old.slot_depth and lengths.literal is not None:
        return (*outer, slots(lengths.literal, old.slot_depth))
    new = made_axis(name, lengths, source)
    return (*outer, new.twin if old.free and not new.ragged else new)


def length(axis: Axis) -> Term:
    if axis.size is not None and axis.in_code:
        return Term(g.constant(axis.size, g.INDEX))
    return Term(g.Size(g.INDEX, axis.outer if axis.ragged else (), axis=axis))


def where_true(mask: Term, source: Axes) -> Selection:
    """The items at which the mask holds. A null does not."""
    if mask.dtype != g.BOOL and not mask.blank:
        raise refuse("filter takes truth values; compare first, as in x > 0", ArgumentTypeError)
    mask, axis = truth(mask).over(source), source[-1]
    new = made_axis(f"{axis}.filtered", reduce("sum", mask, -1, None), source)
    axes = (*source[:-1], new)
    return Selection(source, lists.Nonzero(g.INDEX, axes, (mask.node,), axis=axis, line=here()))


def pairs(source: Axes) -> Selection:
    """For each item of a list, every item of that list."""
    axis = source[-1]
    new = made_axis(f"{axis}'", length(axis), source, source) if axis.ragged else axis.twin
    if new in source:
        raise refuse(f"{show(source)} holds all pairs already")
    return Selection(source, movement.index((*source, new), new).node)


def sliced(source: Axes, start: Term | None, stop: Term | None, step: Term | None) -> Selection:
    """Python's slice of each list. Bounds may differ from list to list, and the step may not."""
    stride = 1 if step is None else step.literal
    if not isinstance(stride, int) or not stride:
        raise refuse("a slice's step must be a nonzero integer written in the kernel", OptionError)
    start, stop = (_bound(each, source) for each in (start, stop))
    size, stride = length(source[-1]), max(min(stride, _FARTHEST), -_FARTHEST)
    if stride < 0:  # the same as a slice of the reversed list
        start, stop = (each and _minus(constant(-1), each) for each in (start, stop))
    first, axes = _position(start or constant(0), size), source
    if start or stop or abs(stride) > 1:
        count = _count(start or constant(0), stop, size)
        if abs(stride) > 1:
            count = _folded("add", count, constant(abs(stride) - 1))
            count = _folded("floor_divide", count, constant(abs(stride)))
        axes = resized(f"{source[-1]}.sliced", count, source)
    steps = apply("multiply", movement.index(axes, axes[-1]), constant(abs(stride)))
    positions = apply("add", steps, first)
    if stride < 0:
        positions = apply("subtract", _minus(size, constant(1)), positions)
    return Selection(source, positions.over(axes).node)


def first_items(count: Term, source: Axes) -> Axes:
    """The axes of `x[:count]`."""
    size = length(source[-1])
    return resized(f"{source[-1]}.sliced", _count(constant(0), _bound(count, source), size), source)


def _bound(bound: Term | None, source: Axes) -> Term | None:
    if bound is None:
        return None
    if bound.valid and not bound.axes:  # as any field of a request may be
        bound = checked(bound.bare, bound.is_valid, "a slice's bound is null")
    if bound.dtype.kind not in "iu" or bound.valid:
        raise refuse("a slice's bounds must be integers that are never null", ArgumentTypeError)
    if not set(combine(source[:-1], bound.axes)) <= set(resolve(source[:-1])):
        raise refuse(f"a bound on {show(bound.axes)} cannot slice lists on {show(source)}")
    bound = _folded("minimum", bound, Term(g.constant(_FARTHEST, g.INDEX)))
    return _folded("maximum", cast(bound, g.INDEX), constant(-_FARTHEST))


def _position(bound: Term, size: Term) -> Term:
    from_end = _folded("maximum", _folded("add", size, bound), constant(0))
    from_start = _folded("minimum", bound, size) if bound.literal != 0 else bound
    if bound.literal is not None:
        return from_end if bound.literal < 0 else from_start
    return select(apply("less", bound, constant(0)), from_end, from_start)


def _count(start: Term, stop: Term | None, size: Term) -> Term:
    """Slices of equal length, such as `[1:]` and `[:-1]`, get equal nodes, and so combine."""
    low, high = start.literal, 0 if stop is None else stop.literal
    from_end = stop is None or (high is not None and high < 0)
    if low is None or high is None or (low < 0 and not from_end):
        end = size if stop is None else _position(stop, size)
        return _folded("maximum", _minus(end, _position(start, size)), constant(0))
    skipped = max(low, 0) - min(high, 0)
    count = _folded("maximum", _minus(size, constant(skipped)), constant(0))
    is_open = low >= 0 and from_end
    return count if is_open else _folded("minimum", count, constant(max(high - low, 0)))


def _folded(name: str, x: Term, y: Term) -> Term:
    """An integer function, which is worked out now if both operands are known."""
    if x.literal is None or y.literal is None:
        return apply(name, x, y)
    return Term(g.constant(_ON_INTEGERS[name](x.literal, y.literal), g.INDEX))


_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "floor_divide": operator.floordiv,
    "minimum": min,
    "maximum": max,
}
_minus = partial(_folded, "subtract")
