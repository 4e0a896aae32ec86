"""`predict_raw` with its arguments, each checked before native code sees it."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.errors import ArgumentTypeError, InputError, OptionError, UnsupportedError
from bitgrove.forest.trained import Method
from bitgrove.inputs.tables import BoundTable
from bitgrove.language.models import margins_come_last
from bitgrove.model.methods import CompiledMethod, ModelContext


class _Shaped(Protocol):
    """An array on the host or on a GPU."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...


def raw_scores(
    compiled: CompiledMethod, X: Any, rounds: range | None, base_margin: Any, out: Any
) -> Any:
    context, method, others = compiled.context, compiled.method, dict[str, Any]()
    if context.trained.is_composite and (rounds is not None or base_margin is not None):
        raise UnsupportedError("rounds and base_margin are for a single forest, not a composite")
    if rounds is not None:
        _check_rounds(rounds, context.trained.forest.n_rounds)
        others = {"first_round": int(rounds.start), "stop_round": int(rounds.stop)}
    table = context.bind(X)
    margins, target = context.resident(base_margin, "base_margin"), context.resident(out, "out")
    if table.resident is None and (margins or target):
        raise ArgumentTypeError("X is on the host, so base_margin and out must be too")
    raw = context.trained.methods["predict_raw"]  # margins are raw scores, whatever the method
    if margins:
        _check_shape("base_margin", margins, table.rows, raw)
        others["base_margin"] = margins.as_matrix()
    elif base_margin is not None:
        others["base_margin"] = _host_margins(base_margin, table.rows, raw)
    if out is None:
        return compiled.answer(table, others)
    if table.resident is not None:
        target = _device_out(out, target, table, method)
    else:
        target = _host_out(out, X, table.rows, method)
        if base_margin is not None and not _may_stay(others["base_margin"], out, context):
            others["base_margin"] = others["base_margin"].copy()
    compiled.answer(table, others, target)
    return out


def _may_stay(margins: NDArray[Any], out: NDArray[Any], context: ModelContext) -> bool:
    """A block's margins are read before its scores are written, so they may be the same array."""
    if not np.may_share_memory(margins, out):
        return True
    return margins.ctypes.data == out.ctypes.data and not margins_come_last(context.trained.forest)


def _check_rounds(rounds: object, n_rounds: int) -> None:
    if not isinstance(rounds, range):
        raise ArgumentTypeError(f"rounds must be a range, such as range(0, 10), not {rounds!r:.80}")
    if rounds.step != 1 or not 0 <= rounds.start <= rounds.stop <= n_rounds:
        raise OptionError(f"rounds={rounds} is not a run of the model's {n_rounds} rounds")


def _check_shape(name: str, array: _Shaped, rows: int, method: Method) -> None:
    shape = (rows, *method.row_shape)
    if array.shape not in (shape, (rows, method.link.width)):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")


def _host_margins(base_margin: ArrayLike, rows: int, method: Method) -> NDArray[Any]:
    try:
        margins = np.asarray(base_margin)
    except (TypeError, ValueError) as error:
        raise InputError(f"base_margin is not an array of numbers: {error}") from None
    if margins.dtype.kind not in "fiu":
        raise InputError(f"base_margin must hold numbers, not {margins.dtype}")
    _check_shape("base_margin", margins, rows, method)
    with np.errstate(over="ignore"):
        margins = np.require(margins, method.link.dtype, ("C", "ALIGNED"))
    return margins.reshape(rows, method.link.width)


def _host_out(out: object, X: Any, rows: int, method: Method) -> NDArray[Any]:
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(f"out must be a NumPy array, not {type(out).__name__}")
    _check_out(out, out.flags.writeable, rows, method)
    for array in X.values() if isinstance(X, Mapping) else [X]:
        if isinstance(array, np.ndarray) and np.shares_memory(out, array):
            raise InputError("out overlaps X")
    return out


def _device_out(out: object, view: Any, table: BoundTable, method: Method) -> Any:
    if view is None:
        raise ArgumentTypeError(f"out must be on the GPU, as X is, not a {type(out).__name__}")
    _check_out(view, view.is_writable, table.rows, method)
    if view.overlaps(table.resident):
        raise InputError("out overlaps X")
    return view.as_matrix()


def _check_out(out: _Shaped, is_writable: bool, rows: int, method: Method) -> None:
    _check_shape("out", out, rows, method)
    if out.dtype != method.link.dtype:
        raise InputError(f"out must have the scores' type, {method.link.dtype}, not {out.dtype}")
    if not is_writable:
        raise InputError("out is read-only")
    if _overlaps_itself(out):
        raise InputError(f"the strides of out, {out.strides}, put two scores in one place")


def _overlaps_itself(array: _Shaped) -> bool:
    """Each axis must step over all that the finer axes span."""
    span = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span and 0 not in array.shape:
            return True
        span += stride * (length - 1)
    return False
