"""Folds constants, applies exact identities and removes control flow whose outcome is known."""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import COMMUTATIVE, Op
from bitgrove.loops.passes.identities import FOR_FLOATS, FOR_INTEGERS, fold
from bitgrove.loops.ranges import Ranges, within
from bitgrove.loops.rewrite import (
    Rewriter,
    Substitution,
    changed,
    integer,
    keep_carried,
    substitute,
    trip_count,
)
from bitgrove.loops.types import Type


def simplify(function: ir.Function, context: Context) -> ir.Function:
    return _Simplifier(function, context).run(function)


class _Simplifier(Rewriter):
    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        self.ranges = Ranges()
        self.computed: dict[ir.Value, ir.Compute] = {}
        self.unchanged: Substitution = {}
        _find_unchanged(function.body, self.unchanged)
        # Values that an assumption fixes. Only arithmetic sees the literal: a load through such a
        # value is the tree-level cache's to replace.
        self.assumed: Substitution = {}

    def made_by(self, value: ir.Value, op: Op) -> tuple[ir.Value, ...] | None:
        node = self.computed.get(value)
        return node.operands if node and node.op is op else None

    def compute(self, op: Op, type: Type, *operands: ir.Value | int) -> ir.Value:
        """Simplifies what an identity builds, too."""
        result = super().compute(op, type, *operands)
        self.visit(self.nodes.pop())
        return self.replacements.get(result, result)

    def visit(self, node: ir.Node) -> None:
        if type(node) is ir.Compute:
            self.operation(node)
        elif isinstance(node, ir.Load | ir.Store):
            self.access(node)
        elif isinstance(node, ir.For | ir.While):
            self.loop(node)
        elif isinstance(node, ir.If):
            self.branch(node)
        elif isinstance(node, ir.Assume):
            self.assumption(node)
        elif isinstance(node, ir.Check) and integer(node.operands[0]):
            self.counters["checks_removed"] += 1
        else:
            self.emit(node)

    def operation(self, node: ir.Compute) -> None:
        if self.assumed and not self.assumed.keys().isdisjoint(node.operands):
            node = changed(node, operands=substitute(node.operands, self.assumed))
        result, first = node.results[0], node.operands[0]
        on_floats = first.type.kind == "f"
        simpler: ir.Value | None = None
        if type(first) is ir.Const:
            simpler = fold(node)
            if simpler is None and node.op in COMMUTATIVE and not on_floats:
                node = changed(node, operands=node.operands[::-1])
        if simpler is None and (rule := (FOR_FLOATS if on_floats else FOR_INTEGERS).get(node.op)):
            simpler = rule(self, result.type, *node.operands)
        if simpler is None and not on_floats and self.has_known_input(node):
            self.ranges.learn(node)
            low, high = self.ranges[result]
            if low == high:
                simpler = ir.Const(result.type, low)
        if simpler is None:
            self.computed[result] = node
            self.nodes.append(node)
        else:
            self.replacements[result] = simpler
            self.counters["operations_simplified"] += 1

    def has_known_input(self, node: ir.Compute) -> bool:
        """Ranges cost time, and tell next to nothing about operations on unknown vectors."""
        return node.operands[0].type.lanes == 1 or type(node.operands[-1]) is ir.Const

    def access(self, node: ir.Load | ir.Store) -> None:
        mask = node.mask
        enabled = None if mask is None else integer(mask)
        if enabled is None:
            self.nodes.append(node)
            return
        self.counters["masks_removed"] += 1
        if enabled:
            self.emit(changed(node, operands=node.operands[:-1]))
        else:
            self.replace(node.results, [ir.Const(result.type, 0) for result in node.results])

    def assumption(self, node: ir.Assume) -> None:
        if within(self.ranges[node.operands[0]], (node.low, node.high)):
            self.replace(node.results, node.operands)
            self.counters["checks_removed"] += 1
            return
        self.keep(node)
        if node.low == node.high:
            self.assumed[node.result] = ir.Const(node.result.type, node.low)

    def branch(self, node: ir.If) -> None:
        if (known := integer(node.operands[0])) is not None:
            self.replace(node.results, self.inline(node.regions[0 if known else 1]))
            self.counters["branches_removed"] += 1
            return
        node = self.descend(node)
        first, second = node.regions
        differs = [a != b for a, b in zip(first.yields, second.yields, strict=True)]
        for result, value, stays in zip(node.results, first.yields, differs, strict=True):
            if not stays:
                self.replacements[result] = value
        self.keep(keep_carried(node, differs))

    def loop(self, node: ir.For | ir.While) -> None:
        trips = self.trips(node)
        if trips == 0:
            self.replace(node.results, node.inits)
        elif trips == 1:
            self.replace(node.body.params, (node.operands[0], *node.inits))
            self.replace(node.results, self.inline(node.body))
        else:
            changes = [result not in self.unchanged for result in node.results]
            for back in range(-len(changes), 0):
                if not changes[back]:
                    pair = node.results[back], node.body.params[back]
                    self.replace(pair, [node.operands[back]] * 2)
                    self.counters["carried_values_removed"] += 1
            if isinstance(node, ir.For):
                self.ranges.enter(node)
            self.keep(self.descend(keep_carried(node, changes)))
            return
        self.counters["loops_removed"] += 1

    def trips(self, loop: ir.For | ir.While) -> int | None:
        if isinstance(loop, ir.While):
            return 0 if integer(loop.operands[0]) == 0 else None
        return 0 if self.ranges[loop.start][0] >= self.ranges[loop.stop][1] else trip_count(loop)

    def keep(self, node: ir.Node) -> None:
        self.ranges.learn(node)
        self.emit(node)


def _find_unchanged(region: ir.Region, same: Substitution) -> None:
    """Maps each result that a loop or branch merely passes through to the value that went in."""
    for node in region.nodes:
        if not node.regions:
            continue
        for inner in node.regions:
            _find_unchanged(inner, same)
        yields = [substitute(inner.yields, same) for inner in node.regions]
        for back in range(-len(node.results), 0):
            value = yields[0][back]
            if isinstance(node, ir.If):
                if value == yields[1][back]:
                    same[node.results[back]] = value
            elif value in (node.regions[0].params[back], init := node.operands[back]):
                same[node.results[back]] = same.get(init, init)
