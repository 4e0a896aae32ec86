"""LoopIR's pure operations in generic LLVM, which may trap or give poison where LoopIR may not."""

from collections.abc import Sequence

from bitgrove.loops.ops import C_MATHS, Op, c_name
from bitgrove.loops.types import BOOL, I64, U64, Type
from bitgrove.targets.llvm.writer import Reg, Writer, constant, llvm_type, mangled

_INSTRUCTIONS = {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.AND, Op.OR, Op.XOR}
_INTRINSICS = {op: op.value for op in (Op.SQRT, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT, Op.COPYSIGN)}
_INTRINSICS[Op.POPCOUNT] = "ctpop"
# For a float, a signed and an unsigned type.
_PREDICATES = {
    Op.EQ: ("oeq", "eq", "eq"),
    Op.NE: ("une", "ne", "ne"),
    Op.LT: ("olt", "slt", "ult"),
    Op.LE: ("ole", "sle", "ule"),
}


def lower(w: Writer, op: Op, type: Type, args: Sequence[Reg]) -> Reg:
    a = args[0]
    if op in _INSTRUCTIONS:
        return w.binary(("f" if type.is_float else "") + op.value, a, args[1])
    if op in _PREDICATES:
        column = 0 if a.type.is_float else 1 if a.type.is_signed else 2
        return w.compare(_PREDICATES[op][column], a, args[1])
    if op in _INTRINSICS:
        return w.intrinsic(_INTRINSICS[op], *args)
    if op in C_MATHS:
        return _call_c(w, c_name(op, type), *args)
    match op:
        case Op.SELECT:
            return w.select(*args)
        case Op.MULADD if type.is_float:
            return w.intrinsic("fmuladd", *args)
        case Op.MULADD:
            return w.binary("add", w.binary("mul", a, args[1]), args[2])
        case Op.NOT:
            return w.binary("xor", a, -1)
        case Op.NEG:
            return w.let(type, f"fneg {a}") if type.is_float else w.binary("mul", a, -1)
        case Op.ABS if type.is_float:
            return w.intrinsic("fabs", a)
        case Op.ABS:
            return w.intrinsic("abs", a, constant(BOOL, False))
        case Op.TRAILING_ZEROS:
            return w.intrinsic("cttz", a, constant(BOOL, False))
        case Op.MIN | Op.MAX:
            return _extreme(w, op, *args)
        case Op.SHL | Op.SHR:
            return _shift(w, op, *args)
        case Op.FLOORDIV | Op.MOD:
            quotient, remainder = (_float_divmod if type.is_float else _integer_divmod)(w, *args)
            return quotient if op is Op.FLOORDIV else remainder
        case Op.CAST:
            return _cast(w, a, type)
        case Op.BITCAST:
            return w.convert("bitcast", a, type)
        case Op.SPLAT:
            return w.splat(a, type.lanes)
        case Op.PACK:
            return w.pack(args)
        case Op.EXTRACT:
            return _extract(w, *args)
        case Op.PERMUTE:
            return w.pack([_extract(w, a, index) for index in w.unpack(args[1])])
        case Op.COMPRESS:
            return _compress(w, *args)
        case Op.ANY:
            return w.call(BOOL, f"llvm.vector.reduce.or.{mangled(a.type)}", a)
    raise NotImplementedError(op)


def _call_c(w: Writer, function: str, *args: Reg) -> Reg:
    """One call for each lane. `nobuiltin` stops LLVM from trading pow for roots and products."""
    scalar = args[0].type.scalar
    name = llvm_type(scalar)
    w.declare(f"declare {name} @{function}({', '.join([name] * len(args))}) nounwind nobuiltin")
    lanes = zip(*map(w.unpack, args), strict=True)
    return w.pack(
        [w.let(scalar, f"call {name} @{function}({', '.join(map(str, x))})") for x in lanes]
    )


def _extreme(w: Writer, op: Op, a: Reg, b: Reg) -> Reg:
    if not a.type.is_float:
        return w.intrinsic(("s" if a.type.is_signed else "u") + op.value, a, b)
    # The inner select is the machine's own min or max, which keeps `a` if either is NaN.
    plain = w.select(w.compare("olt" if op is Op.MIN else "ogt", b, a), b, a)
    if not b.name.startswith("%") and "0x7ff8" not in b.name and "0xfff8" not in b.name:
        return plain
    only_b_is_nan = w.binary("and", w.compare("uno", b, b), w.compare("ord", a, a))
    return w.select(only_b_is_nan, b, plain)


