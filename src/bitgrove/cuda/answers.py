"""A model's answer for rows that are on a GPU. It stays there, in the order of their stream."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.cuda.finishing import copy
from bitgrove.cuda.scorer import DeviceScorer
from bitgrove.forest.trained import Method
from bitgrove.runtime.cuda.arrays import DeviceView, allocate_like
from bitgrove.runtime.cuda.memory import Queue


@dataclass(frozen=True)
class DeviceCall:
    """Its arrays are matrices that have been checked, and admitted to the queue."""

    scorer: DeviceScorer
    method: Method
    queue: Queue
    matrix: DeviceView
    rounds: range | None = None
    margins: DeviceView | None = None
    adds_margins: bool = False  # to the finished scores, rather than starting the sums from them

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.method.link.width

    def answer(self, dtype: np.dtype[Any]) -> Any:
        """As `Method.finish` gives it. Labels that no GPU array can hold go to the host."""
        method, rows = self.method, self.shape[0]
        if dtype.kind not in "biuf" or dtype == np.float16:
            linked = self._linked(self._temporary())
            return method.finish(self.queue.download(linked.address, self.shape, linked.dtype))
        if method.sections is None:
            array, view = allocate_like(self.matrix, self.queue, (rows, *method.row_shape), dtype)
            self.fill(DeviceView.packed(view.address, self.shape, dtype))
            return array
        linked, arrays = self._linked(self._temporary()), []
        for start, width in zip(accumulate((0, *method.sections)), method.sections, strict=False):
            array, view = allocate_like(self.matrix, self.queue, (rows, width), dtype)
            self._copy(linked.columns(start, width), view)
            arrays.append(array)
        return arrays

    def fill(self, out: DeviceView) -> None:
        labels, margins = self.method.labels, self.margins
        is_direct = out.is_packed and out.dtype == self.method.link.dtype and labels is None
        if is_direct and not (margins and margins.overlaps(out)):
            self._linked(out)
        else:
            self._copy(self._linked(self._temporary()), out, labels)

    def _linked(self, out: DeviceView) -> DeviceView:
        matrix, margins = self.matrix, self.margins
        if margins and not (margins.is_packed and margins.dtype == out.dtype):
            margins = self._copy(margins, self._temporary())
        arguments: dict[str, Any] = {"matrix": matrix, "out": out}
        arguments["row_stride"], arguments["column_stride"] = matrix.steps
        if self.rounds is not None:
            arguments |= {"first_round": self.rounds.start, "stop_round": self.rounds.stop}
        if margins and not self.adds_margins:
            arguments |= {"has_margins": True, "margins": margins}
        self.scorer.launch(self.queue, arguments, self.shape[0] if self.shape[1] else 0)
        if margins and self.adds_margins:
            copy(self.scorer.compiler, self.queue, margins, out, adds=True)
        return out

    def _temporary(self) -> DeviceView:
        dtype = self.method.link.dtype
        address = self.queue.allocate(math.prod(self.shape) * dtype.itemsize)
        return DeviceView.packed(address, self.shape, dtype)

    def _copy(
        self, source: DeviceView, target: DeviceView, labels: NDArray[Any] | None = None
    ) -> DeviceView:
        labels = None if labels is None else np.ascontiguousarray(labels)
        copy(self.scorer.compiler, self.queue, source, target, labels)
        return target
