"""Import inlining."""

from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.loops.driver import Context

INLINE_LIMIT = 200


def inline_imports(graph: g.Graph, context: Context) -> g.Graph:
    """Inlines every import but a large elementwise one along some axis, which is called in blocks.

    A fragment with axes of its own has loops that must fuse with its caller's, whatever its size.
    """
    expansions: dict[g.Node, tuple[g.Node, ...]] = {}

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, g.Import):
            site = replace(node, body=inline_imports(node.body, context))
            if site.axes and _size(site.body) > int(context.options["limit"]):
                context.counters["called"] += 1
                return site
            context.counters["inlined"] += 1
            expansions[node] = _expand(site)
        if isinstance(node, g.Result) and node.operand in expansions:
            return expansions[node.operand][node.position]
        return node

    return g.rewrite(graph, rule)


def _size(body: g.Graph) -> int:
    return sum(len(node.steps) for node in body.nodes if isinstance(node, g.Map))


def _expand(site: g.Import) -> tuple[g.Node, ...]:
    """The body's outputs in the caller's terms."""

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, g.Parameter):
            return site.operands[node.position]
        if isinstance(node, g.Constant):
            return g.broadcast(node, site.axes)
        return replace(node, axes=site.axes) if site.axes else node

    return g.rewrite(site.body, rule).outputs
