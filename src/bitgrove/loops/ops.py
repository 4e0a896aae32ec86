"""The pure operations: each one's type rule and meaning, in one table.

Every operation is total, so any of them may be speculated, shared or dropped. Integers wrap.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from typing import Any

import numpy as np

from bitgrove.libm import c_library
from bitgrove.loops.types import BOOL, Type


class Op(StrEnum):
    ADD = auto()
    SUB = auto()
    MUL = auto()
    MULADD = auto()  # a * b + c. A target may round floats once or twice, so no score uses it
    DIV = auto()
    FLOORDIV = auto()  # this and MOD are floored as in NumPy, and give 0 for an integer 0
    MOD = auto()
    NEG = auto()
    ABS = auto()
    MIN = auto()  # a if a <= b or a is NaN, else b
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()  # a count outside the type's width shifts every bit out
    SHR = auto()  # arithmetic for a signed type
    POPCOUNT = auto()
    TRAILING_ZEROS = auto()
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    SELECT = auto()  # (condition, if true, if false); a scalar condition may choose a vector
    CAST = auto()  # a float outside an integer type's range, or NaN, gives the type's lowest
    BITCAST = auto()  # a boolean lane is one bit, lane 0 lowest

    SQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    RINT = auto()
    COPYSIGN = auto()

    # The C library's functions of the same names.
    EXP = auto()
    EXP2 = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG2 = auto()
    LOG10 = auto()
    LOG1P = auto()
    CBRT = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ERF = auto()
    POW = auto()
    ATAN2 = auto()
    HYPOT = auto()

    SPLAT = auto()
    PACK = auto()  # a vector from one scalar for each lane
    EXTRACT = auto()  # (vector, lane); lanes are counted modulo their number
    PERMUTE = auto()  # (table, indices): table[indices % len(table)], len a power of two
    COMPRESS = auto()  # (vector, mask): the chosen lanes first, then zeros
    ANY = auto()


TypeRule = Callable[[Type, Sequence[Type]], bool]


@dataclass(frozen=True)
class Rule:
    accepts: TypeRule  # given the result's type and the operands'
    evaluate: Callable[..., Any]  # given the result's type and the operands' NumPy values
    lanewise: bool = True  # each lane of the result depends on that lane of the operands alone
    commutative: bool = False


def _uniform(kinds: str, arity: int, function: Callable[..., Any], swaps: bool = False) -> Rule:
    """An operation whose operands and result all have one type."""
    return Rule(
        lambda result, args: result.kind in kinds and list(args) == [result] * arity,
        lambda _, *values: function(*values),
        commutative=swaps,
    )


def _comparison(function: Callable[..., Any], swaps: bool = False) -> Rule:
    return Rule(
        lambda result, args: list(args) == [args[0]] * 2 and result == BOOL.times(args[0].lanes),
        lambda _, a, b: function(a, b),
        commutative=swaps,
    )


def _across_lanes(accepts: TypeRule, evaluate: Callable[..., Any]) -> Rule:
    return Rule(accepts, evaluate, lanewise=False)


def c_name(op: Op, type: Type) -> str:
    """The C library's name for one of `C_MATHS`."""
    return op.value + ("f" if type.size == 4 else "")


# Windows has these only as inline functions in its headers, which call the second name.
WINDOWS_C_NAMES = {"hypotf": "_hypotf"}


def host_c_name(op: Op, type: Type) -> str:
    """The name under which this machine's C library exports one of `C_MATHS`."""
    name = c_name(op, type)
    return WINDOWS_C_NAMES.get(name, name) if sys.platform == "win32" else name


def _call_c(op: Op, *values: Any) -> Any:
    type = Type.of(values[0].dtype)
    scalar = ctypes.c_float if type.size == 4 else ctypes.c_double
    function = c_library()[host_c_name(op, type)]
    function.restype, function.argtypes = scalar, [scalar] * len(values)
    return np.vectorize(function, otypes=[type.dtype])(*values)[()]


def _per_bit_pattern(count: Callable[[int, int], int]) -> Callable[[Any], Any]:
    def apply(value: Any) -> Any:
        bits = 8 * value.itemsize
        each = np.vectorize(lambda x: count(int(x) % (1 << bits), bits), otypes=[value.dtype])
        return each(value)[()]

    return apply


def _cast(result: Type, value: Any) -> Any:
    if result.is_integer and value.dtype.kind == "f":
        whole = np.trunc(value)
        fits = (whole >= float(result.lowest)) & (whole < float(result.highest + 1))
        value = np.where(fits, whole, float(result.lowest))[()]
    return value.astype(result.dtype)


def _bitcast(result: Type, value: Any) -> Any:
    lanes = np.atleast_1d(value)
    raw = np.packbits(lanes, bitorder="little") if lanes.dtype == bool else lanes.copy()
    if result.is_bool:
        return np.unpackbits(raw.view(np.uint8), bitorder="little").astype(bool)
    return raw.view(result.dtype) if result.is_vector else raw.view(result.dtype)[0]


def _compress(result: Type, vector: Any, mask: Any) -> Any:
    return np.pad(vector[mask], (0, result.lanes - int(mask.sum())))


