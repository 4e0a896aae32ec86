"""A flat table as a list of rows for each key, and back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, show
from bitgrove.errors import ArgumentTypeError, UnsupportedError
from bitgrove.language import movement, reductions
from bitgrove.language.made_axes import MadeAxis
from bitgrove.language.refusals import here, refuse
from bitgrove.language.selection import Selection, made_axis
from bitgrove.language.terms import Term, apply, cast, constant, fill_null


def partition(keys: Sequence[Term], table: Axis) -> Selection:
    """Groups come in order of first appearance, and their rows in the table's order."""
    parts = [_numbered(part.over((table,))) for key in keys for part in _parts(key)]
    codes = reduce(_paired, parts)
    last = reductions.reduce("max", codes, -1, None, constant(-1))
    groups = made_axis("groups", apply("add", cast(last, g.INDEX), constant(1)), (table,))
    tally = lists.Tally(lists.ROW, (groups,), (codes.node,), axis=table, line=here())
    items = made_axis(table.name, cast(Term(tally), g.INDEX), (table,), (groups,))
    groups.codes = codes.node
    items.members = lists.Members(
        lists.ROW, (groups, items), (codes.node,), axis=table, line=here()
    )
    return Selection((table,), items.members)


def first_rows(partition: Selection, table: Axis) -> Selection:
    """The first row of each group, which has its key."""
    groups, items = partition.positions.axes
    operands = partition.positions, g.zero(g.INDEX)
    return Selection(
        (table,), g.Gather(lists.ROW, (groups,), operands, along=(items,), bounds="trust")
    )


def keeping_rows(order: Selection, source: Axes) -> Selection:
    """The same order. If it is of each group's items, they go to an axis that knows their rows."""
    old = source[-1]
    if not isinstance(old, MadeAxis) or old.members is None:
        return order
    new = made_axis(f"{old}.sorted", Term(old.lengths), source)
    axes = (*source[:-1], new)
    positions = movement.moved(Term(order.positions), old, movement.index(axes, new))
    new.members = movement.moved(Term(old.members), old, positions).node
    return Selection(source, positions.node)


def ungroup(x: Term) -> Term:
    """Each item's value, or its group's, in the row that it came from."""
    axes = ungrouped_axes(x.axes)
    groups, members = x.axes[0], _members(x.axes)
    assert isinstance(groups, MadeAxis) and groups.codes
    if members is None:
        return Selection((groups,), groups.codes).read(x)

    def scattered(source: Term) -> g.Node:
        return lists.Scatter(source.dtype, axes, (source.over(x.axes).node, members), line=here())

    return replace(x, node=scattered(x), valid=(scattered(x.is_valid),) if x.valid else ())


def ungrouped_axes(axes: Axes) -> Axes:
    if not axes or not isinstance(axes[0], MadeAxis) or axes[0].codes is None:
        raise refuse(f"ungroup takes a value on all the groups of group_by, not on {show(axes)}")
    inner = axes[2:] if _members(axes) else axes[1:]
    if ragged := [axis for axis in inner if axis.ragged]:
        raise refuse(
            f"cannot ungroup {show(axes)}, since {ragged[0]} does not hold one item for each row; "
            "reduce it first, or keep every row and mask with bg.where",
            UnsupportedError,
        )
    return (*axes[0].origin, *inner)


def _members(axes: Axes) -> g.Node | None:
    return axes[1].members if axes[1:] and isinstance(axes[1], MadeAxis) else None


def _parts(key: Term) -> list[Term]:
    """Values without nulls that tell the keys apart."""
    if key.blank:
        return [constant(0)]
    if key.dtype.kind == "f":
        raise refuse(
            f"a key must be an integer, a string or a date, not {key.dtype}; convert it with "
            ".astype(int)",
            ArgumentTypeError,
        )
    return [fill_null(key, Term(g.zero(key.dtype))), key.is_valid] if key.valid else [key]


def _numbered(key: Term) -> Term:
    return Term(lists.Factorize(lists.ROW, key.axes, (key.node,), axis=key.axes[0], line=here()))


def _paired(x: Term, y: Term) -> Term:
    high = apply("left_shift", cast(x, g.INDEX), constant(32))
    return _numbered(apply("bitwise_or", high, cast(y, g.INDEX)))
