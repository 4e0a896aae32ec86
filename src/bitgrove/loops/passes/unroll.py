"""Unrolls loops as their `unroll` hint asks, or every counted loop that fits a budget of nodes.

An innermost loop that is too long for the budget is unrolled by a factor that suits it.
"""

from collections.abc import Sequence

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.passes.identities import fold
from bitgrove.loops.rewrite import (
    Rewriter,
    changed,
    clone,
    fresh,
    loops,
    size,
    substitute,
    trip_count,
)

_MIN_FACTOR, _MAX_FACTOR = 8, 128


def unroll_loops(function: ir.Function, context: Context) -> ir.Function:
    budget = int(context.options.get("budget", 0))
    if not budget and all(loop.unroll == 1 for loop in loops(function.body)):
        return function
    return _Unroller(context, budget).run(function)


class _Unroller(Rewriter):
    def __init__(self, context: Context, budget: int) -> None:
        super().__init__()
        self.counters = context.counters
        self.budget = budget

    def visit(self, node: ir.Node) -> None:
        if type(node) is ir.Compute and (constant := fold(node)):
            # Folding here gives counts to inner loops whose bounds follow an outer counter.
            self.replacements[node.result] = constant
        elif type(node) is not ir.For:
            self.emit(self.descend(node))
        elif (trips := trip_count(node)) is not None and self.takes_whole(node, trips):
            self.unroll_fully(node, trips)
        elif node.unroll > 1 and not node.wants_lanes and node.start.type.bits >= 32:
            self.unroll_by_factor(node)
        elif self.budget and trips and (factor := _factor(node, trips, self.budget)) >= _MIN_FACTOR:
            self.budget -= factor * len(node.body.nodes)
            self.unroll_by_factor(changed(node, unroll=factor))
        else:
            self.emit(self.descend(node))

    def takes_whole(self, loop: ir.For, trips: int) -> bool:
        if loop.unroll == ir.UNROLL_FULLY:
            return True
        if not self.budget or _unrolled_size(loop) > self.budget:
            return False
        self.budget -= trips * sum(
            1 + sum(map(size, node.regions)) for node in loop.body.nodes if type(node) is not ir.For
        )
        return True

    def unroll_fully(self, loop: ir.For, trips: int) -> None:
        carried, start, step = loop.inits, loop.start, loop.step
        for trip in range(trips):
            assert isinstance(start, ir.Const) and isinstance(step, ir.Const)
            counter = ir.Const(start.type, int(start.data) + trip * int(step.data))
            carried = self.iteration(loop, counter, carried)
        self.replace(loop.results, carried)
        self.counters["loops_unrolled"] += 1

    def unroll_by_factor(self, loop: ir.For) -> None:
        type = loop.start.type
        stride, split = self.whole_trips(loop, loop.unroll)
        with self.nested() as nodes:
            counter, *carried = params = fresh(loop.body.params, {})
            for position in range(loop.unroll):
                offset = self.compute(Op.MUL, type, loop.step, position)
                at = self.compute(Op.ADD, type, counter, offset)
                carried = [*self.iteration(loop, at, carried)]
        body = ir.Region(params, tuple(nodes), tuple(carried))
        results, operands = fresh(loop.results, {}), (loop.start, split, stride, *loop.inits)
        self.emit(changed(loop, results=results, operands=operands, regions=(body,), unroll=1))
        self.visit(changed(loop, operands=(split, loop.stop, loop.step, *results), unroll=1))
        self.counters["loops_unrolled_by_factor"] += 1

    def iteration(
        self, loop: ir.For, counter: ir.Value, carried: Sequence[ir.Value]
    ) -> tuple[ir.Value, ...]:
        renamed = dict(zip(loop.body.params, (counter, *carried), strict=True))
        nodes = tuple([clone(node, renamed) for node in loop.body.nodes])
        return self.inline(ir.Region((), nodes, substitute(loop.body.yields, renamed)))


def _factor(loop: ir.For, trips: int, budget: int) -> int:
    """A power of two, so that vectors divide it."""
    if loop.start.type.bits < 32 or any(node.regions for node in loop.body.nodes):
        return 1
    most = min(_MAX_FACTOR, trips // 2, budget // max(len(loop.body.nodes), 1))
    return 1 << most.bit_length() >> 1


def _unrolled_size(node: ir.Node) -> int:
    inside = sum(_unrolled_size(inner) for region in node.regions for inner in region.nodes)
    trips = trip_count(node) if isinstance(node, ir.For) else None
    return 1 + inside if trips is None else trips * max(inside, 1)
