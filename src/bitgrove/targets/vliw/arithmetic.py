"""LoopIR's integer operations in terms of the machine's thirteen, which are all unsigned.

A boolean is 0 or 1, and a narrow integer is extended to a word as its sign requires. A 64-bit
integer is one word too, wherever range analysis shows that it fits.
"""

from collections.abc import Sequence

from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Ranges, whole, within
from bitgrove.loops.types import I32, U32, Type
from bitgrove.targets.vliw.code import CodeWriter, Lanes
from bitgrove.targets.vliw.isa import WORD_BITS, WORD_MASK

_SIGN = 1 << WORD_BITS - 1
_WRAPPING = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.MULADD: "multiply_add"}
BITWISE = {Op.AND: "&", Op.OR: "|", Op.XOR: "^"}
MOVES = frozenset({Op.SPLAT, Op.PACK, Op.EXTRACT, Op.PERMUTE})


def lacks(what: str) -> UnsupportedError:
    return UnsupportedError(f"the VLIW machine has no {what}")


def is_wide(type: Type) -> bool:
    return type.bits > WORD_BITS


class WordArithmetic:
    def __init__(self, writer: CodeWriter, ranges: Ranges) -> None:
        self.apply = writer.apply
        self.ranges = ranges

    def fit(self, *values: ir.Value) -> bool:
        """Whether words hold all of these values, with one reading of their top bit."""
        return any(all(within(self.ranges[v], whole(type)) for v in values) for type in (U32, I32))

    def is_signed(self, *values: ir.Value) -> bool:
        return any(self.ranges[value][0] < 0 for value in values)

    def compute(self, node: ir.Compute, args: Sequence[Lanes]) -> Lanes:
        apply, op, type, values = self.apply, node.op, node.result.type, node.operands
        a, b = args[0], args[-1]
        match op:
            case _ if op in _WRAPPING:
                return self.wrap(apply(_WRAPPING[op], *args), type)
            case _ if op in BITWISE:
                return apply(BITWISE[op], a, b)
            case Op.NEG:
                return self.wrap(apply("-", 0, a), type)
            case Op.NOT:
                return apply("^", a, -1 if type.is_signed else type.highest)
            case Op.ABS:
                return self.wrap(self.magnitude(a), type) if self.is_signed(*values) else a
            case Op.SHL:
                return self.wrap(apply("<<", a, b), type)
            case Op.SHR:
                sign = self.sign(a) if self.is_signed(values[0]) else 0
                return apply("^", apply(">>", apply("^", a, sign), b), sign)
            case Op.FLOORDIV | Op.MOD:
                return self.wrap(self.divide(op, values, a, b), type)
            case Op.EQ | Op.NE:
                return self.equality(op is Op.EQ, values, a, b)
            case Op.LT:
                return self.less(self.is_signed(*values), a, b)
            case Op.LE:
                return apply("^", self.less(self.is_signed(*values), b, a), 1)
            case Op.MIN | Op.MAX:
                arms = (a, b) if op is Op.MIN else (b, a)
                return apply("select", self.less(self.is_signed(*values), a, b), *arms)
            case Op.CAST if type.is_bool:
                return apply("<", 0, a)
            case Op.CAST:
                return a if within(self.ranges[values[0]], whole(type)) else self.wrap(a, type)
            case Op.BITCAST if type.bits == values[0].type.bits:
                return self.wrap(a, type)
            case Op.POPCOUNT:
                return self.count_ones(apply("&", a, (1 << type.bits) - 1))
            case Op.TRAILING_ZEROS:
                below = apply("&", apply("-", a, 1), apply("^", a, -1))
                return self.count_ones(apply("&", below, (1 << type.bits) - 1))
            case Op.SPLAT:
                return a * type.lanes
            case Op.PACK:
                return tuple(lane for arg in args for lane in arg)
            case Op.EXTRACT | Op.PERMUTE:
                return self.look_up(a, b)
            case Op.ANY:
                return self.reduce("|", a)
        raise lacks(f"operation {op} from {values[0].type} to {type}")

    def reduce(self, name: str, a: Lanes) -> Lanes:
        while half := len(a) // 2:
            a = self.apply(name, a[:half], a[half : 2 * half]) + a[2 * half :]
        return a

    def wrap(self, lanes: Lanes, type: Type) -> Lanes:
        if type.bits >= WORD_BITS:
            return lanes
        low = self.apply("&", lanes, (1 << type.bits) - 1)
        return self.apply("-", self.apply("^", low, -type.lowest), -type.lowest)

    def sign(self, a: Lanes) -> Lanes:
        """All ones where negative, and zeros elsewhere."""
        return self.apply("-", 0, self.apply(">>", a, WORD_BITS - 1))

    def magnitude(self, a: Lanes) -> Lanes:
        sign = self.sign(a)
        return self.apply("-", self.apply("^", a, sign), sign)

    def less(self, signed: bool, a: Lanes, b: Lanes) -> Lanes:
        bias = _SIGN if signed else 0
        return self.apply("<", self.apply("^", a, bias), self.apply("^", b, bias))

    def equality(self, equal: bool, values: Sequence[ir.Value], a: Lanes, b: Lanes) -> Lanes:
        if equal:
            return self.apply("==", a, b)
        if not any(b) and within(self.ranges[values[0]], (0, 1)):
            return a
        return self.apply("<", 0, self.apply("^", a, b))

    def divide(self, op: Op, values: Sequence[ir.Value], a: Lanes, b: Lanes) -> Lanes:
        """Floored, and 0 for a zero divisor, on which the machine would fault."""
        apply, (low, high) = self.apply, self.ranges[values[1]]
        zero = apply("==", b, 0) if low <= 0 <= high else (0,) * len(b)
        b = apply("|", b, zero)
        if not self.is_signed(*values):
            result = apply("//" if op is Op.FLOORDIV else "%", a, b)
        else:
            sizes = self.magnitude(a), self.magnitude(b)
            below = apply("-", 0, apply("cdiv", *sizes))
            result = apply("select", self.sign(apply("^", a, b)), below, apply("//", *sizes))
            if op is Op.MOD:
                result = apply("-", a, apply("*", result, b))
        return apply("select", zero, 0, result) if op is Op.FLOORDIV and any(zero) else result

    def count_ones(self, a: Lanes) -> Lanes:
        apply = self.apply
        for width in (1, 2, 4):
            mask = WORD_MASK // ((1 << width) + 1)
            a = apply("+", apply("&", a, mask), apply("&", apply(">>", a, width), mask))
        return apply(">>", apply("*", a, WORD_MASK // 0xFF), 24)

    def look_up(self, table: Lanes, indices: Lanes) -> Lanes:
        """Scratch cannot be indexed at run time, so an unknown lane takes a tree of selects."""
        known = [index for index in indices if isinstance(index, int) and index < _SIGN]
        if len(known) == len(indices):
            return tuple(table[index % len(table)] for index in known)
        if len(table).bit_count() != 1:
            raise lacks(f"choice at run time among {len(table)} lanes")
        entries: list[Lanes] = [(entry,) * len(indices) for entry in table]
        for bit in range(len(table).bit_length() - 1):
            odd = self.apply("&", indices, 1 << bit)
            pairs = zip(entries[1::2], entries[::2], strict=True)
            entries = [self.apply("select", odd, *pair) for pair in pairs]
        return entries[0]
