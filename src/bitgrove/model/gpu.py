"""A model that runs on a GPU: for arrays that are there, and for any table on the host."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.cuda.answers import DeviceCall
from bitgrove.cuda.scorer import DeviceScorer, HostScorer
from bitgrove.errors import ArgumentTypeError, InputError, UnsupportedError
from bitgrove.forest.link import Link
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.tables import BoundTable
from bitgrove.loops.types import Type
from bitgrove.model import raw
from bitgrove.model.engine import Answerer, Engine, is_traced
from bitgrove.model.estimator import Model
from bitgrove.runtime.cuda.arrays import DeviceView, admit, is_on_device, view_of
from bitgrove.runtime.cuda.driver import current_device
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.cuda.target import CudaTarget
from bitgrove.traversal.gpu.matrix import DeviceMatrix
from bitgrove.traversal.strategy import ForestAnalysis


def _is_there(X: Any) -> bool:
    return not is_traced(X) and is_on_device(X)


class _GpuEngine(Engine):
    def __init__(self, trained: TrainedModel, compiler: CpuTarget, threads: int) -> None:
        super().__init__(trained, compiler, threads)
        self.cuda = CudaTarget(compiler.options)
        self._subjects: dict[Type, ForestAnalysis] = {}
        self._scorers: dict[tuple[Any, ...], DeviceScorer] = {}

    def answerer(self, name: str) -> "_GpuAnswerer":
        return _GpuAnswerer(self, name)

    def scorer(self, table: BoundTable, link: Link) -> Any:
        splits = self._subject(table.type).splits
        source = table.source(self.compiler.machine.vector_bytes)
        packed = DeviceMatrix(splits.column_type, splits.column_type, is_packed=True)
        return HostScorer(
            self.with_features(source, table, splits.features), self._on_device(packed, table, link)
        )

    def device_scorer(self, dtype: np.dtype[Any], table: BoundTable, link: Link) -> DeviceScorer:
        """For a matrix on the GPU that is like `table`."""
        return self._on_device(DeviceMatrix(Type.of(dtype), table.type), table, link)

    def _on_device(self, matrix: DeviceMatrix, table: BoundTable, link: Link) -> DeviceScorer:
        with LOCK:
            if (key := (matrix, table.type, link)) not in self._scorers:
                subject = self._subject(table.type)
                features = subject.splits.features
                source = matrix if matrix.is_packed else self.with_features(matrix, table, features)
                self._scorers[key] = DeviceScorer(self.cuda, subject, source, link)
            return self._scorers[key]

    def _subject(self, type: Type) -> ForestAnalysis:
        if type not in self._subjects:
            self._subjects[type] = ForestAnalysis(self.trained.forest, type, self.cuda.machine)
        return self._subjects[type]


class _GpuAnswerer(Answerer):
    engine: _GpuEngine

    def __call__(self, X: Any) -> Any:
        return self.answer_there(X, self.method.dtype) if _is_there(X) else super().__call__(X)

    def _prepare_quick(self, matrix: NDArray[Any], table: BoundTable) -> None:
        """The quick way in leads to the CPU."""

    def answer_there(
        self,
        X: Any,
        dtype: np.dtype[Any],
        rounds: range | None = None,
        base_margin: Any = None,
        out: Any = None,
    ) -> Any:
        forest, method = self.engine.trained.forest, self.method
        matrix, scorer = self._open(view_of(X, "X"))
        with Queue.on(current_device(), matrix.stream) as queue:
            admit(queue, matrix, "X")
            margins = self._margins(queue, base_margin, matrix.shape[0])
            adds = raw.margins_come_last(forest)
            call = DeviceCall(scorer, method, queue, matrix, rounds, margins, adds)
            if out is None:
                return call.answer(dtype)
            call.fill(self._out(queue, out, matrix))
            return out

    def _open(self, view: DeviceView) -> tuple[DeviceView, DeviceScorer]:
        """A host array of the same width and type meets the same checks."""
        engine, shape = self.engine, view.shape
        if engine.trained.preprocessing and engine.trained.preprocessing.coders:
            raise UnsupportedError(
                "this model looks its categories up by value, on the host; pass X from there"
            )
        table = engine.open(np.broadcast_to(np.zeros((), view.dtype), shape))
        if len(shape) == 1:
            view = replace(view, shape=(table.rows, shape[0] // max(table.rows, 1)))
            view = replace(view, strides=view.strides * 2)
        return view, engine.device_scorer(view.dtype, table, self.method.link)

    def _margins(self, queue: Queue, given: Any, rows: int) -> DeviceView | None:
        if given is None:
            return None
        if is_on_device(given):
            return self._beside(queue, "base_margin", given, rows)
        margins = raw.host_margins(given, rows, self.method)
        return DeviceView.packed(queue.upload(margins), margins.shape, margins.dtype)

    def _out(self, queue: Queue, given: Any, matrix: DeviceView) -> DeviceView:
        if not is_on_device(given):
            raise ArgumentTypeError(
                f"out must be on the GPU, as X is, not a {type(given).__name__}"
            )
        out = self._beside(queue, "out", given, matrix.shape[0])
        raw.check_target(out, out.is_writable, self.method)
        if out.overlaps(matrix):
            raise InputError("out overlaps X")
        return out

    def _beside(self, queue: Queue, name: str, given: Any, rows: int) -> DeviceView:
        view = view_of(given, name)
        raw.check_shape(name, view, rows, self.method)
        admit(queue, view, name)
        return view.as_matrix()


class GpuModel(Model):
    _engine_type = _GpuEngine
    _engine: _GpuEngine
    _answerers: dict[str, Any]

    def predict_raw(
        self,
        X: Any,
        rounds: range | None = None,
        base_margin: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
    ) -> Any:
        if not _is_there(X):
            if is_on_device(base_margin) or is_on_device(out):
                raise ArgumentTypeError("X is on the host, so base_margin and out must be too")
            return super().predict_raw(X, rounds, base_margin, out)
        if rounds is not None:
            raw.check_rounds(rounds, self.trained.forest.n_rounds)
        answerer = self._answerers["predict_raw"]
        return answerer.answer_there(X, answerer.method.dtype, rounds, base_margin, out)

    def apply(self, X: Any) -> Any:
        if not _is_there(X):
            return super().apply(X)
        answerer: Any = self._leaves.answerer
        return answerer.answer_there(X, self.trained.leaf_id_type)

    def _explain(self, table: BoundTable, stage: str, rows: int) -> str:
        link = self.trained.methods["predict"].link
        if self.trained.preprocessing and self.trained.preprocessing.coders:
            return str(self._engine.scorer(table, link).packed.explain(stage))
        return self._engine.device_scorer(table.dtypes[0], table, link).explain(stage)
