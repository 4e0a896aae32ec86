"""Which words hold each LoopIR value, and the pure operations that make one from others."""

from collections.abc import Sequence

import numpy as np

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Ranges, within
from bitgrove.loops.rewrite import definitions, integer
from bitgrove.targets.vliw.arithmetic import WordArithmetic, is_wide
from bitgrove.targets.vliw.code import CodeWriter, Lanes, Words, variable
from bitgrove.targets.vliw.isa import WORD_BITS, WORD_MASK
from bitgrove.targets.vliw.wide import Pair, WideArithmetic

_COUNTS = frozenset({Op.POPCOUNT, Op.TRAILING_ZEROS})  # these see the high word even if it is empty


class WordValues:
    """Indexing gives a value's low words, or a buffer's address."""

    def __init__(self, function: ir.Function, writer: CodeWriter) -> None:
        self.writer = writer
        self.definitions = definitions(function.body)
        self.words = WordArithmetic(writer, Ranges.of(function))
        self.pairs = WideArithmetic(self.words)
        self._lows: dict[ir.Value, Lanes] = {}
        self._highs: dict[ir.Value, Lanes] = {}

    def __getitem__(self, value: ir.Value) -> Lanes:
        return _literal(value, 0) if isinstance(value, ir.Const) else self._lows[value]

    def __setitem__(self, value: ir.Value, lanes: Lanes | Pair) -> None:
        if isinstance(lanes, Pair):
            self._lows[value], self._highs[value] = lanes
        else:
            self._lows[value] = lanes

    def pair(self, value: ir.Value) -> Pair:
        low = self[value]
        if isinstance(value, ir.Const):
            return Pair(low, _literal(value, WORD_BITS))
        if not self.words.fit(value):
            return Pair(low, self._highs[value])
        return Pair(low, self.words.sign(low)) if self.words.is_signed(value) else Pair.of(low)

    def declare(self, *groups: Sequence[ir.Value]) -> Words:
        """Registers that the first values of all groups share, and so on."""
        words: Words = ()
        for values in zip(*groups, strict=True):
            type = values[0].type
            low, high = variable(type.lanes), variable(type.lanes if is_wide(type) else 0)
            words += low + high
            for value in values:
                self[value] = Pair(low, high)
        return words

    def flatten(self, values: Sequence[ir.Value]) -> Lanes:
        """Laid out as `declare` does."""
        lanes: Lanes = ()
        for value in values:
            lanes += self[value] + (self.pair(value).high if is_wide(value.type) else ())
        return lanes

    def made_by(self, value: ir.Value) -> tuple[Op | None, tuple[ir.Value, ...]]:
        node = self.definitions.get(value)
        return (node.op, node.operands) if type(node) is ir.Compute else (None, ())

    def compute(self, node: ir.Compute) -> Lanes | Pair:
        if node.op is Op.SELECT:
            return self.select(*node.operands)
        wide = [value for value in (*node.operands, node.result) if is_wide(value.type)]
        if wide and (node.op in _COUNTS or not self.words.fit(*wide)):
            return self.pairs.compute(node, [self.pair(value) for value in node.operands])
        return self.words.compute(node, [self[value] for value in node.operands])

    def select(self, test: ir.Value, a: ir.Value, b: ir.Value) -> Lanes | Pair:
        """The machine tests any word against zero, so such a comparison need not be made."""
        op, compared = self.made_by(test)
        if op in (Op.EQ, Op.NE) and integer(compared[1]) == 0 and self.words.fit(compared[0]):
            test, a, b = (compared[0], a, b) if op is Op.NE else (compared[0], b, a)
        tests = self[test] * (a.type.lanes // test.type.lanes)
        if is_wide(a.type):
            return self.pairs.select(tests, self.pair(a), self.pair(b))
        if within(self.words.ranges[test], (0, 1)):
            return self.writer.select_by_flag(tests, self[a], self[b])
        return self.writer.apply("select", tests, self[a], self[b])

    def shuffle(self, node: ir.Shuffle) -> Pair:
        halves = zip(*map(self.pair, node.operands), strict=True)
        return Pair(*(tuple((a + b)[lane] for lane in node.lanes) for a, b in halves))


def _literal(value: ir.Const, shift: int) -> Lanes:
    return tuple(int(lane) >> shift & WORD_MASK for lane in np.atleast_1d(value.data).tolist())
