"""BufIR: gives stored values their places in the arena.

Scratch is allocated outside every loop that its size does not depend on, and buffers whose
lifetimes do not meet become views of one allocation, so that a kernel keeps reusing warm memory.
"""

from dataclasses import dataclass, field

from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import changed, control, integer, with_body, with_nodes, with_regions
from bitgrove.loops.types import I64, U8
from bitgrove.loops.verifier import MalformedError


def place_buffers(function: ir.Function, context: Context) -> ir.Function:
    regions = [function.body, *(inner for node in control(function.body) for inner in node.regions)]
    if not any(type(node) is ir.Alloc for region in regions for node in region.nodes):
        return function
    hoisted = with_body(function, _hoist(function.body, context))
    return with_body(function, _Sharer(hoisted, context).region(hoisted.body))


def verify_buffers(function: ir.Function) -> None:
    """In BufIR no loop allocates what it could have been given."""
    if any(_invariant_allocations(node) for node in control(function.body)):
        raise MalformedError(f"in {function.name}: a loop allocates the same size every time")


def _invariant_allocations(node: ir.Node) -> list[ir.Node]:
    if not isinstance(node, ir.For | ir.While):
        return []
    allocations: list[ir.Node] = [each for each in node.body.nodes if type(each) is ir.Alloc]
    if not allocations:
        return []
    local = {*node.body.params, *(value for each in node.body.nodes for value in each.results)}
    return [each for each in allocations if local.isdisjoint(each.operands)]


def _hoist(region: ir.Region, context: Context) -> ir.Region:
    nodes: list[ir.Node] = []
    for node in region.nodes:
        if node.regions:
            node = with_regions(node, (_hoist(inner, context) for inner in node.regions))
            if moving := _invariant_allocations(node):
                nodes += moving
                (body,) = node.regions
                node = with_regions(
                    node, [with_nodes(body, (n for n in body.nodes if n not in moving))]
                )
                if isinstance(node, ir.For):
                    node = changed(node, parallel=False)  # its iterations now share the scratch
                context.counters["allocations_hoisted"] += len(moving)
        nodes.append(node)
    return with_nodes(region, nodes)


@dataclass
class _Slot:
    """Allocations that take turns in the memory of the first."""

    members: list[ir.Node]
    lifetimes: list[range] = field(default_factory=list)

    def takes(self, allocation: ir.Node, lifetime: range) -> bool:
        if any(
            other.start < lifetime.stop and lifetime.start < other.stop for other in self.lifetimes
        ):
            return False
        first = self.members[0]
        if _bytes(first) is not None and _bytes(allocation) is not None:
            return True
        is_no_wider = allocation.result.type.size <= first.result.type.size
        return allocation.operands == first.operands and is_no_wider


def _bytes(allocation: ir.Node) -> int | None:
    extent = integer(allocation.operands[0])
    return None if extent is None else extent * allocation.result.type.size


class _Sharer:
    def __init__(self, function: ir.Function, context: Context) -> None:
        self.counters = context.counters
        self.aliases = Aliases(function)

    def region(self, region: ir.Region) -> ir.Region:
        placed: dict[ir.Node, list[ir.Node]] = {}
        for slot in self.slots(region):
            if len(slot.members) > 1:
                placed |= self.share(slot.members)
        nodes = (
            with_regions(each, map(self.region, each.regions)) if each.regions else each
            for node in region.nodes
            for each in placed.get(node, (node,))
        )
        return with_nodes(region, nodes)

    def slots(self, region: ir.Region) -> list[_Slot]:
        allocations = [node for node in region.nodes if type(node) is ir.Alloc]
        lifetimes = self.lifetimes(region) if len(allocations) > 1 else {}
        slots: list[_Slot] = []
        for allocation in allocations:
            lifetime = lifetimes.get(allocation.result, range(0))
            slot = next((slot for slot in slots if slot.takes(allocation, lifetime)), None)
            if slot is None:
                slots.append(slot := _Slot([]))
            slot.members.append(allocation)
            slot.lifetimes.append(lifetime)
        return slots

    def lifetimes(self, region: ir.Region) -> dict[ir.Value, range]:
        """The positions from the first node that touches each buffer to the last."""
        found: dict[ir.Value, range] = {}
        for position, node in enumerate(region.nodes):
            for each in (node, *(n for inner in node.regions for n in inner.walk())):
                for value in each.operands if isinstance(each, ir.Access | ir.Call) else ():
                    if type(value) is ir.Buffer:
                        root = self.aliases.root(value)
                        found[root] = range(
                            found[root].start if root in found else position, position + 1
                        )
        return found

    def share(self, members: list[ir.Node]) -> dict[ir.Node, list[ir.Node]]:
        first, sizes = members[0], [_bytes(member) or 0 for member in members]
        memory, extent = ir.Buffer(first.result.type, "shared"), first.operands[0]
        if _bytes(first) is not None:
            memory, extent = ir.Buffer(U8, "shared", extent=max(sizes)), ir.Const(I64, max(sizes))
        placed: dict[ir.Node, list[ir.Node]] = {
            member: [ir.View(member.results, (memory, ir.Const(I64, 0)), origin=member.origin)]
            for member in members
        }
        placed[first].insert(0, ir.Alloc((memory,), (extent,), origin=first.origin))
        self.counters["buffers_shared"] += len(members) - 1
        return placed
