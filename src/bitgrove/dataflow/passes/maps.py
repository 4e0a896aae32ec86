"""Map fusion."""

from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.loops.driver import Context


def fuse_maps(graph: g.Graph, context: Context) -> g.Graph:
    """A map whose only user is another map becomes steps of that one."""
    absorbed = {
        node
        for node, users in g.users(graph).items()
        if isinstance(node, g.Map)
        and node not in graph.outputs
        and len(users) == 1
        and isinstance(users[0], g.Map)
    }
    context.counters["fused"] += len(absorbed)
    done: dict[g.Node, g.Node] = {}
    for node in graph.nodes:
        if node not in absorbed:
            fused = _composite(node, absorbed) if isinstance(node, g.Map) else node
            done[node] = g.with_operands(fused, [done[operand] for operand in fused.operands])
    return replace(graph, outputs=tuple(done[output] for output in graph.outputs))


def _composite(last: g.Map, absorbed: set[g.Map]) -> g.Map:
    inside = g.walk([last], lambda node: node.operands if node is last or node in absorbed else ())
    operands = [node for node in inside if node is not last and node not in absorbed]
    position = {operand: k for k, operand in enumerate(operands)}
    steps: list[g.MapStep] = []
    for node in inside:
        if isinstance(node, g.Map) and node not in position:
            places = [position[operand] for operand in node.operands]
            for step in node.steps:
                places.append(len(operands) + len(steps))
                steps.append(step._replace(operands=tuple(places[k] for k in step.operands)))
            position[node] = places[-1]
    return replace(last, operands=tuple(operands), steps=tuple(steps))
