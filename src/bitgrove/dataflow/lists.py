"""The nodes that read whole lists, and those that make lists of their own.

None of them moves data. Sorting, selecting and grouping each give *positions*, by which an ordinary
`Gather` then reads whichever columns the kernel uses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.dataflow.schema import DType

ROW: DType = np.dtype(np.int32)  # of a group's number, and of a row's in a table that is grouped


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Lengths(g.Node):
    """Its operand, which is the length of each list of a computed axis, or its one extent.

    It is one of the graph's outputs. Whatever lies on `axis` waits for a later phase.
    """

    axis: Axis

    access = g.LOCAL


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Listwise(g.Node):
    """Makes a list from each list that its operands have on `axis`. They all have the same axes."""

    axis: Axis

    @property
    def lists(self) -> Axes:
        """The axes that tell one of those lists from another."""
        return without(self.operand.axes, [self.axis])

    @property
    def onto(self) -> Axis:
        """The axis of the lists that it makes."""
        return without(self.axes, self.lists)[-1]

    @property
    def access(self) -> g.AccessPattern:
        return g.AccessPattern(swept=(self.axis,))


class Argsort(Listwise):
    """The positions of int64 keys in stable ascending order: as many as its own axis has."""


class Rank(Listwise):
    """Each int64 key's place in stable ascending order."""


class Nonzero(Listwise):
    """The positions at which a mask holds."""


class Search(Listwise):
    """How many earlier keys are at most each item's limit. Keys and limits must both ascend."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Window(Listwise):
    """A summary of the items from a starting position up to each one: the last of its parts.

    Operands: the starts, which ascend, and then the parts of each item's own summary.
    """

    summary: str  # a key of `SUMMARIES`


class Factorize(Listwise):
    """Numbers the distinct integers or labels of a top-level array, in order of appearance."""


class Tally(Listwise):
    """For each group, the number of rows that have its number."""


class Members(Listwise):
    """For each group, the list of the rows that have its number."""


class Scatter(g.Node):
    """Its first operand, with each item put back in the row that `Members`, its second, names."""

    @property
    def access(self) -> g.AccessPattern:
        return g.AccessPattern(swept=(*self.operands[1].axes, self.axes[0]))


SHORT_WINDOW = 8  # up to this many items are merged afresh for each window, from left to right

Apply = Callable[..., Any]  # an elementwise function's name, and its operands


class Summary(NamedTuple):
    """How a window combines its items. Up to rounding, `merge` is associative."""

    empty: Callable[[DType], Sequence[Any]]
    merge: Callable[[Apply, Sequence[Any], Sequence[Any]], Sequence[Any]]


def _reduction(name: str) -> Summary:
    reducer = FUNCTIONS[name]
    return Summary(
        lambda dtype: [reducer.identity(dtype)], lambda apply, x, y: [apply(reducer.step, *x, *y)]
    )


def _merge_moments(apply: Apply, x: Sequence[Any], y: Sequence[Any]) -> Sequence[Any]:
    """Chan's update of a count, a mean and a sum of squared deviations."""
    count, gap = x[0] + y[0], y[1] - x[1]
    step = gap * (y[0] / apply("maximum", count, 1.0))
    return count, x[1] + step, x[2] + y[2] + step * (gap * x[0])


SUMMARIES = {name: _reduction(name) for name in ("sum", "min", "max")}
SUMMARIES["moments"] = Summary(lambda _: [0.0] * 3, _merge_moments)


def computed_axes(node: g.Node) -> list[Axis]:
    """Those whose lengths it needs."""
    named = (*node.axes, node.axis) if isinstance(node, g.Size) else node.axes
    return [axis.source for axis in named if axis.source.computed]
