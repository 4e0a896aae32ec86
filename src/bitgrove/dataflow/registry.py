"""Every function of the language: its kind, type rule, meaning, code and option defaults."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cache, partial
from typing import Any

import numpy as np

from bitgrove.dataflow.schema import LABEL, DType
from bitgrove.errors import InputError
from bitgrove.loops import ops
from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I32, I64, Type

# An operand's type, or `int` or `float` for a Python number, which adapts as it does in NumPy.
Operand = DType | type
# The types to convert the operands to, and then the result's. Raises TypeError if there are none.
TypeRule = Callable[[Sequence[Operand]], tuple[DType, ...]]


class Kind(StrEnum):
    ELEMENTWISE = auto()
    REDUCER = auto()
    STENCIL = auto()


@dataclass(frozen=True)
class Site:
    """What one use of a function knows besides its operands."""

    dtype: DType
    line: str


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    name: str
    kind: Kind
    types: TypeRule
    options: Mapping[str, Any] = field(default_factory=dict)  # with their defaults

    # An elementwise function takes a Site, and NumPy scalars or LoopIR values.
    evaluate: Callable[..., Any] = NotImplemented
    emit: Callable[..., Expr] = NotImplemented
    costly: bool = False  # worth storing rather than computing again

    # A reducer. One without a step, such as the mean, is written in terms of others.
    identity: Callable[[DType], Any] = NotImplemented
    step: str = ""  # the elementwise function that combines

    def can_fail(self, dtype: DType) -> bool:
        return self.name in ("power", "narrow", "check") and dtype.kind != "f"

    def __repr__(self) -> str:
        return self.name


def machine_type(dtype: DType) -> Type:
    return I32 if dtype == LABEL else Type.of(dtype)


def promote(operands: Sequence[Operand]) -> DType:
    labels = [not isinstance(each, type) and each == LABEL for each in operands]
    if any(labels) and not all(labels):
        raise TypeError
    return np.result_type(*(each() if isinstance(each, type) else each for each in operands))


def _numpy_types(ufunc: np.ufunc, operands: Sequence[Operand]) -> tuple[DType, ...]:
    """NumPy's own choice, except that float32 stands in for float16."""
    if promote(operands) == LABEL:
        if ufunc in (np.equal, np.not_equal):
            return LABEL, LABEL, np.dtype(bool)
        raise TypeError
    if all(isinstance(each, type) for each in operands):
        operands = [np.dtype(each) for each in operands]
    chosen = ufunc.resolve_dtypes((*operands, None))
    return tuple(np.dtype(np.float32) if each == np.float16 else each for each in chosen)


def _ufunc(ufunc: np.ufunc, code: Op | Callable[..., Expr], **more: Any) -> Primitive:
    """Floats follow the LoopIR operation, which fixes the C library and the sign of zero."""

    def evaluate(site: Site, *values: Any) -> Any:
        if isinstance(code, Op) and site.dtype.kind == "f":
            return ops.evaluate(code, Type.of(site.dtype), *values)
        return site.dtype.type(values[0] == values[1] if ufunc is np.equal else ufunc(*values))

    def emit(_: Site, *values: Expr) -> Expr:
        return values[0].apply(code, *values[1:]) if isinstance(code, Op) else code(*values)

    defaults: dict[str, Any] = {"evaluate": evaluate, "emit": emit, "costly": code in ops.C_MATHS}
    return Primitive(
        ufunc.__name__, Kind.ELEMENTWISE, partial(_numpy_types, ufunc), **defaults | more
    )


def _either(on_booleans: Op, otherwise: Op) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: x.apply(on_booleans if x.type.is_bool else otherwise, y)


def _on_floats(op: Op) -> Callable[[Expr], Expr]:
    return lambda x: x.apply(op) if x.type.is_float else x


def _ordered(op: Op, swap: bool = False) -> Callable[[Expr, Expr], Expr]:
    def emit(x: Expr, y: Expr) -> Expr:
        if x.type.is_bool:
            x, y = x.to(I32), y.to(I32)
        return y.apply(op, x) if swap else x.apply(op, y)

    return emit


def _sign(x: Expr) -> Expr:
    b = x.builder
    if x.type.is_float:
        return b.select(x.is_nan(), x, (x > 0).to(x.type) - (x < 0).to(x.type))
    return (x > 0).to(x.type) - (x < 0).to(x.type)


def _negative_power(site: Site) -> str:
    return f"{site.line}: an integer has a negative integer power; make one of them a float"