def _shift(w: Writer, op: Op, value: Reg, count: Reg) -> Reg:
    last = value.type.bits - 1
    if op is Op.SHR and value.type.is_signed:
        return w.binary("ashr", value, w.intrinsic("umin", count, constant(count.type, last)))
    shifted = w.binary("shl" if op is Op.SHL else "lshr", value, count)
    return w.select(w.compare("ule", count, last), shifted, 0)


def _integer_divmod(w: Writer, a: Reg, b: Reg) -> tuple[Reg, Reg]:
    zero, one = constant(a.type, 0), constant(a.type, 1)
    by_zero = w.compare("eq", b, 0)
    if not a.type.is_signed:
        safe = w.select(by_zero, one, b)
        return w.select(by_zero, zero, w.binary("udiv", a, safe)), w.binary("urem", a, safe)
    # Dividing by 0 or -1 can trap, and for both the product is the answer.
    awkward = w.binary("or", by_zero, w.compare("eq", b, -1))
    safe = w.select(awkward, one, b)
    quotient = w.select(awkward, w.binary("mul", a, b), w.binary("sdiv", a, safe))
    remainder = w.binary("srem", a, safe)
    signs_differ = w.compare("slt", w.binary("xor", remainder, b), 0)
    too_high = w.binary("and", w.compare("ne", remainder, 0), signs_differ)
    return (
        w.binary("sub", quotient, w.resize(too_high, a.type)),
        w.binary("add", remainder, w.select(too_high, b, 0)),
    )


def _float_divmod(w: Writer, a: Reg, b: Reg) -> tuple[Reg, Reg]:
    """Python's and NumPy's rule: an exact remainder, and the quotient that goes with it."""
    zero = constant(a.type, 0.0)
    rest = _call_c(w, "fmodf" if a.type.size == 4 else "fmod", a, b)
    exact = w.compare("oeq", rest, 0.0)
    signs_differ = w.binary("xor", w.compare("olt", b, 0.0), w.compare("olt", rest, 0.0))
    too_high = w.binary("and", w.binary("xor", exact, -1), signs_differ)
    remainder = w.select(too_high, w.binary("fadd", rest, b), rest)
    remainder = w.select(exact, w.intrinsic("copysign", zero, b), remainder)

    near = w.binary("fdiv", w.binary("fsub", a, rest), b)
    near = w.select(too_high, w.binary("fsub", near, 1.0), near)
    whole, ratio = w.intrinsic("floor", near), w.binary("fdiv", a, b)
    rounded_down = w.compare("ogt", w.binary("fsub", near, whole), 0.5)
    whole = w.select(rounded_down, w.binary("fadd", whole, 1.0), whole)
    whole = w.select(w.compare("oeq", near, 0.0), w.intrinsic("copysign", zero, ratio), whole)
    return w.select(w.compare("oeq", b, 0.0), ratio, whole), remainder


def _cast(w: Writer, value: Reg, type: Type) -> Reg:
    source = value.type
    if type.is_bool:
        return w.compare("une" if source.is_float else "ne", value, 0)
    if source.is_float and type.is_float:
        return w.convert("fpext" if type.size > source.size else "fptrunc", value, type)
    if type.is_float:
        return w.convert("sitofp" if source.is_signed else "uitofp", value, type)
    if not source.is_float:
        return w.resize(value, type)
    # Whatever lies between the lowest value and the integer below it truncates to the lowest too.
    above = w.compare("oge", value, float(type.lowest))
    fits = w.binary("and", above, w.compare("olt", value, float(type.highest + 1)))
    converted = w.convert("fptosi" if type.is_signed else "fptoui", value, type)
    return w.select(fits, converted, type.lowest)


def _extract(w: Writer, vector: Reg, lane: Reg) -> Reg:
    wide = Reg(U64, w.resize(lane, I64).name)
    index = w.binary("urem", wide, vector.type.lanes)
    return w.let(vector.type.scalar, f"extractelement {vector}, {index}")


def _compress(w: Writer, vector: Reg, mask: Reg) -> Reg:
    """A lane that is off writes a zero, which the next lane overwrites."""
    result, kept = constant(vector.type, 0), constant(I64, 0)
    for lane, on in zip(w.unpack(w.select(mask, vector, 0)), w.unpack(mask), strict=True):
        result = w.let(vector.type, f"insertelement {result}, {lane}, {kept}")
        kept = w.binary("add", kept, w.resize(on, I64))
    return result
