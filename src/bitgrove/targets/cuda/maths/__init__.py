"""The C library's functions in LoopIR, since NVPTX has none and libdevice needs the toolkit.

Each takes and gives float64, and is a Taylor series on a reduced argument. Rounding that to
float32 nearly always gives the correctly rounded result.
"""

from collections.abc import Callable

from bitgrove.loops.handles import Expr
from bitgrove.loops.ops import Op
from bitgrove.targets.cuda.maths import angles, powers
from bitgrove.targets.cuda.maths.remainders import divide_floored

__all__ = ["FUNCTIONS", "divide_floored"]

FUNCTIONS: dict[Op, Callable[..., Expr]] = {
    Op.EXP: powers.exp,
    Op.EXP2: powers.exp2,
    Op.EXPM1: powers.expm1,
    Op.LOG: powers.log,
    Op.LOG2: powers.log2,
    Op.LOG10: powers.log10,
    Op.LOG1P: powers.log1p,
    Op.CBRT: powers.cbrt,
    Op.POW: powers.power,
    Op.HYPOT: powers.hypot,
    Op.SINH: powers.sinh,
    Op.COSH: powers.cosh,
    Op.TANH: powers.tanh,
    Op.ERF: powers.erf,
    Op.SIN: angles.sin,
    Op.COS: angles.cos,
    Op.TAN: angles.tan,
    Op.ASIN: angles.asin,
    Op.ACOS: angles.acos,
    Op.ATAN: angles.atan,
    Op.ATAN2: angles.atan2,
}
