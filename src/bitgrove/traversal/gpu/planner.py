"""Chooses a GPU's traversal, which depends on the card and not on the batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bitgrove.lazy import cached_property
from bitgrove.options import Options, pass_settings
from bitgrove.traversal.gpu.kernel import shared_traversal
from bitgrove.traversal.gpu.plain import plain_traversal
from bitgrove.traversal.gpu.schedule import BlockPlan
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.traversal import Traversal


class Card(NamedTuple):
    name: str
    shared_bytes: int  # the most that a block may have


@dataclass(frozen=True, eq=False)
class _CardPlan:
    analysis: ForestAnalysis
    options: Options
    shared_bytes: int

    @cached_property
    def traversal(self) -> Traversal:
        analysis, options = self.analysis, self.options
        if options.strategy == "lanes":
            return plain_traversal(analysis)
        caches = pass_settings(options).get("tree-level-cache.enabled", True)
        slices = options.strategy == "sliced"
        return shared_traversal(
            BlockPlan(analysis, self.shared_bytes, options.block_rows, slices, caches)
        )


class GpuPlanner:
    def __init__(
        self, analysis: ForestAnalysis, options: Options, card: Callable[[], Card]
    ) -> None:
        self.analysis, self.options, self.card = analysis, options, card
        self._plans: dict[int, _CardPlan] = {}

    def plan(self, rows: int) -> _CardPlan:
        limit = self.card().shared_bytes
        return self._plans.setdefault(limit, _CardPlan(self.analysis, self.options, limit))

    def explain(self, rows: int, most_threads: int) -> str:
        return f"on {self.card().name}: {self.plan(rows).traversal.description}"
