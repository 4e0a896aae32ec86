"""Reading a value at other positions than one's own: shifts, lookups and all pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, resolve, show, without
from bitgrove.dataflow.registry import SHIFT_MODES
from bitgrove.errors import ArgumentTypeError, OptionError, OutOfRangeError, UnsupportedError
from bitgrove.language.alignment import combine, find_axis, ragged_inside
from bitgrove.language.refusals import here, refuse
from bitgrove.language.terms import (
    Term,
    apply,
    cast,
    constant,
    convert,
    fill_null,
    types_for,
    validity,
)
from bitgrove.language.times import in_common_unit, in_unit_of, select

_FARTHEST = 1 << 48  # of a shift, so that positions cannot overflow


def index(axes: Axes, axis: Axis) -> Term:
    return Term(g.Index(g.INDEX, axes[: axes.index(axis) + 1], axis=axis))


def size(axes: Axes, axis: Axis) -> Term:
    node = g.Size(g.INDEX, axis.outer if axis.ragged else (), axis=axis)
    return Term(node).over(axes[: axes.index(axis)])


def shift(x: Term, offset: Any, axis: Axis, mode: str, fill: Term | None) -> Term:
    """Without `fill`, it is the type's zero."""
    if isinstance(offset, bool) or not hasattr(offset, "__index__") or abs(offset) > _FARTHEST:
        raise refuse(
            "a shift's offset must be an integer written in the kernel; for one that varies, "
            "write x.take(bg.index(x) - offset, fill_value=0)",
            ArgumentTypeError,
        )
    if mode not in SHIFT_MODES:
        raise refuse(f"unknown mode {mode!r}; use {', '.join(SHIFT_MODES)}", OptionError)

    def shifted(source: Term, filler: Term) -> g.Node:
        operands = source.over(x.axes).node, filler.node
        return g.Shift(
            source.dtype, x.axes, operands, axis=axis, offset=int(offset), mode=mode, line=here()
        )

    if fill and fill.axes:
        inside = Term(shifted(constant(True), constant(False)))
        return select(inside, shift(x, offset, axis, mode, None), fill)
    fill = fill or Term(g.zero(x.dtype), blank=x.blank)
    x, fill = in_common_unit([x, fill])
    dtype = types_for("where", [constant(True), x, fill])[-1]
    node = shifted(convert(x, dtype), convert(fill, dtype))
    valid = (shifted(x.is_valid, fill.is_valid),) if x.valid or fill.valid else ()
    return in_unit_of(x if x.unit else fill, Term(node, valid, blank=x.blank and fill.blank))


def gather(x: Term, indices: Mapping[Axis, Term], fill: Term | None = None) -> Term:
    """`x` at the given positions. Out of range is an error, unless there is a `fill`."""
    along = tuple(axis for axis in x.axes if axis in indices)
    positions = [_position(indices[axis], axis, raises=fill is None) for axis in along]
    axes = _gathered_axes(x.axes, along, positions)
    operands = tuple(position.node for position in positions)

    def read(source: Term) -> g.Node:
        bounds, table = "zero" if fill else "raise", source.over(x.axes).node
        return g.Gather(
            source.dtype, axes, (table, *operands), along=along, bounds=bounds, line=here()
        )

    valid = (*([read(x.is_valid)] if x.valid else []), *validity([*indices.values()], axes))
    found = in_unit_of(x, Term(read(x), valid, blank=x.blank))
    if fill is None:
        return found
    index_is_null = apply("invert", Term(g.zero(g.BOOL), valid[bool(x.valid) :]).is_valid)
    return select(apply("bitwise_or", Term(read(constant(True))), index_is_null), found, fill)


def _position(term: Term, axis: Axis, raises: bool) -> Term:
    if term.dtype.kind not in "iu" and not term.blank:
        remedy = (
            "select with .filter(mask), or mask with where="
            if term.dtype == g.BOOL
            else "convert it with .astype(int)"
        )
        raise refuse(f"an index must be an integer; {remedy}", ArgumentTypeError)
    known = term.literal is not None and axis.size is not None
    if raises and known and not -(axis.size or 0) <= term.literal < (axis.size or 0):
        raise refuse(f"index {term.literal} is out of range for {axis.size} items", OutOfRangeError)
    if term.dtype == "uint64":  # it must not wrap round to count from the end
        term = apply("minimum", term, constant(2**63 - 1))
    return fill_null(cast(term, g.INDEX), constant(0))


def _gathered_axes(axes: Axes, along: Axes, positions: Sequence[Term]) -> Axes:
    """The indices combine with the axes outside those that they pick from."""
    first, kept = axes.index(along[0]), without(axes, along)
    if any(inner in kept for axis in along for inner in ragged_inside(axes, axis)):
        raise refuse(
            f"cannot pick whole lists out of {show(axes)}; reduce them first, or index their "
            "items too, as in x[i, j]",
            UnsupportedError,
        )
    outside = combine(axes[:first], *(position.axes for position in positions))
    inside = resolve(kept[first:])
    if set(inside) & set(outside):
        raise refuse(f"the index runs along {show(inside)} too; index that axis as well")
    return combine((*outside, *inside))


def spelled_out(axes: Axes, key: Sequence[Any]) -> list[Any]:
    """An item of a subscript for each axis. It may have one ellipsis, or leave out the last."""
    named = [item for item in key if item is not ...]
    if len(named) > len(axes) or len(key) > len(named) + 1:
        raise refuse(f"too many indices for a value with axes {show(axes)}", OutOfRangeError)
    at = next((k for k, item in enumerate(key) if item is ...), len(named))
    named[at:at] = [slice(None)] * (len(axes) - len(named))
    return named


def subscript(x: Term, key: Sequence[Term | None]) -> Term:
    """`key` has an index for each axis, or None to keep it."""
    indices = {axis: k for axis, k in zip(x.axes, key, strict=True) if k}
    if not indices:
        return x
    runs = [axis for k in indices.values() for axis in k.axes[:1] if not axis.free]
    if x.axes[0] not in indices and any(axis is not x.axes[0] for axis in runs):
        raise refuse(
            "this index is ambiguous; write x.take(i) to pick one item for each row, or "
            "x[:, bg.outer(i)] to pick the same items from every row"
        )
    return gather(x, indices)


def only_axis(x: Term, name: str) -> Axis:
    if len(x.axes) != 1 or x.axes[0].slot_depth:
        raise refuse(f"{name} takes a value on one top-level array, not one on {show(x.axes)}")
    return x.axes[0]


def outer(x: Term) -> Term:
    axis = only_axis(x, "outer")
    return x if axis.free else _renamed(x, axis, axis.twin)


def align(x: Term, like: Axes, axis: Any) -> Term:
    ours, theirs = only_axis(x, "align"), find_axis(like, axis)
    if theirs.ragged:
        raise refuse(f"{theirs} is ragged; look the value up with x[bg.index(like)]")
    ours.source.merged.append((theirs, here()))
    return _renamed(x, ours, theirs)


def moved(x: Term, axis: Axis, positions: Term, bounds: str = "trust") -> Term:
    """`x` at positions that lie on all the result's axes. By default they must be in range."""

    def read(source: Term) -> g.Node:
        operands = source.over(x.axes).node, positions.node
        return g.Gather(
            source.dtype, positions.axes, operands, along=(axis,), bounds=bounds, line=here()
        )

    return replace(x, node=read(x), valid=(read(x.is_valid),) if x.valid else ())


def _renamed(x: Term, old: Axis, new: Axis) -> Term:
    return moved(x, old, index((new,), new))
