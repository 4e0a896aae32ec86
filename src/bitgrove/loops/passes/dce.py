"""Removes what no store, check or call depends on, carried values and whole loops included."""

from collections.abc import Sequence

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import changed, with_body

EFFECTS = frozenset({ir.Store, ir.Call, ir.Check, ir.Assume, ir.Barrier})


def eliminate_dead_code(function: ir.Function, context: Context) -> ir.Function:
    return with_body(function, _Liveness(function, context).sweep(function.body, (), ()))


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

    def sweep(self, region: ir.Region, params: Sequence[bool], yields: Sequence[bool]) -> ir.Region:
        """`params` and `yields` say which of the last parameters and yields stay."""
        live, effectful, nodes = self.live, self.effectful, []
        for node in region.nodes:
            if node in effectful or not live.isdisjoint(node.results):
                nodes.append(self.sweep_control(node) if node.regions else node)
            else:
                self.counters["nodes_removed"] += 1
        if all(yields) and tuple(nodes) == region.nodes:
            return region
        return ir.Region(_keep(region.params, params), tuple(nodes), _keep(region.yields, yields))

    def sweep_control(self, node: ir.Node) -> ir.Node:
        used = [result in self.live for result in node.results]
        carried = () if isinstance(node, ir.If) else used
        regions = tuple(self.sweep(region, carried, used) for region in node.regions)
        if regions == node.regions:
            return node
        results, operands = _keep(node.results, used), _keep(node.operands, carried)
        return changed(node, results=results, operands=operands, regions=regions)


def _head(values: tuple[ir.Value, ...], carried: int) -> tuple[ir.Value, ...]:
    return values[: len(values) - carried]


def _keep(values: tuple[ir.Value, ...], flags: Sequence[bool]) -> tuple[ir.Value, ...]:
    head = _head(values, len(flags))
    return head + tuple(v for v, flag in zip(values[len(head) :], flags, strict=True) if flag)
