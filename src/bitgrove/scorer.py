"""Runs one forest and link over one kind of table, with the right kernel for each batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.compiler import Compiler
from bitgrove.forest.link import Link
from bitgrove.loops import ir
from bitgrove.runtime.native import Arguments, Frame
from bitgrove.runtime.threads import run_in_chunks
from bitgrove.scoring import scoring_function
from bitgrove.traversal.planner import Plan, Planner
from bitgrove.traversal.sources import Source


class Scorer:
    def __init__(self, compiler: Compiler, planner: Planner, source: Source, link: Link) -> None:
        self.compiler, self.planner, self.source, self.link = compiler, planner, source, link
        self._frames: dict[Plan, Frame] = {}

    def function(self, plan: Plan) -> ir.Function:
        return scoring_function(self.compiler, self.source, plan.traversal, self.link)

    def model_arguments(self, plan: Plan) -> Arguments:
        """All that does not depend on the table, for all rounds and no margins."""
        traversal, forest = plan.traversal, self.planner.forest
        return {
            **traversal.arguments(),
            **self.source.tables(traversal.features, forest.n_features, traversal.layout),
            "first_round": 0,
            "stop_round": forest.n_rounds,
            "has_margins": False,
            "margins": forest.base,
        }

    def frame(self, plan: Plan) -> Frame:
        """The plan's kernel, compiled on first use, with the model's arguments bound."""
        if plan not in self._frames:
            kernel = self.compiler.load(self.function(plan))
            self._frames[plan] = kernel.bind(self.model_arguments(plan))
        return self._frames[plan]

    def run(
        self, arguments: Arguments, rows: int, threads: int, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """`arguments` describe a table of `rows` rows, and perhaps rounds and margins."""
        if out is None:
            out = np.empty((rows, self.link.width), self.link.dtype)
        plan = self.planner.plan(rows)
        frame = self.frame(plan).bind({**arguments, "out": out})
        threads = plan.threads(rows, threads)

        def work(start: int, stop: int) -> None:
            frame.bind({"start": start, "stop": stop}).run()

        run_in_chunks(work, rows, plan.grain(rows, threads), threads)
        return out
