"""Loops in the graph.

A loop's body is not a graph of its own. It is those nodes that depend on the loop's variables, so
every pass works inside loops unchanged, and whatever does not vary is outside already:

    %0 = carried depth=0, position=0
    %1 = map multiply(%0, 2)
    %2 = loop 10 times from 1 to %1
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.lazy import cached_property


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Step(g.Node):
    """The number of steps that a loop has taken. `depth` counts the loops around that one."""

    depth: int

    access = g.LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Carried(g.Node):
    """One part of a loop's state, as a step finds it."""

    depth: int
    position: int

    access = g.LOCAL


class Item(g.Gather):
    """The item that a scan has reached: its first operand at its second, which is a `Step`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loop(g.Node):
    """Part `position` of a state: after the last step, or after each if there is an `axis`.

    Operands: the number of steps, the state's first value, and its next. With an `axis`, there is a
    step for each position on it. Nodes that differ only in `position` are computed together.
    """

    depth: int
    position: int
    axis: Axis | None = None

    @property
    def initial(self) -> tuple[g.Node, ...]:
        return self.operands[1 : 1 + len(self.operands) // 2]

    @property
    def following(self) -> tuple[g.Node, ...]:
        return self.operands[1 + len(self.operands) // 2 :]

    @property
    def state_axes(self) -> Axes:
        return without(self.axes, [self.axis] if self.axis else [])

    @property
    def identity(self) -> Hashable:
        """Equal for the parts of one state."""
        return self.operands, self.depth, self.axis

    @cached_property
    def body(self) -> dict[g.Node, int]:
        """What varies from step to step, in order, each with the depth of its innermost loop."""
        depths = open_depths(self.following)

        def varies(node: g.Node) -> bool:
            return max(depths.get(node, ()), default=-1) >= self.depth

        reached = g.walk(self.following, lambda node: node.operands if varies(node) else ())
        return {node: max(depths[node]) for node in reached if varies(node)}

    @property
    def own(self) -> list[g.Node]:
        """Its body without those of the loops inside it."""
        return [node for node, depth in self.body.items() if depth == self.depth]

    @property
    def invariants(self) -> list[g.Node]:
        """What its body reads from outside."""
        read = (*self.following, *(x for node in self.body for x in node.operands))
        return [node for node in dict.fromkeys(read) if node not in self.body]

    @cached_property
    def coupled(self) -> frozenset[Axis]:
        """The axes along which one position of the state depends on another."""
        found = set[Axis]()
        for node in self.body:
            found.update(node.access.swept)
            found.update(node.access.moved if node.operands and node.operand in self.body else ())
        return frozenset(found)

    @cached_property
    def is_row_wise(self) -> bool:
        """Whether any run of the rows of its first axis can take all its steps alone."""
        if not self.state_axes or (root := self.state_axes[0]) in self.coupled:
            return False
        is_alone = all(x.axes[:1] in ((), (root,)) for x in self.initial)
        return is_alone and all(root not in x.axes[1:] for x in self.body)

    @property
    def access(self) -> g.AccessPattern:
        swept: Axes = (self.axis,) if self.axis else ()
        if not self.is_row_wise:
            swept += tuple({a: None for x in (*self.operands, *self.body) for a in x.axes})
        return g.AccessPattern(swept=swept)


def open_depths(roots: Iterable[g.Node]) -> dict[g.Node, frozenset[int]]:
    """For each node that is in a loop's body, the depths of the loops that it varies with."""
    found: dict[g.Node, frozenset[int]] = {}
    for node in g.walk(roots):
        depths = frozenset[int]().union(*(found[x] for x in node.operands if x in found))
        if isinstance(node, Step | Carried):
            depths = frozenset([node.depth])
        elif isinstance(node, Loop):
            depths -= {node.depth}
        if depths:
            found[node] = depths
    return found
