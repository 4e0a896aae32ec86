"""64-bit integers as pairs of words, for the values that range analysis cannot fit in one."""

from collections.abc import Sequence
from typing import NamedTuple

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.targets.vliw.arithmetic import BITWISE, MOVES, WordArithmetic, lacks
from bitgrove.targets.vliw.code import Lanes
from bitgrove.targets.vliw.isa import WORD_BITS

_HALF_BITS = WORD_BITS // 2
_HALF_MASK = (1 << _HALF_BITS) - 1


class Pair(NamedTuple):
    low: Lanes
    high: Lanes

    @staticmethod
    def of(low: Lanes) -> "Pair":
        return Pair(low, (0,) * len(low))


class WideArithmetic:
    def __init__(self, words: WordArithmetic) -> None:
        self.words = words
        self.apply = words.apply

    def compute(self, node: ir.Compute, args: Sequence[Pair]) -> Pair:
        apply, op, type = self.apply, node.op, node.result.type
        a, b, signed = args[0], args[-1], node.operands[0].type.is_signed
        zero = Pair.of((0,) * len(a.low))
        match op:
            case Op.ADD:
                return self.add(a, b)
            case Op.SUB:
                return self.subtract(a, b)
            case Op.MUL:
                return self.multiply(a, b)
            case Op.MULADD:
                return self.add(self.multiply(a, args[1]), b)
            case Op.NEG:
                return self.subtract(zero, a)
            case Op.ABS:
                return self.negate_where(self.words.sign(a.high), a)
            case Op.NOT:
                return self.flip(a, -1)
            case _ if op in BITWISE or op in MOVES:
                lows, highs = zip(*args, strict=True)
                if op in (Op.EXTRACT, Op.PERMUTE):
                    highs = a.high, b.low
                return Pair(self.words.compute(node, lows), self.words.compute(node, highs))
            case Op.SHL:
                return Pair(*self.shift("<<", ">>", a.low, a.high, b))
            case Op.SHR:
                sign = self.words.sign(a.high) if signed else 0
                low, high = self.flip(a, sign)
                high, low = self.shift(">>", "<<", high, low, b)
                return self.flip(Pair(low, high), sign)
            case Op.FLOORDIV | Op.MOD:
                return self.divide(signed, a, b)[op is Op.MOD]
            case Op.EQ | Op.NE:
                same = apply("&", apply("==", a.low, b.low), apply("==", a.high, b.high))
                return Pair.of(apply("^", same, int(op is Op.NE)))
            case Op.LT:
                return Pair.of(self.less(signed, a, b))
            case Op.LE:
                return Pair.of(apply("^", self.less(signed, b, a), 1))
            case Op.MIN | Op.MAX:
                return self.select(self.less(signed, a, b), *((a, b) if op is Op.MIN else (b, a)))
            case Op.CAST if type.is_bool:
                return Pair.of(apply("<", 0, apply("|", *a)))
            case Op.CAST | Op.BITCAST if type.lanes == len(a.low):
                return Pair(self.words.wrap(a.low, type), a.high)
            case Op.POPCOUNT | Op.TRAILING_ZEROS:
                if op is Op.TRAILING_ZEROS:
                    below = self.subtract(a, Pair.of((1,) * len(a.low)))
                    a = Pair(*(apply("&", *x) for x in zip(below, self.flip(a, -1), strict=True)))
                return Pair.of(apply("+", *map(self.words.count_ones, a)))
        raise lacks(f"operation {op} from {node.operands[0].type} to {type}")

    def select(self, test: Lanes, a: Pair, b: Pair) -> Pair:
        return Pair(*(self.apply("select", test, *arms) for arms in zip(a, b, strict=True)))

    def flip(self, a: Pair, bits: Lanes | int) -> Pair:
        return Pair(*(self.apply("^", half, bits) for half in a))

    def negate_where(self, sign: Lanes, a: Pair) -> Pair:
        return self.subtract(self.flip(a, sign), Pair(sign, sign))

    def add(self, a: Pair, b: Pair) -> Pair:
        apply = self.apply
        low = apply("+", a.low, b.low)
        return Pair(low, apply("+", apply("+", a.high, b.high), apply("<", low, b.low)))

    def subtract(self, a: Pair, b: Pair) -> Pair:
        apply = self.apply
        borrow = apply("<", a.low, b.low)
        return Pair(apply("-", a.low, b.low), apply("-", apply("-", a.high, b.high), borrow))

    def multiply(self, a: Pair, b: Pair) -> Pair:
        """The high word of the low words' product comes from their halves."""
        apply = self.apply
        a0, b0 = (apply("&", x.low, _HALF_MASK) for x in (a, b))
        a1, b1 = (apply(">>", x.low, _HALF_BITS) for x in (a, b))
        first = apply("multiply_add", a1, b0, apply(">>", apply("*", a0, b0), _HALF_BITS))
        second = apply("multiply_add", a0, b1, apply("&", first, _HALF_MASK))
        high = apply("+", apply(">>", first, _HALF_BITS), apply(">>", second, _HALF_BITS))
        for factors in (a1, b1), (a.low, b.high), (a.high, b.low):
            high = apply("multiply_add", *factors, high)
        return Pair(apply("*", a.low, b.low), high)

    def less(self, signed: bool, a: Pair, b: Pair) -> Lanes:
        tie = self.apply("&", self.apply("==", a.high, b.high), self.apply("<", a.low, b.low))
        return self.apply("|", self.words.less(signed, a.high, b.high), tie)

    def shift(self, way: str, back: str, near: Lanes, far: Lanes, by: Pair) -> tuple[Lanes, Lanes]:
        """Bits go from `near` to `far`. A count out of range gives 0, so no case needs a test."""
        apply = self.apply
        count = apply("select", by.high, 2 * WORD_BITS, by.low) if any(by.high) else by.low
        some = apply(back, near, apply("-", WORD_BITS, count))
        whole = apply(way, near, apply("-", count, WORD_BITS))
        return apply(way, near, count), apply("|", apply(way, far, count), apply("|", some, whole))

    def divide(self, signed: bool, a: Pair, b: Pair) -> tuple[Pair, Pair]:
        """The floored quotient and remainder, both 0 for a zero divisor."""
        apply, zero = self.apply, Pair.of((0,) * len(a.low))
        if not signed:
            quotient, rest = self.long_division(a, b)
        else:
            signs = [self.words.sign(x.high) for x in (a, b)]
            quotient, rest = self.long_division(*map(self.negate_where, signs, (a, b)))
            differ = apply("^", *signs)
            rounds = apply("&", differ, apply("<", 0, apply("|", *rest)))
            quotient = self.negate_where(differ, self.add(quotient, Pair.of(rounds)))
            rest = self.subtract(a, self.multiply(quotient, b))
        divides = apply("|", *b)
        return self.select(divides, quotient, zero), self.select(divides, rest, zero)

    def long_division(self, a: Pair, b: Pair) -> tuple[Pair, Pair]:
        """The dividend's bits move out at the top as the quotient's move in."""
        apply, rest = self.apply, Pair.of((0,) * len(a.low))
        for _ in range(2 * WORD_BITS):
            rest = self.double(rest, apply(">>", a.high, WORD_BITS - 1))
            short = self.less(False, rest, b)
            rest = self.select(short, rest, self.subtract(rest, b))
            a = self.double(a, apply("^", short, 1))
        return a, rest

    def double(self, a: Pair, bit: Lanes) -> Pair:
        carries = bit, self.apply(">>", a.low, WORD_BITS - 1)
        return Pair(*(self.apply("multiply_add", x, 2, c) for x, c in zip(a, carries, strict=True)))
