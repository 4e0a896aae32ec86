"""Removes stores that are overwritten unread, and stores to scratch that nothing loads.

The second kind is how a value comes to be streamed: once fusion has put its store and its loads
in one iteration, and load elimination has forwarded it, its buffer goes.
"""

from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, PlaceMap, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import with_body, with_nodes, with_regions


def eliminate_dead_stores(function: ir.Function, context: Context) -> ir.Function:
    return with_body(function, _Sweeper(function, context).region(function.body))


class _Sweeper:
    def __init__(self, function: ir.Function, context: Context) -> None:
        self.counters = context.counters
        self.aliases = Aliases(function)
        self.unread = {v for v, node in self.aliases.definitions.items() if type(node) is ir.Alloc}
        for node in function.body.walk() if self.unread else ():
            if type(node) is ir.Load or type(node) is ir.Call:
                buffers = (value for value in node.operands if isinstance(value, ir.Buffer))
                self.unread.difference_update(map(self.aliases.root, buffers))
        self.counters["buffers_streamed"] += len(self.unread)

    def region(self, region: ir.Region) -> ir.Region:
        overwritten: PlaceMap[bool] = PlaceMap()
        kept: list[ir.Node] = []
        for node in reversed(region.nodes):
            if type(node) is ir.Store:
                place = self.aliases.place(node)
                if place.area.root in self.unread or overwritten.get(place):
                    self.counters["stores_removed"] += 1
                    continue
                if node.mask is None:
                    overwritten.put(place, True)
            elif type(node) is not ir.Compute:
                node = with_regions(node, map(self.region, node.regions))
                if overwritten:
                    self.note_reads(node, overwritten)
            kept.append(node)
        return with_nodes(region, reversed(kept))

    def note_reads(self, node: ir.Node, overwritten: PlaceMap[bool]) -> None:
        if pauses(node):
            overwritten.clear()
        for touch in self.aliases.touches(node):
            # A callee may read whatever it may write.
            if not touch.writes or touch.place.start is None:
                overwritten.forget_overlapping(touch.place)
