"""Fetches ahead of masked loads that follow a loop's counter.

Those come from short lists that lie end to end. The wrong guesses at their ends keep a CPU from
running far enough ahead to hide its memory's delay.
"""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import Rewriter, control, with_nodes, with_regions

_AHEAD_BYTES = 1024


def prefetch_lists(function: ir.Function, context: Context) -> ir.Function:
    return _Prefetcher(context).run(function)


class _Prefetcher(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.counters = context.counters

    def region(self, region: ir.Region) -> ir.Region:
        return super().region(region) if any(control(region)) else region

    def visit(self, node: ir.Node) -> None:
        node = self.descend(node)
        if isinstance(node, ir.For) and (streams := _streams(node.body)):
            counter = node.body.params[0]
            with self.nested() as hints:
                for buffer in streams:
                    at = self.compute(
                        Op.ADD, counter.type, counter, _AHEAD_BYTES // buffer.type.size
                    )
                    self.emit(ir.Prefetch((), (buffer, at)))
            self.counters["streams_prefetched"] += len(streams)
            node = with_regions(node, [with_nodes(node.body, (*hints, *node.body.nodes))])
        self.emit(node)


def _streams(body: ir.Region) -> list[ir.Buffer]:
    local = {result for node in body.nodes for result in node.results}
    loads = (node for node in body.nodes if isinstance(node, ir.Load) and node.mask is not None)
    buffers = (load.buffer for load in loads if load.index is body.params[0])
    return [buffer for buffer in dict.fromkeys(buffers) if buffer.read_only and buffer not in local]
