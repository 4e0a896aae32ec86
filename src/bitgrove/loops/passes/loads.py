"""Replaces a load with the value last stored to, or loaded from, the same place."""

from collections.abc import Hashable

from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Place, PlaceMap, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import Rewriter


def eliminate_loads(function: ir.Function, context: Context) -> ir.Function:
    return _Forwarder(function, context).run(function)


class _Forwarder(Rewriter):
    """What a region learns ends with it, and what it forgets stays forgotten."""

    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        self.aliases = Aliases(function)
        self.contents: PlaceMap[ir.Value] = PlaceMap()
        self.constants: dict[Hashable, ir.Value] = {}  # loads from read-only buffers
        self.sources: dict[ir.Value, Place] = {}
        self.learnt_places: list[Place] = []
        self.learnt_constants: list[Hashable] = []

    def region(self, region: ir.Region) -> ir.Region:
        outer = self.learnt_places, self.learnt_constants
        self.learnt_places, self.learnt_constants = [], []
        region = super().region(region)
        for place in self.learnt_places:
            self.contents.remove(place)
        for key in self.learnt_constants:
            self.constants.pop(key, None)
        self.learnt_places, self.learnt_constants = outer
        return region

    def visit(self, node: ir.Node) -> None:
        if type(node) is ir.Compute or type(node) is ir.View:
            self.aliases.redefine(node)
            self.nodes.append(node)
        elif type(node) is ir.Load:
            self.load(node)
        elif type(node) is ir.Store:
            self.store(node)
        elif type(node) is ir.Assume:
            # Later loads of the same place get the value that carries the assumption.
            place = self.sources.get(node.operands[0])
            if place and self.contents.get(place) is node.operands[0]:
                self.remember(place, node.result)
            self.emit(node)
        else:
            if type(node) is not ir.If:
                self.forget_changes(node)
            self.emit(self.descend(node))

    def load(self, node: ir.Load) -> None:
        result = node.results[0]
        known: ir.Value | None = None
        if node.buffer.read_only:
            key = node.operands, result.type
            known = self.constants.get(key)
            if known is None:
                self.constants[key] = result
                self.learnt_constants.append(key)
        elif node.mask is None:
            place = self.aliases.place(node)
            known = self.contents.get(place)
            if known is None or known.type != result.type:
                known, self.sources[result] = None, place
                self.remember(place, result)
        if known is None:
            self.nodes.append(node)
        else:
            self.replacements[result] = known
            self.counters["loads_removed"] += 1

    def store(self, node: ir.Store) -> None:
        place = self.aliases.place(node)
        self.contents.forget_overlapping(place)
        if node.mask is None:
            self.remember(place, node.value)
        self.emit(node)

    def remember(self, place: Place, value: ir.Value) -> None:
        self.contents.put(place, value)
        self.learnt_places.append(place)

    def forget_changes(self, node: ir.Node) -> None:
        if (self.contents or self.constants) and pauses(node):
            self.contents.clear()
            self.constants.clear()
        if self.contents:
            for place in self.aliases.writes(node):
                self.contents.forget_overlapping(place)