def _evaluate_power(site: Site, base: Any, exponent: Any) -> Any:
    if site.dtype.kind == "f":
        return ops.evaluate(Op.POW, Type.of(site.dtype), base, exponent)
    if exponent < 0:
        raise InputError(_negative_power(site))
    return np.power(base, exponent)


def _emit_power(site: Site, base: Expr, exponent: Expr) -> Expr:
    if base.type.is_float:
        return base.apply(Op.POW, exponent)
    b = base.builder
    b.check(exponent >= 0, _negative_power(site))
    power, square = b.variable(b.const(1, base.type), "power"), b.variable(base, "square")
    left, more = b.variable(exponent, "exponent"), b.variable(exponent > 0)
    with b.repeat_while(more):
        power.value *= b.select((left.value & 1) != 0, square.value, 1)
        square.value *= square.value
        left.value >>= 1
        more.value = left.value > 0
    return power.value


def _does_not_fit(site: Site) -> str:
    return f"{site.line}: a Python integer does not fit in {site.dtype}; widen with astype"


def _evaluate_narrow(site: Site, x: Any) -> Any:
    if int(x.astype(site.dtype)) != int(x):
        raise InputError(_does_not_fit(site))
    return x.astype(site.dtype)


def _emit_narrow(site: Site, x: Expr) -> Expr:
    type = Type.of(site.dtype)
    x.builder.check((x >= type.lowest) & (x <= min(type.highest, 2**63 - 1)), _does_not_fit(site))
    return x.to(type)


def _given(operands: Sequence[Operand]) -> tuple[DType, ...]:
    """For a function whose result type is the caller's to choose, or is its operand's."""
    return (promote(operands),) * 2


def _total_types(operands: Sequence[Operand]) -> tuple[DType, ...]:
    """Integers widen as in NumPy. Floats are totalled in float64, and then rounded."""
    dtype = promote(operands)
    if dtype == LABEL:
        raise TypeError
    result = np.zeros(0, dtype).sum().dtype
    return np.dtype(np.float64) if dtype.kind == "f" else result, result


def _mean_types(operands: Sequence[Operand]) -> tuple[DType, ...]:
    _, total = _total_types(operands)
    return np.dtype(np.float64), total if total.kind == "f" else np.dtype(np.float64)


def _extreme_types(operands: Sequence[Operand]) -> tuple[DType, ...]:
    if promote(operands) == LABEL:
        raise TypeError
    return _given(operands)


def _truth_types(operands: Sequence[Operand]) -> tuple[DType, ...]:
    _extreme_types(operands)
    return (np.dtype(bool),) * 2


def _bound(highest: bool, dtype: DType) -> Any:
    if dtype.kind == "f":
        return math.inf if highest else -math.inf
    return Type.of(dtype).highest if highest else Type.of(dtype).lowest


def _reducer(name: str, types: TypeRule, identity: Any, step: str, **options: Any) -> Primitive:
    start = identity if callable(identity) else lambda _: identity
    options = {"axis": -1, "where": None, **options}
    return Primitive(name, Kind.REDUCER, types, options, identity=start, step=step)


def _stencil(name: str, mode: str) -> Primitive:
    return Primitive(name, Kind.STENCIL, _given, {"axis": -1, "mode": mode, "fill_value": 0})


_SAME_AS_AN_OP = {
    np.subtract: Op.SUB, np.divide: Op.DIV, np.floor_divide: Op.FLOORDIV, np.remainder: Op.MOD,
    np.negative: Op.NEG, np.bitwise_and: Op.AND, np.bitwise_or: Op.OR, np.bitwise_xor: Op.XOR,
    np.invert: Op.NOT, np.left_shift: Op.SHL, np.right_shift: Op.SHR, np.equal: Op.EQ,
    np.sqrt: Op.SQRT, np.rint: Op.RINT, np.copysign: Op.COPYSIGN, np.exp: Op.EXP,
    np.exp2: Op.EXP2, np.expm1: Op.EXPM1, np.log: Op.LOG, np.log2: Op.LOG2, np.log10: Op.LOG10,
    np.log1p: Op.LOG1P, np.cbrt: Op.CBRT, np.sin: Op.SIN, np.cos: Op.COS, np.tan: Op.TAN,
    np.arcsin: Op.ASIN, np.arccos: Op.ACOS, np.arctan: Op.ATAN, np.sinh: Op.SINH,
    np.cosh: Op.COSH, np.tanh: Op.TANH, np.arctan2: Op.ATAN2, np.hypot: Op.HYPOT,
}  # fmt: skip

