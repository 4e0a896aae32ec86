"""Removes what no store, check or call depends on, carried values and whole loops included."""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import keep_carried, with_body, with_nodes, with_regions

EFFECTS = frozenset({ir.Store, ir.Prefetch, ir.Call, ir.Check, ir.Assume, ir.Barrier})


def eliminate_dead_code(function: ir.Function, context: Context) -> ir.Function:
    return with_body(function, _Liveness(function, context).sweep(function.body))


class _Liveness:
    def __init__(self, function: ir.Function, context: Context) -> None:
        self.counters = context.counters
        self.needs: dict[ir.Value, tuple[ir.Value, ...]] = {}
        self.effectful: set[ir.Node] = set()
        self.pending: list[ir.Value] = []
        self.live: set[ir.Value] = set()
        self.survey(function.body)
        while self.pending:
            value = self.pending.pop()
            if value in self.needs:
                self.live.add(value)
                self.pending += self.needs.pop(value)

    def survey(self, region: ir.Region) -> bool:
        """Notes what each value needs, and tells whether the region has an effect."""
        before = len(self.effectful)
        for node in region.nodes:
            if node.regions:
                self.survey_control(node)
            elif type(node) in EFFECTS:
                self.effectful.add(node)
                self.pending += node.operands
            else:
                self.needs[node.results[0]] = node.operands
        return len(self.effectful) > before

    def survey_control(self, node: ir.Node) -> None:
        count = len(node.results)
        if isinstance(node, ir.If):
            steering = node.operands
            sources = zip(*(arm.yields for arm in node.regions), strict=True)
            for result, yields in zip(node.results, sources, strict=True):
                self.needs[result] = steering + yields
        else:
            (body,) = node.regions
            steering = _head(node.operands, count) + _head(body.yields, count)
            for back in range(-count, 0):
                self.needs[node.results[back]] = (body.params[back],)
                needs = node.results[back], node.operands[back], body.yields[back], *steering
                self.needs[body.params[back]] = needs
        if sum(map(self.survey, node.regions)):
            self.effectful.add(node)
            self.pending += steering

    def sweep(self, region: ir.Region) -> ir.Region:
        live, effectful, nodes = self.live, self.effectful, []
        for node in region.nodes:
            if node not in effectful and live.isdisjoint(node.results):
                self.counters["nodes_removed"] += 1
                continue
            if node.regions:
                node = keep_carried(node, [result in live for result in node.results])
                node = with_regions(node, map(self.sweep, node.regions))
            nodes.append(node)
        return with_nodes(region, nodes)


def _head(values: tuple[ir.Value, ...], carried: int) -> tuple[ir.Value, ...]:
    return values[: len(values) - carried]
