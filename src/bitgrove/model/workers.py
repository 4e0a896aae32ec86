"""What the helpers for clusters share: a job is sent as bytes, and compiled once in each worker."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import bitgrove
from bitgrove.errors import ArgumentTypeError, InputError, UnsupportedError
from bitgrove.language.kernels import Kernel
from bitgrove.model import Model
from bitgrove.program import saved
from bitgrove.runtime.toolchain import LOCK

_MOST_KEPT = 8  # a worker outlives many jobs

_unpacked: dict[tuple[str, int], Any] = {}  # the most recently used last


@dataclass(frozen=True)
class Label:
    """Names a shipment, and is small enough to go with every task."""

    digest: str
    is_model: bool

    def unpack(self, fetch: Callable[[], bytes], threads: int) -> Any:
        """The model or the `RowKernel`, for this process's CPU. Only the first call fetches it."""
        key = self.digest, threads
        with LOCK:
            job = _unpacked.pop(key, None) or self._build(fetch(), threads)
            _unpacked[key] = job
            if len(_unpacked) > _MOST_KEPT:
                del _unpacked[next(iter(_unpacked))]
        return job

    def _build(self, content: bytes, threads: int) -> Any:
        if self.is_model:
            return bitgrove.load(content, threads=threads)
        kernel, columns, given = pickle.loads(content)
        return RowKernel(kernel, columns, given, threads)


def pack_model(model: object) -> tuple[Model, Label, bytes]:
    """Takes whatever `bitgrove.compile` does. Workers need no training library."""
    compiled = model if isinstance(model, Model) else bitgrove.compile(model)
    content = saved.to_bytes(compiled.trained)
    return compiled, Label(hashlib.sha256(content).hexdigest(), True), content


class RowKernel:
    """A kernel as a function of a table's rows. `given` are its arguments that are not rows."""

    def __init__(
        self, kernel: Kernel, columns: Sequence[str], given: Mapping[str, Any], threads: int = 1
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise ArgumentTypeError(f"expected a function made with bg.kernel, not {kernel!r:.80}")
        self.parts, self.given = (kernel, list(columns), dict(given)), given
        parameters = inspect.signature(kernel).parameters
        rest = [n for n, p in parameters.items() if n not in given and p.default is p.empty]
        by_column = set(rest) <= set(columns)
        if not rest or not (by_column or len(rest) == 1):
            raise InputError(
                f"{kernel} must be left one argument for the table, or only arguments that are "
                f"named after its columns; it is left {', '.join(rest) or 'none'}"
            )
        self.columns = rest if by_column else list(columns)

        def on_rows(rows: Any, given: Any) -> Any:
            arguments = {name: rows[name] if by_column else rows for name in rest}
            return kernel(**arguments, **{name: given[name] for name in self.given})

        self._kernel = Kernel(on_rows, threads)

    def __call__(self, rows: Any, name: str) -> dict[str, Any]:
        """The results by name. A lone one is called `name`."""
        results = self._kernel(rows, self.given)
        if isinstance(results, tuple | list):
            return {f"{name}_{number}": result for number, result in enumerate(results)}
        return dict(results) if isinstance(results, Mapping) else {name: results}

    def is_row_wise(self, example: Any) -> bool:
        compiled, _ = self._kernel.inspect(example, self.given)
        return compiled.is_row_wise("rows") and _has_rows(self(example, "result"))

    def pack(self, example: Any, dumps: Callable[[Any], bytes]) -> tuple[Label, bytes]:
        """Refuses a kernel whose answers would depend on how rows like `example` are shared out."""
        if not self.is_row_wise(example):
            raise UnsupportedError(
                f"{self.parts[0]} cannot run on parts of a table, because some result is not "
                "made of one value or list for each row, from that row alone"
            )
        content = dumps(self.parts)
        return Label(hashlib.sha256(content).hexdigest(), False), content


def _has_rows(result: Any) -> bool:
    if isinstance(result, Mapping):
        return all(map(_has_rows, result.values()))
    return hasattr(result, "__len__") and getattr(result, "ndim", 1) > 0


def as_arrow(result: Any) -> Any:
    """One of a kernel's results. Further axes become lists, and records become structs."""
    import pyarrow as pa

    if isinstance(result, Mapping):
        return pa.StructArray.from_arrays(list(map(as_arrow, result.values())), list(result))
    if isinstance(result, pa.Array):
        return result
    if not isinstance(result, np.ndarray):
        return pa.array([result])
    array = pa.array(result.reshape(-1))
    for length in result.shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, length)
    return array