_ALL = [
    *(_ufunc(ufunc, op) for ufunc, op in _SAME_AS_AN_OP.items()),
    _ufunc(np.add, _either(Op.OR, Op.ADD)),
    _ufunc(np.multiply, _either(Op.AND, Op.MUL)),
    _ufunc(
        np.minimum, _either(Op.AND, Op.MIN), evaluate=lambda _, x, y: y if y < x or y != y else x
    ),
    _ufunc(
        np.maximum, _either(Op.OR, Op.MAX), evaluate=lambda _, x, y: y if y > x or y != y else x
    ),
    _ufunc(np.not_equal, Op.NE, evaluate=lambda _, x, y: np.bool_(x != y)),
    _ufunc(np.less, _ordered(Op.LT)),
    _ufunc(np.less_equal, _ordered(Op.LE)),
    _ufunc(np.greater, _ordered(Op.LT, swap=True)),
    _ufunc(np.greater_equal, _ordered(Op.LE, swap=True)),
    _ufunc(np.absolute, lambda x: abs(x) if x.type.kind in "if" else x),
    _ufunc(np.sign, _sign),
    _ufunc(np.floor, _on_floats(Op.FLOOR)),
    _ufunc(np.ceil, _on_floats(Op.CEIL)),
    _ufunc(np.trunc, _on_floats(Op.TRUNC)),
    _ufunc(np.power, Op.POW, evaluate=_evaluate_power, emit=_emit_power),
    Primitive(
        "erf",
        Kind.ELEMENTWISE,
        partial(_numpy_types, np.exp),
        evaluate=lambda site, x: ops.evaluate(Op.ERF, Type.of(site.dtype), x),
        emit=lambda _, x: x.apply(Op.ERF),
        costly=True,
    ),
    Primitive(
        "where",
        Kind.ELEMENTWISE,
        lambda operands: (np.dtype(bool), *[promote(operands[1:])] * 3),
        evaluate=lambda _, condition, x, y: x if condition else y,
        emit=lambda _, condition, x, y: x.builder.select(condition, x, y),
    ),
    Primitive(
        "cast",
        Kind.ELEMENTWISE,
        _given,
        evaluate=lambda site, x: ops.evaluate(Op.CAST, Type.of(site.dtype), x),
        emit=lambda site, x: x.to(Type.of(site.dtype)),
    ),
    # Marks a value that is worth a column of its own, when columns are rolled.
    Primitive("keep", Kind.ELEMENTWISE, _given, evaluate=lambda _, x: x, emit=lambda _, x: x),
    Primitive(
        "bits",
        Kind.ELEMENTWISE,
        lambda _: (np.dtype(np.float64), np.dtype(np.int64)),
        evaluate=lambda _, x: x.view(np.int64),
        emit=lambda _, x: x.reinterpret(I64),
    ),
    Primitive("narrow", Kind.ELEMENTWISE, _given, evaluate=_evaluate_narrow, emit=_emit_narrow),
    _reducer("sum", _total_types, 0, "add"),
    _reducer("prod", _total_types, 1, "multiply"),
    _reducer("min", _extreme_types, partial(_bound, True), "minimum", initial=None),
    _reducer("max", _extreme_types, partial(_bound, False), "maximum", initial=None),
    _reducer("any", _truth_types, False, "bitwise_or"),
    _reducer("all", _truth_types, True, "bitwise_and"),
    _reducer("count", lambda _: (np.dtype(np.int64),) * 2, 0, ""),
    _reducer("mean", _mean_types, math.nan, ""),
    _stencil("shift", "fill"),
    _stencil("roll", "wrap"),
]

FUNCTIONS: Mapping[str, Primitive] = {function.name: function for function in _ALL}
SHIFT_MODES = ("fill", "clamp", "wrap")

# Whole-array reductions total this many rows at a time, and then those totals in order.
ROWS_IN_A_TOTAL = 4096


@cache
def check(complaint: str) -> Primitive:
    """A function that gives back a condition, and ends the call wherever that is false."""

    def evaluate(_: Site, condition: np.bool_) -> np.bool_:
        if not condition:
            raise InputError(complaint)
        return condition

    def emit(_: Site, condition: Expr) -> Expr:
        condition.builder.check(condition, complaint)
        return condition

    return Primitive("check", Kind.ELEMENTWISE, _given, evaluate=evaluate, emit=emit)


def out_of_range(line: str, axis: str) -> str:
    return f"{line}: an index is out of range for {axis}; clip it, or use take(fill_value=...)"
