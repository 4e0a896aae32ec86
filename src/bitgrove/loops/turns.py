"""Finds the few tests that decide an integer, such as the turns that led to a node of a tree."""

from collections.abc import Mapping
from typing import NamedTuple

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Range, Ranges, whole, within

_MAX_DEPTH = 48  # of the arithmetic that is looked through


class Path(NamedTuple):
    """A constant, plus the weight of each turn that is taken. The earliest turn comes first.

    A turn is a boolean, or an integer that is 0 or 1.
    """

    constant: int
    weights: Mapping[ir.Value, int]

    @property
    def reach(self) -> Range:
        low = self.constant + sum(weight for weight in self.weights.values() if weight < 0)
        return low, low + sum(map(abs, self.weights.values()))

    def plus(self, other: "Path", factor: int) -> "Path":
        weights = dict(self.weights)
        for turn, weight in other.weights.items():
            weights[turn] = weights.get(turn, 0) + factor * weight
        return Path(self.constant + factor * other.constant, weights)


class Paths:
    def __init__(self, definitions: Mapping[ir.Value, ir.Node], ranges: Ranges) -> None:
        self.definitions = definitions
        self.ranges = ranges
        self._known: dict[ir.Value, Path | None] = {}

    def of(self, value: ir.Value, depth: int = 0) -> Path | None:
        """Exact: nothing on the way wraps."""
        if value not in self._known:
            path = self._expand(value, depth + 1) if depth < _MAX_DEPTH else None
            if path is None or not within(path.reach, whole(value.type)):
                is_turn = not value.type.is_float and self.ranges[value] == (0, 1)
                path = Path(0, {value: 1}) if is_turn else None
            self._known[value] = path
        return self._known[value]

    def _expand(self, value: ir.Value, depth: int) -> Path | None:
        if value.type.is_float or value.type.is_vector:
            return None
        low, high = self.ranges[value]
        if low == high:
            return Path(low, {})
        node = self.definitions.get(value)
        if type(node) is not ir.Compute or value.type.is_bool or node.op not in _LOOKED_THROUGH:
            return None
        match node.op, [self.of(operand, depth) for operand in node.operands]:
            case Op.CAST, [path]:
                return path
            case Op.ADD | Op.SUB, [Path() as a, Path() as b]:
                return a.plus(b, 1 if node.op is Op.ADD else -1)
            case Op.MUL, [Path() as a, Path(factor, weights)] if not weights:
                return Path(0, {}).plus(a, factor)
            case Op.SHL, [Path() as a, Path(by, weights)] if not weights and 0 <= by < 64:
                return Path(0, {}).plus(a, 1 << by)
            case Op.SELECT, [Path(known, weights), a, b] if not weights:
                return a if known else b
            case Op.SELECT, [Path() as test, Path() as a, Path() as b] if a.weights == b.weights:
                return b.plus(test, a.constant - b.constant)
        return None


_LOOKED_THROUGH = frozenset({Op.CAST, Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.SELECT})
