"""Deals rows out in blocks, for the stages that hand them to another function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lowering.memory import Point
from bitgrove.dataflow.lowering.nests import Body, Run
from bitgrove.dataflow.lowering.values import Values
from bitgrove.loops.handles import Expr


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of one block: a `run` of flat positions on `axes`, under `outer`."""

    values: Values
    axes: Axes
    outer: Point
    run: Run
    first: Expr  # the flat position of the block's first row
    is_flat: bool = False  # whether it runs over several lists

    def each_row(self, nodes: Sequence[g.Node], body: Body, within: Point | None = None) -> None:
        """Runs `body`, which evaluates `nodes`. `within` has a place on some further axis."""
        nests, point = self.values.nests, {**self.outer, **(within or {})}
        self.values.hoist(nodes, point)
        if not self.axes:
            body(point)
        elif self.is_flat:
            nests.flat_loop(self.axes, point, self.run, body)
        else:
            nests.innermost(self.axes[-1], point, nodes, self.run, body)

    def row(self, point: Point) -> Expr:
        """Counted within the block."""
        return self.values.memory.position(self.axes, point) - self.first


Fill = Callable[[Stretch], None]
Flush = Callable[[Expr, Expr], None]  # given the first row's flat position, and the number of rows


def in_blocks(
    values: Values,
    axes: Axes,
    rows: Run,
    nodes: Sequence[g.Node],
    capacity: int,
    fill: Fill,
    flush: Flush,
) -> None:
    """Fills blocks from the flattened axes, so that short lists fill them too."""
    b, memory = values.b, values.memory
    if not axes:
        fill(Stretch(values, axes, {}, (b.const(0), b.const(1)), b.const(0)))
        flush(b.const(0), b.const(1))
        return
    start, stop = memory.span(axes[1:], *rows)
    values.hoist(nodes, {})
    if values.nests.flat_depth(axes, 0, nodes) == len(axes):
        with b.loop(start, stop, capacity, name="block") as first, memory.scope():
            run = first, (first + capacity).min(stop)
            fill(Stretch(values, axes, {}, run, first, is_flat=len(axes) > 1))
            flush(first, run[1] - first)
        return

    # A list that does not fit in what is left of a block runs over into the next.
    done, filled = b.variable(start, "done"), b.variable(b.const(0), "filled")

    def each_list(outer: Point) -> None:
        values.hoist(nodes, outer)
        first, stop = memory.bounds(axes[-1], outer)
        at, more = b.variable(first, "at"), b.variable(first < stop)
        with b.repeat_while(more), memory.scope():
            lead = filled.value - at.value
            until = stop.min(capacity - lead)
            fill(Stretch(values, axes, outer, (at.value, until), done.value))
            at.value, filled.value, more.value = until, until + lead, until < stop
            with b.when(filled.value == capacity):
                flush(done.value, b.const(capacity))
                done.value, filled.value = done.value + capacity, 0

    values.nests.run(axes[:-1], {}, nodes, each_list, rows, serial=axes)
    with b.when(filled.value > 0):
        flush(done.value, filled.value)
