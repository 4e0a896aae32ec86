"""A compiled model, which answers as its source does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove import readers
from bitgrove.compiler import Compiler
from bitgrove.errors import InputError, UnsupportedError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.loops.types import F32, Type
from bitgrove.options import Options
from bitgrove.runtime.threads import thread_count
from bitgrove.scorer import Scorer
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.sources.matrix import MatrixSource


class Model:
    def __init__(self, trained: TrainedModel, threads: int | None, options: Options | None) -> None:
        self.trained = trained
        self._threads = thread_count(threads)
        self._compiler = Compiler(options)
        self._planners: dict[Type, Planner] = {}
        self._scorers: dict[tuple[str, Type], Scorer] = {}

    def predict(self, X: Any) -> NDArray[Any]:
        return self._answer("predict", X)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        return self._answer("predict_proba", X)

    def predict_raw(self, X: Any) -> NDArray[Any]:
        return self._answer("predict_raw", X)

    def explain(self, stage: str = "plan", rows: int = 100_000) -> str:
        scorer = self._scorer("predict", F32)
        if stage == "plan":
            return scorer.planner.explain(rows, self._threads)
        return self._compiler.explain(scorer.function(scorer.planner.plan(rows)), stage)

    def _method(self, name: str) -> Method:
        if name not in self.trained.methods:
            raise UnsupportedError(f"this {self.trained.library} model has no {name}")
        return self.trained.methods[name]

    def _scorer(self, name: str, type: Type) -> Scorer:
        if (name, type) not in self._scorers:
            compiler = self._compiler
            if type not in self._planners:
                self._planners[type] = Planner(
                    self.trained.forest, type, compiler.machine, compiler.options
                )
            source = MatrixSource(type, compiler.machine.vector_bytes)
            self._scorers[name, type] = Scorer(
                compiler, self._planners[type], source, self._method(name).link
            )
        return self._scorers[name, type]

    def _answer(self, name: str, X: Any) -> NDArray[Any]:
        X, width = np.asarray(X), self.trained.forest.n_features
        if X.ndim != 2 or X.shape[1] != width:
            raise InputError(f"expected rows of {width} columns, not shape {X.shape}")
        if X.dtype not in (np.float32, np.float64):
            raise InputError(f"expected float32 or float64, not {X.dtype}")
        scorer = self._scorer(name, Type.of(X.dtype))
        return self._method(name).finish(
            scorer.run(MatrixSource.arguments(X), len(X), self._threads)
        )


def compile(
    source: Any,
    threads: int | None = None,
    missing: float | None = None,
    options: Options | None = None,
) -> Model:
    return Model(readers.read(source, missing), threads, options)
