"""The prefix rule, by which operands on different axes combine."""

from contextlib import suppress
from typing import Any

from bitgrove.dataflow.axes import Axes, Axis, resolve, show
from bitgrove.errors import InputError, OptionError
from bitgrove.language.made_axes import MadeAxis
from bitgrove.language.refusals import here, refuse


def combine(*stacks: Axes) -> Axes:
    """The longest stack, which must hold the others, and then every free axis."""
    longest: Axes = ()
    for stack in stacks:
        bound = resolve(axis for axis in stack if not axis.free)
        longest = _longer(*sorted((resolve(longest), bound), key=len, reverse=True))
    free = dict.fromkeys(resolve(axis for stack in stacks for axis in stack if axis.free))
    return (
        *resolve(longest),
        *sorted(free, key=lambda axis: (axis.slot_depth > 0, -axis.slot_depth)),
    )


def _longer(long: Axes, short: Axes) -> Axes:
    """Axes of different top-level arrays become one, and the call checks their lengths."""
    if set(short) <= set(long):
        return long
    pairs = [
        (ours, theirs) for ours, theirs in zip(long, short, strict=False) if ours is not theirs
    ]
    for ours, theirs in pairs:
        if (ours.origin or theirs.origin) and theirs not in long and ours not in short:
            _merge_made(ours, theirs, f"cannot combine axes {show(long)} with {show(short)}")
            return _longer(resolve(long), resolve(short))
        if ours.arrays & theirs.arrays or theirs in long or ours in short:
            raise refuse(
                f"cannot combine axes {show(long)} with {show(short)}, since neither begins with "
                "the other; first reduce one to the axes that they share, as with .sum(), or use "
                "bg.outer for all pairs"
            )
        if ours.ragged != theirs.ragged:
            raise refuse(
                f"cannot combine axes {show(long)} with {show(short)}, since only one of {ours} "
                f"and {theirs} is ragged; pass both as Arrow lists or both as NumPy arrays"
            )
    for ours, theirs in pairs:
        ours.absorb(theirs, here())
    return long


def _merge_made(ours: Axis, theirs: Axis, complaint: str) -> None:
    """An axis that the kernel makes has no check at the call, so its lengths must surely agree."""
    if isinstance(ours, MadeAxis) and isinstance(theirs, MadeAxis):
        with suppress(InputError):
            combine(ours.origin, theirs.origin)
        if ours.ragged == theirs.ragged and ours.matches(theirs):
            return ours.absorb(theirs, here())
    elif ours.size is not None and ours.size == theirs.size:
        given, made = sorted((ours, theirs), key=lambda axis: bool(axis.origin))
        return given.absorb(made, here())
    if any(isinstance(axis, MadeAxis) and (axis.codes or axis.members) for axis in (ours, theirs)):
        remedy = "take both from the same groups, or bring results back with bg.ungroup"
    else:
        remedy = "select both at once, as in bg.record(a=a, b=b).filter(mask)"
    raise refuse(f"{complaint}, since {ours} and {theirs} may hold different items; {remedy}")


def find_axis(axes: Axes, axis: Any) -> Axis:
    """By position, which may count from the end, or by the name of its array."""
    if isinstance(axis, str):
        names = ((each, name) for each in axes for name in (each, *dict(each.merged)))
        found = [each for each, name in names if f".{name}".endswith(f".{axis}")]
    elif hasattr(axis, "__index__") and not isinstance(axis, bool):
        found = [axes[axis]] if -len(axes) <= axis < len(axes) else []
    else:
        raise refuse(f"an axis is a position or a name, not {axis!r}", OptionError)
    if not found:
        has = f"its axes are {show(axes)}" if axes else "it is a scalar; use an array"
        raise refuse(f"this value has no axis {axis!r}: {has}", OptionError)
    return found[-1]


def ragged_inside(axes: Axes, axis: Axis) -> list[Axis]:
    return [each for each in axes if each.ragged and axis in each.outer]


def up_to(axes: Axes, axis: Axis) -> Axes:
    return axes[: axes.index(axis) + 1]


def require_flat_items(name: str, axes: Axes, axis: Axis) -> None:
    """For an operation that relates the items of `axis`, position by position on the others."""
    if inner := ragged_inside(axes, axis):
        raise refuse(
            f"{name} cannot run along {axis}, since its items hold the ragged {inner[0]}; reduce "
            "those lists first"
        )
