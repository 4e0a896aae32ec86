"""What passes share: copying nodes, and rebuilding a function one node at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, TypeVar

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, Type

NodeT = TypeVar("NodeT", bound=ir.Node)
Substitution = dict[ir.Value, ir.Value]


def changed(node: NodeT, **fields: Any) -> NodeT:
    """Like `dataclasses.replace`, at a fraction of the cost."""
    copy = object.__new__(type(node))
    copy.__dict__.update(node.__dict__, **fields)
    return copy


def with_nodes(region: ir.Region, nodes: Iterable[ir.Node]) -> ir.Region:
    """The region with other nodes, or the region itself if they are the same."""
    nodes = tuple(nodes)
    return region if nodes == region.nodes else ir.Region(region.params, nodes, region.yields)


def with_regions(node: NodeT, regions: Iterable[ir.Region]) -> NodeT:
    regions = tuple(regions)
    return node if regions == node.regions else changed(node, regions=regions)


def with_body(function: ir.Function, body: ir.Region) -> ir.Function:
    return function if body is function.body else ir.Function(function.name, body)


def substitute(values: tuple[ir.Value, ...], renamed: Substitution) -> tuple[ir.Value, ...]:
    return tuple(map(renamed.get, values, values))


def clone(node: NodeT, renamed: Substitution) -> NodeT:
    """A copy that defines fresh values, which it adds to `renamed`."""
    copy = changed(node, operands=substitute(node.operands, renamed))
    if node.regions:
        copy.__dict__["regions"] = tuple(clone_region(region, renamed) for region in node.regions)
    elif type(node) is ir.View:
        copy.__dict__["disjoint"] = False  # two copies of a view may be the same memory
    copy.__dict__["results"] = fresh(node.results, renamed)
    return copy


def clone_region(region: ir.Region, renamed: Substitution) -> ir.Region:
    params = fresh(region.params, renamed)
    nodes = tuple(clone(node, renamed) for node in region.nodes)
    return ir.Region(params, nodes, substitute(region.yields, renamed))


def fresh(values: tuple[ir.Value, ...], renamed: Substitution) -> tuple[ir.Value, ...]:
    copies = tuple([value.fresh() for value in values])
    renamed.update(zip(values, copies, strict=True))
    return copies


def keep_carried(node: NodeT, stays: Sequence[bool]) -> NodeT:
    """A loop or branch with only some of its results, and of the values that become them."""
    if all(stays):
        return node

    def kept(values: tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
        head = len(values) - len(stays)
        return values[:head] + tuple(compress(values[head:], stays))

    is_loop = not isinstance(node, ir.If)
    regions = tuple(
        ir.Region(kept(region.params) if is_loop else (), region.nodes, kept(region.yields))
        for region in node.regions
    )
    operands = kept(node.operands) if is_loop else node.operands
    return changed(node, results=kept(node.results), operands=operands, regions=regions)


def definitions(region: ir.Region) -> dict[ir.Value, ir.Node]:
    """The node that gives each result, at any depth."""
    found = {result: node for node in region.nodes for result in node.results}
    for node in region.nodes:
        for inner in node.regions:
            found.update(definitions(inner))
    return found


def control(region: ir.Region) -> Iterator[ir.Node]:
    """Every node that has regions, outer ones first. Far quicker than a whole walk."""
    for node in [node for node in region.nodes if node.regions]:
        yield node
        for inner in node.regions:
            yield from control(inner)


def loops(region: ir.Region) -> Iterator[ir.For]:
    return (node for node in control(region) if isinstance(node, ir.For))


def size(region: ir.Region) -> int:
    """The number of nodes, nested ones included."""
    return len(region.nodes) + sum(size(inner) for node in region.nodes for inner in node.regions)


def trip_count(loop: ir.For) -> int | None:
    start, stop, step = (integer(bound) for bound in loop.operands[:3])
    if start is None or stop is None or not step:
        return 0 if loop.start == loop.stop else None
    return max(0, -((start - stop) // step))


def integer(value: ir.Value) -> int | None:
    """The value of an integer or boolean literal whose lanes are all equal."""
    if type(value) is not ir.Const or value.type.is_float:
        return None
    number = value.number
    return None if number is None else int(number)


class Rewriter:
    """Walks a function in program order, keeping every node and region that does not change.

    A pass overrides `visit`, which emits any number of nodes in place of the one that it is given.
    """

    def __init__(self) -> None:
        self.replacements: Substitution = {}
        self.nodes: list[ir.Node] = []  # of the region being rebuilt
        self.origin = ir.NOWHERE  # of the node being visited, and so of those made for it

    def run(self, function: ir.Function) -> ir.Function:
        return with_body(function, self.region(function.body))

    def visit(self, node: ir.Node) -> None:
        """`node` has its operands replaced already, but its regions are untouched."""
        self.emit(self.descend(node))

    def region(self, region: ir.Region) -> ir.Region:
        with self.nested() as emitted:
            yields = self.inline(region)
        nodes = tuple(emitted)
        if nodes == region.nodes and yields == region.yields:
            return region
        return ir.Region(region.params, nodes, yields)

    @contextmanager
    def nested(self) -> Iterator[list[ir.Node]]:
        """Collects the nodes emitted inside, apart from the current region's."""
        outer, origin = self.nodes, self.origin
        self.nodes = []
        yield self.nodes
        self.nodes, self.origin = outer, origin

    def inline(self, region: ir.Region) -> tuple[ir.Value, ...]:
        """Visits a region's nodes as a part of the current region, and gives what it yields."""
        replacements, visit = self.replacements, self.visit
        untouched = replacements.keys().isdisjoint
        for node in region.nodes:
            if replacements and not untouched(node.operands):
                node = changed(node, operands=substitute(node.operands, replacements))
            self.origin = node.origin
            visit(node)
        return substitute(region.yields, replacements)

    def descend(self, node: NodeT) -> NodeT:
        """The node with its regions rewritten."""
        return with_regions(node, map(self.region, node.regions)) if node.regions else node

    def emit(self, node: ir.Node) -> None:
        self.nodes.append(node)

    def emit_after(self, preamble: Sequence[ir.Node], loop: ir.For | ir.While) -> None:
        """Emits a loop, after nodes that must run only if the loop runs at least once."""
        if not preamble or (isinstance(loop, ir.For) and trip_count(loop)):
            self.nodes += (*preamble, loop)
            return
        runs = loop.operands[0]
        if isinstance(loop, ir.For):
            runs = self.compute(Op.LT, BOOL, loop.start, loop.stop)
        inner = changed(loop, results=fresh(loop.results, {}))
        arms = ir.Region((), (*preamble, inner), inner.results), ir.Region((), (), loop.inits)
        self.emit(ir.If(loop.results, (runs,), arms, origin=loop.origin))

    def whole_trips(self, loop: ir.For, iterations: int) -> tuple[ir.Value, ir.Value]:
        """The step of a trip that runs several iterations, and where the last such trip ends."""
        type = loop.start.type
        step = integer(loop.step)
        stride: ir.Value = ir.Const(type, (step or 0) * iterations)
        if step is None:
            stride = self.compute(Op.MUL, type, loop.step, iterations)
        end = self.compute(Op.MAX, type, loop.stop, loop.start)
        rest = self.compute(Op.MOD, type, self.compute(Op.SUB, type, end, loop.start), stride)
        return stride, self.compute(Op.SUB, type, end, rest)

    def updated(self, node: NodeT) -> NodeT:
        """The node with its operands replaced."""
        if self.replacements.keys().isdisjoint(node.operands):
            return node
        return changed(node, operands=substitute(node.operands, self.replacements))

    def current(self, value: ir.Value) -> ir.Value:
        return self.replacements.get(value, value)

    def replace(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        """Makes every later use of `old` a use of `new`."""
        self.replacements.update(zip(old, new, strict=True))

    def compute(self, op: Op, type: Type, *operands: ir.Value | int) -> ir.Value:
        """Emits an operation. A plain integer stands for a literal of the result's type."""
        values = tuple(ir.Const(type, x) if isinstance(x, int) else x for x in operands)
        result = ir.Value(type)
        self.emit(ir.Compute((result,), values, op=op, origin=self.origin))
        return result
