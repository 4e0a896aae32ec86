"""Finds the kernel for each kind of table, and keeps it.

Nothing here refers back to its owner, so a model that is dropped frees its tables at once.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.compiler import Compiler
from bitgrove.forest.trained import TrainedModel
from bitgrove.loops.types import Type
from bitgrove.model.plain import Schema, Table, open_table
from bitgrove.runtime.native import Arguments
from bitgrove.scorer import Scorer
from bitgrove.targets.llvm.toolchain import LOCK
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.sources.matrix import MatrixSource

Quick = Callable[[NDArray[Any]], NDArray[Any] | None]

_FEW_ROWS = 1024  # a model that only sees more than this never compiles the quick way in


class Engine:
    """What the methods of a model share."""

    def __init__(self, trained: TrainedModel, compiler: Compiler, threads: int) -> None:
        self.trained, self.compiler, self.threads = trained, compiler, threads
        self._schema = Schema.of(trained)
        self._planners: dict[Type, Planner] = {}

    def open(self, X: Any) -> Table:
        return open_table(X, self._schema)

    def planner(self, type: Type) -> Planner:
        if type not in self._planners:
            compiler = self.compiler
            planner = Planner(self.trained.forest, type, compiler.machine, compiler.options)
            planner.plan(1)  # analyses the forest
            self._planners[type] = planner
        return self._planners[type]


class Answerer:
    """One method of a model."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine, self.method = engine, engine.trained.methods[name]
        self.quick: dict[np.dtype[Any], Quick] = {}  # for small arrays of the types seen so far
        self._scorers: dict[Hashable, Scorer] = {}

    def __call__(self, X: Any) -> Any:
        table = self.engine.open(X)
        if type(X) is np.ndarray and X.dtype not in self.quick and 0 < table.rows <= _FEW_ROWS:
            self._prepare_quick(X.dtype, table)
        linked = np.empty((table.rows, self.method.link.width), self.method.link.dtype)
        self.run(table, linked)
        return self.method.finish(linked)

    def _prepare_quick(self, dtype: np.dtype[Any], table: Table) -> None:
        """Later calls skip all but the kernel, if it reads such an array just as it is."""
        scorer = self.scorer(table)
        source = scorer.source
        if isinstance(source, MatrixSource) and source.type.dtype == dtype:
            with LOCK:
                self.quick[dtype] = scorer.quick(self.method)

    def run(
        self,
        table: Table,
        out: NDArray[Any],
        rounds: range | None = None,
        margins: NDArray[Any] | None = None,
    ) -> None:
        """Fills `out`. It and `margins` are contiguous, and of the kernel's shape and type."""
        for start, stop, arguments in table.pieces():
            more: Arguments = {}
            if rounds is not None:
                more = {"first_round": rounds.start, "stop_round": rounds.stop}
            if margins is not None:
                more = {**more, "has_margins": True, "margins": margins[start:stop]}
            self.scorer(table).run(
                {**arguments, **more}, stop - start, self.engine.threads, out[start:stop]
            )

    def scorer(self, table: Table) -> Scorer:
        engine = self.engine
        source = table.source(engine.compiler.machine.vector_bytes)
        key = table.type, source
        if key not in self._scorers:
            with LOCK:  # so that it is done once, and no child is forked in the middle
                if key not in self._scorers:
                    planner = engine.planner(table.type)
                    self._scorers[key] = Scorer(engine.compiler, planner, source, self.method.link)
        return self._scorers[key]