def _selects(result: Type, args: Sequence[Type]) -> bool:
    return args[0] in (BOOL, BOOL.times(result.lanes)) and list(args[1:]) == [result] * 2


def _permutes(result: Type, args: Sequence[Type]) -> bool:
    table, indices = args
    return (
        table.is_vector
        and table.lanes.bit_count() == 1
        and indices.is_integer
        and result == table.times(indices.lanes)
    )


def _choose(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)[()]


def _lane(vector: Any, index: Any) -> Any:
    return vector[index.astype(np.uint64) % len(vector)]


_ORDER = list(Op)
C_MATHS = dict.fromkeys(_ORDER[_ORDER.index(Op.EXP) : _ORDER.index(Op.POW)], 1)  # with arities
C_MATHS |= {Op.POW: 2, Op.ATAN2: 2, Op.HYPOT: 2}

RULES: dict[Op, Rule] = {
    Op.ADD: _uniform("iuf", 2, np.add, swaps=True),
    Op.SUB: _uniform("iuf", 2, np.subtract),
    Op.MUL: _uniform("iuf", 2, np.multiply, swaps=True),
    Op.MULADD: _uniform("iuf", 3, lambda a, b, c: np.add(np.multiply(a, b), c)),
    Op.DIV: _uniform("f", 2, np.divide),
    Op.FLOORDIV: _uniform("iuf", 2, np.floor_divide),
    Op.MOD: _uniform("iuf", 2, np.remainder),
    Op.NEG: _uniform("iuf", 1, np.negative),
    Op.ABS: _uniform("if", 1, np.abs),
    Op.MIN: _uniform("iuf", 2, lambda a, b: _choose((a <= b) | (a != a), a, b)),
    Op.MAX: _uniform("iuf", 2, lambda a, b: _choose((a >= b) | (a != a), a, b)),
    Op.AND: _uniform("biu", 2, np.bitwise_and, swaps=True),
    Op.OR: _uniform("biu", 2, np.bitwise_or, swaps=True),
    Op.XOR: _uniform("biu", 2, np.bitwise_xor, swaps=True),
    Op.NOT: _uniform("biu", 1, np.invert),
    Op.SHL: _uniform("iu", 2, np.left_shift),
    Op.SHR: _uniform("iu", 2, np.right_shift),
    Op.POPCOUNT: _uniform("iu", 1, _per_bit_pattern(lambda x, _: x.bit_count())),
    Op.TRAILING_ZEROS: _uniform(
        "iu", 1, _per_bit_pattern(lambda x, bits: (x & -x).bit_length() - 1 if x else bits)
    ),
    Op.EQ: _comparison(np.equal, swaps=True),
    Op.NE: _comparison(np.not_equal, swaps=True),
    Op.LT: _comparison(np.less),
    Op.LE: _comparison(np.less_equal),
    Op.SELECT: Rule(_selects, lambda _, *values: _choose(*values)),
    Op.CAST: Rule(lambda result, args: [arg.lanes for arg in args] == [result.lanes], _cast),
    Op.BITCAST: _across_lanes(
        lambda result, args: [arg.bits * arg.lanes for arg in args] == [result.bits * result.lanes],
        _bitcast,
    ),
    Op.SQRT: _uniform("f", 1, np.sqrt),
    Op.FLOOR: _uniform("f", 1, np.floor),
    Op.CEIL: _uniform("f", 1, np.ceil),
    Op.TRUNC: _uniform("f", 1, np.trunc),
    Op.RINT: _uniform("f", 1, np.rint),
    Op.COPYSIGN: _uniform("f", 2, np.copysign),
    **{op: _uniform("f", arity, partial(_call_c, op)) for op, arity in C_MATHS.items()},
    Op.SPLAT: _across_lanes(
        lambda result, args: result.is_vector and list(args) == [result.scalar],
        lambda result, value: np.full(result.lanes, value),
    ),
    Op.PACK: _across_lanes(
        lambda result, args: result.is_vector and list(args) == [result.scalar] * result.lanes,
        lambda result, *values: np.array(values, result.dtype),
    ),
    Op.EXTRACT: _across_lanes(
        lambda result, args: (
            args[0].is_vector
            and result == args[0].scalar
            and args[1].is_integer
            and not args[1].is_vector
        ),
        lambda _, vector, lane: _lane(vector, lane),
    ),
    Op.PERMUTE: _across_lanes(_permutes, lambda _, table, indices: _lane(table, indices)),
    Op.COMPRESS: _across_lanes(
        lambda result, args: result.is_vector and list(args) == [result, BOOL.times(result.lanes)],
        _compress,
    ),
    Op.ANY: _across_lanes(
        lambda result, args: result == BOOL and args[0].is_bool and args[0].is_vector,
        lambda _, mask: mask.any(),
    ),
}

COMMUTATIVE = frozenset(op for op, rule in RULES.items() if rule.commutative)


def evaluate(op: Op, result: Type, *operands: Any) -> Any:
    """Applies `op` to NumPy scalars, or to arrays with an item for each lane."""
    with np.errstate(all="ignore"):
        return RULES[op].evaluate(result, *operands)
