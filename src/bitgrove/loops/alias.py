"""Alias analysis: which bytes a node touches, and whether two nodes may touch the same ones.

An address is a root buffer plus a sum of scaled values plus a constant. Two places are apart if
their roots differ, if they lie in disjoint views, or if only their constants differ, by enough.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import definitions, integer

T = TypeVar("T")
Terms = frozenset[tuple[ir.Value, int]]  # values with their factors

_NO_TERMS: Terms = frozenset()
_MAX_DEPTH = 12  # of the arithmetic that is looked through


class Sum(NamedTuple):
    terms: Terms
    constant: int

    def plus(self, other: Sum, factor: int = 1) -> Sum:
        terms = self.terms
        if factor == 1 and not terms:
            terms = other.terms
        elif other.terms:
            factors = dict(terms)
            for value, own in other.terms:
                factors[value] = factors.get(value, 0) + own * factor
            terms = frozenset(term for term in factors.items() if term[1])
        return Sum(terms, self.constant + other.constant * factor)


_ZERO = Sum(_NO_TERMS, 0)


class Area(NamedTuple):
    """What the declarations of a buffer say about all of its memory."""

    root: ir.Value
    kind: type[ir.Node] | None  # of the node that made the root; None for a parameter
    parts: tuple[tuple[ir.Value, ir.Value], ...] = ()  # each disjoint view, after its parent
    span: tuple[Sum, int] | None = None  # the start and bytes of the last view with an extent
    plan: str = ""

    def may_overlap(self, other: Area) -> bool:
        if self.root is not other.root:
            # Only its access plan tells attached memory from the rest of the caller's.
            kinds = self.kind, other.kind
            planned = self.plan and other.plan and self.plan != other.plan
            return ir.Attach in kinds and ir.Alloc not in kinds and not planned
        for (parent, view), (other_parent, other_view) in zip(
            self.parts, other.parts, strict=False
        ):
            if parent is other_parent and view is not other_view:
                return False
        return not (self.span and other.span and _apart(*self.span, *other.span))


class Place(NamedTuple):
    area: Area
    start: Sum | None  # in bytes from the root; None for anywhere in the area
    size: int = 0

    def may_overlap(self, other: Place) -> bool:
        if not self.area.may_overlap(other.area):
            return False
        if self.start is None or other.start is None or self.area.root is not other.area.root:
            return True
        return not _apart(self.start, self.size, other.start, other.size)


def _apart(a: Sum, a_size: int, b: Sum, b_size: int) -> bool:
    return a.terms == b.terms and not -b_size < b.constant - a.constant < a_size


class Touch(NamedTuple):
    place: Place
    writes: bool

    def conflicts(self, other: Touch) -> bool:
        return (self.writes or other.writes) and self.place.may_overlap(other.place)


class Aliases:
    def __init__(self, function: ir.Function) -> None:
        self.definitions = definitions(function.body)
        self._sums: dict[ir.Value, Sum] = {}
        self._buffers: dict[ir.Value, tuple[Area, Sum]] = {}

    def redefine(self, node: ir.Compute | ir.View) -> None:
        """Tells of a node whose operands, or theirs, a pass may have replaced."""
        result = node.results[0]
        self.definitions[result] = node
        (self._sums if type(node) is ir.Compute else self._buffers).pop(result, None)

    def root(self, buffer: ir.Value) -> ir.Value:
        return self._locate(buffer)[0].root

    def place(self, access: ir.Load | ir.Store) -> Place:
        buffer, index = access.operands[:2]
        area, start = self._locate(buffer)
        if access.origin.plan and area.kind is ir.Attach:
            area = area._replace(plan=access.origin.plan)
        if index.type.is_vector:
            return Place(area, None)
        return Place(area, start.plus(self.sum(index), buffer.type.size), moved(access).type.nbytes)

    def span(self, buffer: ir.Buffer, base: ir.Value | None, low: int, high: int) -> Place:
        """Elements `low` to `high` of a buffer, counted from `base` if there is one."""
        area, start = self._locate(buffer)
        first = Sum(_NO_TERMS, low).plus(_ZERO if base is None else self.sum(base))
        return Place(area, start.plus(first, buffer.type.size), (high - low + 1) * buffer.type.size)

    def touches(self, node: ir.Node) -> Iterator[Touch]:
        """Every access in or under a node, except those to read-only memory."""
        if isinstance(node, ir.Load | ir.Store):
            if not node.buffer.read_only:
                yield Touch(self.place(node), type(node) is ir.Store)
        elif isinstance(node, ir.Call):
            for argument, param in zip(node.operands, node.function.params, strict=True):
                if isinstance(argument, ir.Buffer) and not argument.read_only:
                    reads_only = isinstance(param, ir.Buffer) and param.read_only
                    yield Touch(Place(self._locate(argument)[0], None), not reads_only)
        for region in node.regions:
            for inner in region.nodes:
                if type(inner) is not ir.Compute:
                    yield from self.touches(inner)

    def writes(self, node: ir.Node) -> set[Place]:
        return {touch.place for touch in self.touches(node) if touch.writes}

    def sum(self, value: ir.Value, depth: int = 0) -> Sum:
        """A scalar integer as scaled values plus a constant."""
        known = self._sums.get(value)
        if known is None:
            known = self._expand(value, depth) or Sum(frozenset([(value, 1)]), 0)
            self._sums[value] = known
        return known

    def _expand(self, value: ir.Value, depth: int) -> Sum | None:
        if (number := integer(value)) is not None:
            return Sum(_NO_TERMS, number)
        node, bits = self.definitions.get(value), value.type.bits
        # A narrow index may wrap round within a buffer.
        if type(node) is not ir.Compute or bits < 32 or depth > _MAX_DEPTH:
            return None
        if node.op in (Op.ADD, Op.SUB):
            a, b = (self.sum(operand, depth + 1) for operand in node.operands)
            total = a.plus(b, 1 if node.op is Op.ADD else -1)
        elif node.op in (Op.MUL, Op.SHL) and (by := integer(node.operands[1])) is not None:
            if not 0 <= by < (1 << 16 if node.op is Op.MUL else 16):
                return None
            factor = by if node.op is Op.MUL else 1 << by
            total = _ZERO.plus(self.sum(node.operands[0], depth + 1), factor)
        else:
            return None
        half = 1 << bits - 1
        return Sum(total.terms, (total.constant + half) % (2 * half) - half)

    def _locate(self, buffer: ir.Value) -> tuple[Area, Sum]:
        if buffer not in self._buffers:
            node = self.definitions.get(buffer)
            if isinstance(node, ir.View) and isinstance(buffer, ir.Buffer):
                parent, offset = node.operands
                area, start = self._locate(parent)
                start = start.plus(self.sum(offset), parent.type.size)
                if node.disjoint:
                    area = area._replace(parts=(*area.parts, (parent, buffer)))
                if buffer.extent is not None:
                    area = area._replace(span=(start, buffer.extent * buffer.type.size))
                self._buffers[buffer] = area, start
            else:
                self._buffers[buffer] = Area(buffer, type(node) if node else None), _ZERO
        return self._buffers[buffer]


def moved(access: ir.Load | ir.Store) -> ir.Value:
    """The value that is loaded or stored."""
    return access.value if isinstance(access, ir.Store) else access.result


def holds(node: ir.Node, kinds: tuple[type[ir.Node], ...]) -> bool:
    """Whether running `node` may run a node of one of these kinds, in a callee too."""
    if type(node) in kinds:
        return True
    for region in (node.function.body,) if type(node) is ir.Call else node.regions:
        for inner in region.nodes:
            if type(inner) is not ir.Compute and holds(inner, kinds):
                return True
    return False


def pauses(node: ir.Node) -> bool:
    return holds(node, (ir.Barrier,))


def may_fail(node: ir.Node) -> bool:
    return holds(node, (ir.Check, ir.Assume))


class PlaceMap(Generic[T]):
    """Facts about exact places, which can be dropped wherever another place may overlap them."""

    def __init__(self) -> None:
        self._areas: dict[Area, dict[Terms, dict[int, tuple[int, T]]]] = {}
        self._widest = 1

    def __bool__(self) -> bool:
        return bool(self._areas)

    def get(self, place: Place) -> T | None:
        if place.start is None:
            return None
        entry = self._areas.get(place.area, {}).get(place.start.terms, {}).get(place.start.constant)
        return entry[1] if entry and entry[0] == place.size else None

    def put(self, place: Place, fact: T) -> None:
        if place.start is not None:
            entries = self._areas.setdefault(place.area, {}).setdefault(place.start.terms, {})
            entries[place.start.constant] = place.size, fact
            self._widest = max(self._widest, place.size)

    def remove(self, place: Place) -> None:
        if place.start is not None:
            entries = self._areas.get(place.area, {}).get(place.start.terms, {})
            entries.pop(place.start.constant, None)

    def forget_overlapping(self, place: Place) -> None:
        start = place.start
        for area in [area for area in self._areas if area.may_overlap(place.area)]:
            groups = self._areas.pop(area)
            if start is None or area.root is not place.area.root or start.terms not in groups:
                continue
            entries = groups[start.terms]
            nearby = range(start.constant - self._widest + 1, start.constant + place.size)
            for at in entries.keys() & nearby:
                if at + entries[at][0] > start.constant:
                    del entries[at]
            if entries:
                self._areas[area] = {start.terms: entries}

    def clear(self) -> None:
        self._areas.clear()
