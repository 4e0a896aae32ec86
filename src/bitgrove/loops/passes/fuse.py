"""Fuses loops over the same axis and bounds, moving aside the nodes that stand between them.

Fusion runs iteration i of the second loop before iteration i + 1 of the first. That is safe if
they share memory only within an iteration, and the second needs nothing that the first finishes.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Touch, may_fail, moved, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import (
    Rewriter,
    changed,
    control,
    integer,
    loops,
    with_body,
    with_nodes,
    with_regions,
)

_MAX_CANDIDATES = 8  # earlier loops that one loop is tried against


def fuse_loops(function: ir.Function, context: Context) -> ir.Function:
    axes = [loop.origin.axis for loop in loops(function.body) if loop.origin.axis]
    if len(set(axes)) == len(axes):
        return function
    fuser = _Fuser(function, context)
    body = fuser.region(function.body)
    return function if body is function.body else fuser.renamer.run(with_body(function, body))


class _Numbering:
    """Gives equal numbers to values that are equal in the same iteration of sibling loops."""

    def __init__(self, function: ir.Function) -> None:
        self.numbers: dict[ir.Value, int] = {}
        self.known: dict[Hashable, int] = {}
        self.is_steady = not any(map(pauses, function.body.nodes))
        self.region(function.body, 0)

    def __call__(self, *values: ir.Value) -> tuple[Hashable, ...]:
        return tuple(self.numbers.get(value, value) for value in values)

    def region(self, region: ir.Region, depth: int) -> None:
        for node in region.nodes:
            if isinstance(node, ir.For):
                self.name(node.body.params[0], depth)
            elif isinstance(node, ir.Compute):
                self.name(node.result, (node.op, node.result.type, self(*node.operands)))
            elif isinstance(node, ir.View) or (
                isinstance(node, ir.Load) and node.buffer.read_only and self.is_steady
            ):
                self.name(
                    node.result, (type(node).__name__, node.result.type, self(*node.operands))
                )
            for inner in node.regions:
                self.region(inner, depth + 1)

    def name(self, value: ir.Value, key: Hashable) -> None:
        self.numbers[value] = self.known.setdefault(key, len(self.known))


@dataclass(frozen=True)
class _Site:
    """An access inside a loop, and the loops and branches that lead to it."""

    node: ir.Node
    touch: Touch
    path: tuple[Hashable, ...]


class _Summary:
    def __init__(self, node: ir.Node, aliases: Aliases) -> None:
        self.node = node
        self.touches = set(aliases.touches(node))
        self.pauses, self.may_fail = pauses(node), may_fail(node)
        inside = [inner for region in node.regions for inner in region.walk()]
        self.nodes = [node, *inside]
        regions = [region for each in self.nodes for region in each.regions]
        self.uses = {v for each in self.nodes for v in each.operands}
        self.uses.update(*(region.yields for region in regions))
        self.defines = {v for each in inside for v in each.results}
        self.defines.update(*(region.params for region in regions))

    def depends_on(self, earlier: "_Summary") -> bool:
        return self.must_follow(earlier) or any(
            a.conflicts(b) for a in self.touches for b in earlier.touches
        )

    def must_follow(self, earlier: "_Summary") -> bool:
        """Whether it needs all of `earlier` done, for a reason other than shared memory."""
        if self.pauses or earlier.pauses or not self.uses.isdisjoint(earlier.node.results):
            return True
        # A check may be what makes a later access safe.
        return earlier.may_fail and (self.follows_data if earlier.node.regions else self.has_access)

    @cached_property
    def has_access(self) -> bool:
        return any(isinstance(node, ir.Access | ir.Call | ir.Alloc) for node in self.nodes)

    @cached_property
    def follows_data(self) -> bool:
        """Whether what it loads decides where it reads or writes, or for how long."""
        if not isinstance(self.node, ir.For):
            return self.has_access
        loaded: set[ir.Value] = set()
        for node in self.nodes:
            steering = node.operands[: 3 if isinstance(node, ir.For) else 2]
            steers = isinstance(node, ir.Access | ir.View | ir.Attach | ir.Alloc | ir.For)
            if isinstance(node, ir.Call | ir.While) or (steers and not loaded.isdisjoint(steering)):
                return True
            if isinstance(node, ir.For):
                loaded.update(node.body.params[1:])
            if type(node) is ir.Load or node.regions or not loaded.isdisjoint(node.operands):
                loaded.update(node.results)
        return False


class _Fuser:
    def __init__(self, function: ir.Function, context: Context) -> None:
        self.counters = context.counters
        self.aliases = Aliases(function)
        self.number = _Numbering(function)
        self.summaries: dict[ir.Node, _Summary] = {}
        self.renamer = Rewriter()  # applied at the end, to merge the counters

    def summary(self, node: ir.Node) -> _Summary:
        if node not in self.summaries:
            self.summaries[node] = _Summary(node, self.aliases)
        return self.summaries[node]

    def region(self, region: ir.Region) -> ir.Region:
        if not any(control(region)):
            return region
        nodes: list[ir.Node] = []
        for node in region.nodes:
            if not (isinstance(node, ir.For) and node.origin.axis and self.absorb(nodes, node)):
                nodes.append(node)
        # Fusing two loops has made siblings of the loops inside them.
        return with_nodes(region, (with_regions(n, map(self.region, n.regions)) for n in nodes))

    def absorb(self, nodes: list[ir.Node], loop: ir.For) -> bool:
        """Fuses `loop` into one of the nodes before it, if it can."""
        key = self.key(loop)
        matches = [
            (at, n) for at, n in enumerate(nodes) if type(n) is ir.For and self.key(n) == key
        ]
        for at, first in reversed(matches[-_MAX_CANDIDATES:]):
            before: list[ir.Node] = []
            after = [self.summary(first)]
            for summary in map(self.summary, nodes[at + 1 :]):
                if any(map(summary.depends_on, after)):
                    after.append(summary)
                else:
                    before.append(summary.node)
            if self.may_fuse(first, loop) and not any(
                map(self.summary(loop).depends_on, after[1:])
            ):
                nodes[at:] = *before, self.fused(first, loop), *(each.node for each in after[1:])
                return True
        return False

    def key(self, loop: ir.For) -> Hashable:
        return loop.origin.axis, self.number(*loop.operands[:3]), loop.unroll, loop.vectorise

    def fused(self, first: ir.For, second: ir.For) -> ir.For:
        a, b = first.body, second.body
        self.renamer.replace(b.params[:1], a.params[:1])
        self.counters["loops_fused"] += 1
        return changed(
            first,
            results=first.results + second.results,
            operands=first.operands + second.inits,
            regions=(ir.Region(a.params + b.params[1:], a.nodes + b.nodes, a.yields + b.yields),),
            parallel=first.parallel and second.parallel,
            unit_stride=first.unit_stride and second.unit_stride,
        )

    def may_fuse(self, first: ir.For, second: ir.For) -> bool:
        if self.summary(second).must_follow(self.summary(first)):
            return False
        earlier, later = list(self.sites(first.body, ())), list(self.sites(second.body, ()))
        return all(
            self.same_place(a, b) and (self.owns(first, a, b) or self.owns(second, b, a))
            for a in earlier
            for b in later
            if (a.touch.writes or b.touch.writes)
            and a.touch.place.area.may_overlap(b.touch.place.area)
        )

    def sites(self, region: ir.Region, path: tuple[Hashable, ...]) -> Iterator[_Site]:
        for node in region.nodes:
            if not node.regions:
                yield from (_Site(node, touch, path) for touch in self.aliases.touches(node))
            for arm, inner in enumerate(node.regions):
                step = (
                    node if isinstance(node, ir.While) else (arm, self.number(*node.operands[:3]))
                )
                yield from self.sites(inner, (*path, step))

    def same_place(self, a: _Site, b: _Site) -> bool:
        return (
            isinstance(a.node, ir.Load | ir.Store)
            and isinstance(b.node, ir.Load | ir.Store)
            and self.number(*a.node.operands[:2]) == self.number(*b.node.operands[:2])
            and moved(a.node).type.nbytes == moved(b.node).type.nbytes
        )

    def owns(self, loop: ir.For, site: _Site, other: _Site) -> bool:
        """Whether the place that both sites name belongs to one iteration alone."""
        assert isinstance(site.node, ir.Load | ir.Store)
        # A parallel loop promises this of what it writes, if it writes whenever the other touches.
        is_sure = site.node.mask is None and other.path[: len(site.path)] == site.path
        if loop.parallel and site.touch.writes and is_sure:
            return True
        _, start, size = site.touch.place
        inside = self.summary(loop).defines
        moving = [term for term in start.terms if term[0] in inside] if start else []
        return (
            len(moving) == 1
            and self.renamer.current(moving[0][0]) is loop.body.params[0]
            and abs(moving[0][1]) * (integer(loop.step) or 1) >= size
        )
