"""`predict_raw` with its arguments, each checked before native code sees it."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.errors import ArgumentTypeError, InputError, OptionError
from bitgrove.forest.forest import Forest
from bitgrove.forest.trained import Method
from bitgrove.model.engine import Answerer


class Strided(Protocol):
    """An array on the host or on a GPU."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...


def raw_scores(
    answerer: Answerer,
    X: Any,
    rounds: range | None,
    base_margin: ArrayLike | None,
    out: NDArray[Any] | None,
) -> Any:
    forest, method = answerer.engine.trained.forest, answerer.method
    if rounds is not None:
        check_rounds(rounds, forest.n_rounds)
    table = answerer.engine.open(X)
    shape, dtype = (table.rows, method.link.width), method.link.dtype
    margins = None if base_margin is None else host_margins(base_margin, table.rows, method)
    if out is not None:
        _check_out(out, X, table.rows, method)

    afterwards = margins_come_last(forest)
    direct = out is not None and out.flags.c_contiguous and out.flags.aligned
    if direct and out is not None and margins is not None and np.may_share_memory(out, margins):
        direct = not afterwards and out.ctypes.data == margins.ctypes.data
    scores = np.asarray(out).reshape(shape) if direct else np.empty(shape, dtype)

    answerer.run(table, scores, rounds, None if afterwards else margins)
    if afterwards and margins is not None:
        with np.errstate(all="ignore"):
            scores += margins
    if out is None:
        return method.finish(scores)
    if not direct:
        out[...] = scores.reshape(out.shape)
    return out


def margins_come_last(forest: Forest) -> bool:
    """Where sums are averaged or scaled, a margin must not go through that too."""
    return forest.averaged or forest.scale != 1


def check_rounds(rounds: object, n_rounds: int) -> None:
    if not isinstance(rounds, range):
        raise ArgumentTypeError(f"rounds must be a range, such as range(0, 10), not {rounds!r:.80}")
    if rounds.step != 1 or not 0 <= rounds.start <= rounds.stop <= n_rounds:
        raise OptionError(f"rounds={rounds} is not a run of the model's {n_rounds} rounds")


def check_shape(name: str, array: Strided, rows: int, method: Method) -> None:
    shape = (rows, *method.row_shape)
    if array.shape not in (shape, (rows, method.link.width)):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")


def host_margins(base_margin: ArrayLike, rows: int, method: Method) -> NDArray[Any]:
    try:
        margins = np.asarray(base_margin)
    except (TypeError, ValueError) as error:
        raise InputError(f"base_margin is not an array of numbers: {error}") from None
    if margins.dtype.kind not in "fiu":
        raise InputError(f"base_margin must hold numbers, not {margins.dtype}")
    check_shape("base_margin", margins, rows, method)
    with np.errstate(over="ignore"):
        margins = np.require(margins, method.link.dtype, ("C", "ALIGNED"))
    return margins.reshape(rows, method.link.width)


def _check_out(out: object, X: Any, rows: int, method: Method) -> None:
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(f"out must be a NumPy array, not {type(out).__name__}")
    check_shape("out", out, rows, method)
    check_target(out, out.flags.writeable, method)
    for array in X.values() if isinstance(X, Mapping) else [X]:
        if isinstance(array, np.ndarray) and np.shares_memory(out, array):
            raise InputError("out overlaps X")


def check_target(out: Strided, is_writable: bool, method: Method) -> None:
    if out.dtype != method.link.dtype:
        raise InputError(f"out must have the scores' type, {method.link.dtype}, not {out.dtype}")
    if not is_writable:
        raise InputError("out is read-only")
    if _overlaps_itself(out):
        raise InputError(f"the strides of out, {out.strides}, put two scores in one place")


def _overlaps_itself(array: Strided) -> bool:
    """Each axis must step over all that the finer axes span."""
    span = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span and 0 not in array.shape:
            return True
        span += stride * (length - 1)
    return False
