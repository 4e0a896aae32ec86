"""Moves out of a loop what is the same in every iteration."""

from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Place, may_fail, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import Rewriter, control, with_nodes, with_regions

_PURE = frozenset({ir.Compute, ir.Shuffle, ir.View})


def hoist_invariants(function: ir.Function, context: Context) -> ir.Function:
    return _Hoister(function, context).run(function)


class _Hoister(Rewriter):
    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        self.aliases = Aliases(function)
        self.registers = context.machine.vector_registers

    def region(self, region: ir.Region) -> ir.Region:
        # Nothing is replaced, so a region without loops stays as it is.
        return super().region(region) if any(control(region)) else region

    def visit(self, node: ir.Node) -> None:
        node = self.descend(node)
        if isinstance(node, ir.For | ir.While):
            self.hoist(node)
        else:
            self.nodes.append(node)

    def hoist(self, loop: ir.For | ir.While) -> None:
        """A load, and whatever needs it, runs only if the loop does; the rest runs regardless."""
        varying, loaded = set(loop.body.params), set[ir.Value]()
        guarded: list[ir.Node] = []
        staying: list[ir.Node] = []
        written: set[Place] | None = None
        # Whether the first iteration is sure to come this far, and loads are worth moving.
        reached = not self.would_spill(loop)
        for node in loop.body.nodes:
            moves = varying.isdisjoint(node.operands) and type(node) in _PURE
            if type(node) is ir.Load and reached and varying.isdisjoint(node.operands):
                if written is None:
                    written, reached = self.aliases.writes(loop), not pauses(loop)
                moves = reached and not any(
                    touch.place.may_overlap(place)
                    for touch in self.aliases.touches(node)
                    for place in written
                )
            if not moves:
                varying.update(node.results)
                staying.append(node)
                reached = reached and (type(node) is ir.Compute or not may_fail(node))
            elif type(node) is ir.Load or not loaded.isdisjoint(node.operands):
                loaded.update(node.results)
                guarded.append(node)
            else:
                self.emit(node)
        self.counters["nodes_hoisted"] += len(loop.body.nodes) - len(staying)
        self.emit_after(guarded, with_regions(loop, [with_nodes(loop.body, staying)]))

    def would_spill(self, loop: ir.For | ir.While) -> bool:
        """More invariant loads than registers would only be copied to the stack."""
        varying, loads = set(loop.body.params), list[ir.Value]()
        for node in loop.body.nodes:
            if not varying.isdisjoint(node.operands) or type(node) not in (*_PURE, ir.Load):
                varying.update(node.results)
            elif type(node) is ir.Load:
                loads.append(node.result)
        vectors = sum(load.type.is_vector for load in loads)
        return vectors > self.registers or len(loads) > 2 * self.registers
