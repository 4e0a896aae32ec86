"""Range analysis: the least and greatest value that any lane of an integer or boolean can take."""

from collections.abc import Callable
from functools import cache

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.types import Type

Range = tuple[int, int]  # both ends included

_FALSE, _TRUE, _EITHER = (0, 0), (1, 1), (0, 1)


@cache
def whole(type: Type) -> Range:
    return type.lowest, type.highest


def within(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def union(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def clip(a: Range, b: Range) -> Range:
    """The intersection. An empty one belongs to code that never runs, so any answer is right."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else b


class Ranges:
    """Learns from nodes in program order, so that a pass can use it while it rewrites."""

    def __init__(self) -> None:
        self._known: dict[ir.Value, Range] = {}

    @staticmethod
    def of(function: ir.Function) -> "Ranges":
        ranges = Ranges()
        ranges._learn_region(function.body)
        return ranges

    def __getitem__(self, value: ir.Value) -> Range:
        known = self._known.get(value)
        if known is not None:
            return known
        if type(value) is ir.Const and not value.type.is_float:
            lanes = value.data.tolist() if value.type.is_vector else [value.data.item()]
            known = self._known[value] = int(min(lanes)), int(max(lanes))
            return known
        return whole(value.type)

    def enter(self, loop: ir.For) -> None:
        """Call before the loop's body. Carried values may be anything inside it."""
        first, last = self[loop.start][0], self[loop.stop][1] - 1
        if self[loop.start][1] == first and (step := self[loop.step])[0] == step[1] > 0:
            last -= (last - first) % step[0]
        self._known[loop.body.params[0]] = first, max(first, last)

    def learn(self, node: ir.Node) -> None:
        """Call after the node's regions, if it has any."""
        if type(node) is ir.Compute:
            result = node.results[0]
            if result.type.kind != "f" and (found := self._compute(node, result.type)):
                self._known[result] = found
        elif type(node) is ir.Assume:
            declared = clip((node.low, node.high), whole(node.result.type))
            self._known[node.result] = clip(self[node.operands[0]], declared)
        elif node.regions:
            last = node.regions[0].yields
            other = node.regions[1].yields if isinstance(node, ir.If) else node.operands
            for back in range(-len(node.results), 0):
                self._known[node.results[back]] = union(self[last[back]], self[other[back]])

    def _compute(self, node: ir.Compute, type: Type) -> Range | None:
        rule = _RULES.get(node.op)
        if rule is None or node.operands[0].type.kind == "f":
            return None
        found = rule(type, *map(self.__getitem__, node.operands))
        if found is None or within(found, whole(type)):
            return found
        # Wrapping keeps a range in one piece if both of its ends wrap equally often.
        turns = (found[0] - type.lowest) >> type.bits << type.bits
        found = found[0] - turns, found[1] - turns
        return found if found[1] <= type.highest else None

    def _learn_region(self, region: ir.Region) -> None:
        for node in region.nodes:
            if type(node) is ir.For:
                self.enter(node)
            for inner in node.regions:
                self._learn_region(inner)
            self.learn(node)


def _add(_: Type, a: Range, b: Range) -> Range:
    return a[0] + b[0], a[1] + b[1]


def _multiply(_: Type, a: Range, b: Range) -> Range:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _divide(_: Type, a: Range, b: Range) -> Range | None:
    if b[0] <= 0:
        return None
    corners = [x // y for x in a for y in b]
    return min(corners), max(corners)


def _shift(rule: Callable[[Type, Range, Range], Range | None]) -> Callable[..., Range | None]:
    return lambda type, a, b: (
        rule(type, a, (1 << b[0], 1 << b[1])) if b[0] >= 0 and b[1] < type.bits else None
    )


def _and(type: Type, a: Range, b: Range) -> Range | None:
    if type.is_bool or (a[0] == a[1] and b[0] == b[1]):
        return a[0] & b[0], a[1] & b[1]
    limits = [high for low, high in (a, b) if low >= 0]
    return (0, min(limits)) if limits else None


def _or(_: Type, a: Range, b: Range) -> Range | None:
    if a[0] < 0 or b[0] < 0:
        return None
    return max(a[0], b[0]), min(a[1] + b[1], (1 << (a[1] | b[1]).bit_length()) - 1)


def _xor(type: Type, a: Range, b: Range) -> Range | None:
    either = _or(type, a, b)
    return either and (0, either[1])


def _decide(always: bool, never: bool) -> Range:
    return _TRUE if always else _FALSE if never else _EITHER


def _equal(_: Type, a: Range, b: Range) -> Range:
    return _decide(a[0] == a[1] == b[0] == b[1], a[1] < b[0] or b[1] < a[0])


def _not(type: Type, a: Range) -> Range:
    ones = -1 if type.is_signed else type.highest
    return ones - a[1], ones - a[0]


def _cast(type: Type, a: Range) -> Range:
    return _not(type, _equal(type, a, _FALSE)) if type.is_bool else a


_RULES: dict[Op, Callable[..., Range | None]] = {
    Op.ADD: _add,
    Op.SUB: lambda _, a, b: (a[0] - b[1], a[1] - b[0]),
    Op.MUL: _multiply,
    Op.MULADD: lambda type, a, b, c: _add(type, _multiply(type, a, b), c),
    Op.FLOORDIV: _divide,
    Op.MOD: lambda _, a, b: (0, max(b[1] - 1, 0)) if b[0] >= 0 else None,
    Op.NEG: lambda _, a: (-a[1], -a[0]),
    Op.ABS: lambda _, a: (max(0, a[0], -a[1]), max(-a[0], a[1])),
    Op.MIN: lambda _, a, b: (min(a[0], b[0]), min(a[1], b[1])),
    Op.MAX: lambda _, a, b: (max(a[0], b[0]), max(a[1], b[1])),
    Op.AND: _and,
    Op.OR: _or,
    Op.XOR: _xor,
    Op.NOT: _not,
    Op.SHL: _shift(_multiply),
    Op.SHR: _shift(_divide),
    Op.POPCOUNT: lambda type, _: (0, type.bits),
    Op.TRAILING_ZEROS: lambda type, _: (0, type.bits),
    Op.EQ: _equal,
    Op.NE: lambda type, a, b: _not(type, _equal(type, a, b)),
    Op.LT: lambda _, a, b: _decide(a[1] < b[0], a[0] >= b[1]),
    Op.LE: lambda _, a, b: _decide(a[1] <= b[0], a[0] > b[1]),
    Op.SELECT: lambda _, test, a, b: a if test == _TRUE else b if test == _FALSE else union(a, b),
    Op.CAST: _cast,
    Op.SPLAT: lambda _, a: a,
    Op.EXTRACT: lambda _, a, lane: a,
    Op.PERMUTE: lambda _, a, lanes: a,
}
