"""The axes that a kernel makes by selecting or grouping items, and the lengths of their lists."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.lists import Lengths
from bitgrove.language.refusals import here


class MadeAxis(Axis):
    """`lengths` lies on `outer` if the axis is ragged. `origin` holds the items that it takes."""

    def __init__(
        self, name: str, lengths: g.Node, outer: Axes, origin: Axes, ragged: bool = False
    ) -> None:
        size = int(lengths.value) if isinstance(lengths, g.Constant) and not ragged else None
        offsets = g.INDEX if ragged else None
        super().__init__(name, size=size, offsets=offsets, outer=outer, origin=origin)
        self.lengths = g.broadcast(lengths, outer) if ragged else lengths
        self.line = here()
        self.codes: g.Node | None = None  # on an axis of groups, the group of each row
        self.members: g.Node | None = None  # on the axis inside that, the row of each item

    def matches(self, other: "MadeAxis") -> bool:
        """Whether the two are sure to have lists of the same lengths, and of the same rows."""
        if self.members and other.members:
            return _are_equal(self.members, other.members, {other: self})
        is_plain = not self.members and not other.members
        return is_plain and _are_equal(self.lengths, other.lengths, {})


def _are_equal(x: g.Node, y: g.Node, renamed: dict[Axis, Axis]) -> bool:
    """Whether the same operations give both, wherever those were written."""
    first: dict[Hashable, g.Node] = {}
    same: dict[g.Node, g.Node] = {}
    for node in g.walk([x, y]):
        plain = g.with_resolved_axes(g.with_operands(node, [same[each] for each in node.operands]))
        plain = replace(plain, axes=tuple(renamed.get(axis, axis) for axis in plain.axes))
        if isinstance(plain, g.Map):
            plain = replace(plain, steps=tuple(step._replace(line="") for step in plain.steps))
        if isinstance(plain, g.Broadcast) and plain.operand.axes == plain.axes:
            plain = plain.operand
        same[node] = first.setdefault(plain.key, plain)
    return same[x] is same[y]


def lengths_for(outputs: Iterable[g.Node]) -> list[Lengths]:
    """A node for each computed axis that the outputs use, after the nodes that it needs itself."""
    found: dict[Axis, Lengths] = {}

    def visit(roots: Iterable[g.Node]) -> None:
        for axis in dict.fromkeys(_axes_in(roots)):
            if isinstance(axis, MadeAxis) and axis.computed and axis not in found:
                visit([axis.lengths])
                lengths = axis.lengths
                found[axis] = Lengths(g.INDEX, lengths.axes, (lengths,), axis=axis, line=axis.line)

    visit(outputs)
    return list(found.values())


def _axes_in(roots: Iterable[g.Node]) -> Iterator[Axis]:
    for node in g.walk(roots):
        named = (*node.axes, node.axis) if isinstance(node, g.Size) else node.axes
        yield from (axis.resolved.source for axis in named)
        if isinstance(node, g.Import):
            yield from _axes_in(node.body.outputs)
