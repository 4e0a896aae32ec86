"""Superword-level parallelism: turns like operations in straight-line code into vector ones.

Stores to consecutive places seed a pack, and a pack's operands are packed in turn. Selects become
vector selects, loads become one load or a gather, and anything else is gathered from its scalars.
Each vector operation goes where the last of its scalars is. They stay, until DCE finds them dead.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from bitgrove.loops import ir
from bitgrove.loops.alias import Aliases, Touch, may_fail, pauses
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import RULES, Op
from bitgrove.loops.rewrite import changed, with_body, with_nodes, with_regions
from bitgrove.loops.types import U32

Pack = tuple[ir.Value, ...]

_MAX_CROSSED = 256  # accesses that one may move past, which bounds the time to check them


def pack_superwords(function: ir.Function, context: Context) -> ir.Function:
    aliases = Aliases(function)

    def rewrite(region: ir.Region) -> ir.Region:
        nodes = [with_regions(n, map(rewrite, n.regions)) if n.regions else n for n in region.nodes]
        return with_nodes(region, _Packer(nodes, aliases, context).run())

    return with_body(function, rewrite(function.body))


class _Packer:
    def __init__(self, nodes: Sequence[ir.Node], aliases: Aliases, context: Context) -> None:
        self.nodes = nodes
        self.aliases = aliases
        self.counters = context.counters
        self.lanes = U32.filling(context.machine.vector_bytes).lanes
        self.positions = {value: at for at, node in enumerate(nodes) for value in node.results}
        self.fences: list[int] = []  # no access moves past these
        self.touches: dict[int, list[Touch]] = {}
        for at, node in enumerate(nodes):
            if type(node) is not ir.Compute:
                if pauses(node) or may_fail(node):
                    self.fences.append(at)
                if touches := list(aliases.touches(node)):
                    self.touches[at] = touches
        self.accesses = list(self.touches)
        self.vectors: dict[Pack, ir.Value] = {}
        self.packed: set[ir.Value] = set()
        self.added: dict[int, list[ir.Node]] = defaultdict(list)  # after each position

    def run(self) -> Iterator[ir.Node]:
        seeds = [seed for seed in self.seeds() if self.may_sink(seed)]
        # Whether a load may sink depends on where the stores end up.
        for seed in seeds:
            touches = [touch for at in seed for touch in self.touches[at]]
            self.touches.update({at: touches if at == max(seed) else [] for at in seed})
        for seed in seeds:
            first = self.nodes[seed[0]]
            vector = self.vector(tuple(self.nodes[at].operands[2] for at in seed))
            self.added[max(seed)].append(changed(first, operands=(*first.operands[:2], vector)))
            self.counters["stores_packed"] += len(seed)
        removed = {at for seed in seeds for at in seed}
        yield from self.added.get(-1, ())
        for at, node in enumerate(self.nodes):
            if at not in removed:
                yield node
            yield from self.added.get(at, ())

    def seeds(self) -> Iterator[list[int]]:
        """The positions of stores to a vector's worth of consecutive places, in their order."""
        rows: dict[Hashable, dict[int, int]] = defaultdict(dict)
        repeats: dict[Hashable, int] = defaultdict(int)
        for at in self.accesses:
            node = self.nodes[at]
            if type(node) is ir.Store and _moves_one_element(node, node.value):
                terms, offset = self.aliases.sum(node.index)
                row = node.buffer, terms, bisect_left(self.fences, at)
                repeats[row, offset] += 1
                rows[row, repeats[row, offset]][offset] = at
        for stores in rows.values():
            for first in sorted(stores):
                run = range(first, first + self.lanes)
                if self.lanes > 1 and all(offset in stores for offset in run):
                    yield [stores.pop(offset) for offset in run]

    def may_sink(self, positions: Sequence[int]) -> bool:
        """Whether these accesses may all happen at the last of them."""
        last = max(positions)
        if bisect_left(self.fences, min(positions)) != bisect_left(self.fences, last):
            return False
        for at in positions:
            for touch in self.touches.get(at, ()):
                start, stop = bisect_right(self.accesses, at), bisect_left(self.accesses, last)
                if stop - start > _MAX_CROSSED or any(
                    touch.conflicts(other)
                    for crossed in self.accesses[start:stop]
                    for other in self.touches[crossed]
                ):
                    return False
        return True

    def vector(self, root: Pack) -> ir.Value:
        """Packs operands first, without recursion: chains are as long as unrolling makes them."""
        plans: dict[Pack, list[Pack] | None] = {}
        stack = [root]
        while stack:
            pack = stack[-1]
            if pack not in self.vectors and pack not in plans:
                plans[pack] = self.plan(pack)
                stack += plans[pack] or ()
            elif stack.pop() not in self.vectors:
                self.vectors[pack] = self.build(pack, plans[pack])
        return self.vectors[root]

    def plan(self, pack: Pack) -> list[Pack] | None:
        """The packs that one vector operation for `pack` needs, or None if there is none."""
        if len(set(pack)) < len(pack) or not all(value in self.positions for value in pack):
            return None
        positions = [self.positions[value] for value in pack]
        nodes = [self.nodes[at] for at in positions]
        first = nodes[0]
        if _shape(first) is None or any(_shape(node) != _shape(first) for node in nodes):
            return None
        operands = list(zip(*(node.operands for node in nodes), strict=True))
        if type(first) is ir.Load:
            if not self.may_sink(positions):
                return None
            return [] if self.are_consecutive(operands[1]) else [operands[1]]
        # A recurrence would otherwise be packed again at every shift.
        if not self.packed.isdisjoint(pack):
            return None
        self.packed.update(pack)
        return operands

    def are_consecutive(self, indices: Pack) -> bool:
        sums = [self.aliases.sum(index) for index in indices]
        return all(each == (sums[0].terms, sums[0].constant + k) for k, each in enumerate(sums))

    def build(self, pack: Pack, plan: list[Pack] | None) -> ir.Value:
        vector = ir.Value(pack[0].type.times(self.lanes), pack[0].name)
        node: ir.Node
        if plan is not None:
            like = self.nodes[self.positions[pack[0]]]
            operands = tuple(self.vectors[operand] for operand in plan)
            if type(like) is ir.Load:
                self.counters["gathers_made" if plan else "vector_loads_made"] += 1
                operands = (like.buffer, *(operands or [like.index]))
            node = changed(like, results=(vector,), operands=operands)
            self.counters["operations_packed"] += self.lanes
        elif all(isinstance(value, ir.Const) for value in pack):
            return ir.Const(vector.type, [v.data for v in pack if isinstance(v, ir.Const)])
        elif len(set(pack)) == 1:
            node = ir.Compute((vector,), pack[:1], op=Op.SPLAT)
        else:
            node = ir.Compute((vector,), pack, op=Op.PACK)
        self.added[max(self.positions.get(value, -1) for value in pack)].append(node)
        return vector


def _moves_one_element(node: ir.Load | ir.Store, value: ir.Value) -> bool:
    return node.mask is None and value.type == node.buffer.type


def _shape(node: ir.Node) -> Hashable | None:
    """What the scalars of one vector operation have in common."""
    if type(node) is ir.Compute and RULES[node.op].lanewise:
        return node.op, node.operands[0].type
    if type(node) is ir.Load and _moves_one_element(node, node.result):
        return node.buffer, node.index.type
    return None
