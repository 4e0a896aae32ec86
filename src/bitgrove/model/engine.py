"""Finds the kernel for each kind of table, and keeps it.

Nothing here refers back to its owner, so a model that is dropped frees its tables at once.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.link import Link
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.tables import BoundTable
from bitgrove.loops.types import Type
from bitgrove.runtime.toolchain import LOCK
from bitgrove.scorer import Scorer
from bitgrove.targets.cpu.builtin import MOST_ROWS
from bitgrove.targets.cpu.fast_call import Answer, FastCall
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.matrix import MatrixSource

_MOST_SCORERS = 64  # columns of requests can mix their types in endless ways


def is_traced(X: Any) -> bool:
    """Whether a kernel is being traced with `X`, which it cannot be before the language loads."""
    test = getattr(sys.modules.get("bitgrove.language"), "is_traced", None)
    return bool(test and test(X))


class Engine:
    """What the methods of a model share."""

    def __init__(self, trained: TrainedModel, compiler: CpuTarget, threads: int) -> None:
        self.trained, self.compiler, self.threads = trained, compiler, threads
        self.binder = Binder(trained)
        self._planners: dict[Type, Planner] = {}

    def answerer(self, name: str) -> "Answerer":
        return Answerer(self, name)

    def open(self, X: Any) -> BoundTable:
        """For the calls that a kernel cannot make."""
        if is_traced(X):
            raise UnsupportedError("apply, rounds, base_margin and out cannot be used in a kernel")
        return self.binder.bind(X)

    def scorer(self, table: BoundTable, link: Link) -> Scorer:
        compiler, source = self.compiler, table.source(self.compiler.machine.vector_bytes)
        if table.type not in self._planners:
            planner = Planner(self.trained.forest, table.type, compiler.machine, compiler.options)
            planner.plan(1)  # analyses the forest now, while the caller holds the lock
            self._planners[table.type] = planner
        planner = self._planners[table.type]
        return Scorer(compiler, planner, self.with_features(source, table, planner.features), link)

    def with_features(
        self, source: Source, table: BoundTable, features: NDArray[np.int32]
    ) -> Source:
        """What the trees read: `source` itself, unless a pipeline computes their features."""
        if not (preprocessing := self.trained.preprocessing):
            return source
        from bitgrove.features.program import lower
        from bitgrove.features.source import FeatureSource

        return FeatureSource(source, lower(preprocessing, table.dtypes, features))


class Answerer:
    """One method of a model."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine, self.name, self.method = engine, name, engine.trained.methods[name]
        # Answers small arrays of the kinds seen so far, and gives None for anything else.
        self.quick: Answer = _decline
        self._entrance: FastCall | None = None
        self._scorers: dict[object, Scorer] = {}

    def __call__(self, X: Any) -> Any:
        if is_traced(X):
            from bitgrove.language import import_forest

            return import_forest(self.engine.trained, self.name, X)
        table = self.engine.binder.bind(X)
        if type(X) is np.ndarray and X.ndim == 2 and 0 < table.rows <= MOST_ROWS:
            self._prepare_quick(X, table)
        return self.answer(table)

    def answer(self, table: BoundTable) -> Any:
        linked = np.empty((table.rows, self.method.link.width), self.method.link.dtype)
        self.run(table, linked)
        return self.method.finish(linked)

    def _prepare_quick(self, matrix: NDArray[Any], table: BoundTable) -> None:
        """Later calls skip all but the kernel, if it reads such an array just as it is."""
        scorer = self.scorer(table)
        if isinstance(scorer.source, MatrixSource) and scorer.source.type.dtype == matrix.dtype:
            entrance = self._entrance or self._open_entrance()
            if not entrance.knows(matrix):
                scorer.add_to(entrance, matrix)

    def _open_entrance(self) -> FastCall:
        method, link = self.method, self.method.link
        is_plain = method.labels is None and method.sections is None and len(method.row_shape) < 2
        with LOCK:
            if self._entrance is None:
                row_shape = method.row_shape if is_plain else (link.width,)
                entrance = FastCall(self.engine.trained.forest.n_features, link.dtype, row_shape)
                self.quick = entrance.answer if is_plain else _finishing(entrance.answer, method)
                self._entrance = entrance
            return self._entrance

    def run(
        self,
        table: BoundTable,
        out: NDArray[Any],
        rounds: range | None = None,
        margins: NDArray[Any] | None = None,
    ) -> None:
        """Fills `out`. It and `margins` are contiguous, and of the kernel's shape and type."""
        if not table.rows:
            return
        scorer = self.scorer(table)
        for start, stop, arguments in table.pieces():
            if rounds is not None:
                arguments = {**arguments, "first_round": rounds.start, "stop_round": rounds.stop}
            if margins is not None:
                arguments = {**arguments, "has_margins": True, "margins": margins[start:stop]}
            scorer.run(arguments, stop - start, self.engine.threads, out[start:stop])

    def scorer(self, table: BoundTable) -> Scorer:
        engine = self.engine
        source = table.source(engine.compiler.machine.vector_bytes)
        # Preprocessing computes in each column's own precision.
        key = table.type, source, table.dtypes if engine.trained.preprocessing else None
        if scorer := self._scorers.get(key):
            return scorer
        with LOCK:  # so that it is done once, and no child is forked in the middle
            if key not in self._scorers:
                if len(self._scorers) == _MOST_SCORERS:
                    del self._scorers[next(iter(self._scorers))]
                self._scorers[key] = engine.scorer(table, self.method.link)
            return self._scorers[key]


def _decline(X: Any, arena: int) -> None:
    return None


def _finishing(answer: Answer, method: Method) -> Answer:
    def finished(X: Any, arena: int) -> Any:
        linked = answer(X, arena)
        return None if linked is None else method.finish(linked)

    return finished
