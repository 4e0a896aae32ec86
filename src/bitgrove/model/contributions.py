"""`contributions` and `interactions`: methods that are compiled when they are first asked for."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.errors import InputError, OptionError, ScratchMemoryError, UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.columns.python_frames import snapshot
from bitgrove.language.explanations import explaining_method, features_method
from bitgrove.language.models import call_method
from bitgrove.language.values import is_traced
from bitgrove.lazy import cached_property
from bitgrove.model.methods import CompiledMethod, ModelContext
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.toolchain import LOCK

_MOST_KEPT = 4  # each background has tables of its own


class Explainers:
    def __init__(self, context: ModelContext) -> None:
        self._context = context
        self._kept: dict[object, CompiledMethod] = {}

    def __call__(
        self, X: Any, background: Any, by: str, dtype: DTypeLike, has_pairs: bool = False
    ) -> Any:
        return answer(self.compiled(background, by, dtype, has_pairs), X)

    def compiled(
        self, background: Any, by: str, dtype: DTypeLike, has_pairs: bool = False
    ) -> CompiledMethod:
        if not isinstance(by, str) or by not in ("feature", "column"):
            raise OptionError(f'by is "feature" or "column", not {by!r:.40}')
        if dtype not in (np.float32, np.float64, float, "float32", "float64"):
            raise OptionError(f"dtype must be float32 or float64, not {dtype!r:.40}")
        rows = None if background is None else self._features_of(background)
        key = by, np.dtype(dtype), has_pairs, None if rows is None else (len(rows), rows.tobytes())
        if not (found := self._kept.get(key)):
            with LOCK:
                method = explaining_method(
                    self._context.trained, key[1], by == "column", rows, has_pairs
                )
                if len(self._kept) >= _MOST_KEPT:
                    del self._kept[next(iter(self._kept))]
                found = self._kept[key] = CompiledMethod(self._context, "contributions", method)
        return found

    def _features_of(self, background: Any) -> NDArray[np.float64]:
        if is_traced(background):
            raise UnsupportedError("in a kernel, the background must be a table and no argument")
        table = self._context.bind(background)
        if not table.rows:
            raise InputError("the background has no rows")
        if table.resident is not None:
            raise UnsupportedError("the background must be a table on the host")
        if not self._features.method.link.width:
            return np.empty((table.rows, 0))
        return np.asarray(self._features.answer(table))

    @cached_property
    def _features(self) -> CompiledMethod:
        return CompiledMethod(self._context, "features", features_method(self._context.trained))


def answer(compiled: CompiledMethod, X: Any) -> Any:
    context, method = compiled.context, compiled.method
    if (values := compiled.fast(X, ARENA.start)) is not None:
        return values
    if is_traced(X := snapshot(X)):
        if len(method.row_shape) > 2:
            raise UnsupportedError("interactions of several outputs cannot be used in a kernel")
        return call_method(context.trained, method, X)
    try:
        return compiled.read_and_answer(X)
    except ScratchMemoryError:
        raise
    except MemoryError:
        size = context.bind(X).rows * method.link.width * method.dtype.itemsize
        raise ScratchMemoryError(
            f"the result would take {size / 1e9:,.1f} GB, which is more memory than the system "
            "gives; explain fewer rows at a time"
        ) from None


def by_column(trained: TrainedModel) -> Method:
    """The contributions that files and clusters get."""
    return explaining_method(trained, np.dtype(np.float32), by_column=True)


def column_names(trained: TrainedModel) -> list[str]:
    return list(trained.feature_names or (f"f{k}" for k in range(trained.n_inputs)))
