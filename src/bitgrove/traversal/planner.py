"""Picks a strategy and a block size for a batch, from their estimated costs."""

from dataclasses import dataclass
from typing import Protocol

from bitgrove.forest.forest import Forest
from bitgrove.lazy import cached_property
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import Type
from bitgrove.options import Options, pass_settings
from bitgrove.traversal.lanes.strategy import Lanes
from bitgrove.traversal.sliced.strategy import Sliced
from bitgrove.traversal.strategy import ForestAnalysis, Strategy
from bitgrove.traversal.sums import common_tables
from bitgrove.traversal.traversal import Cost, Traversal
from bitgrove.traversal.walk.strategy import Hybrid, Walk


@dataclass(frozen=True, eq=False)
class Plan:
    strategy: Strategy
    block_rows: int

    @cached_property
    def cost(self) -> Cost:
        strategy, rows = self.strategy, self.block_rows
        per_block, per_row = map(strategy.analysis.price, strategy.steps(rows))
        return Cost(rows, per_block, per_row, strategy.vector_rows(rows))

    @cached_property
    def traversal(self) -> Traversal:
        analysis = self.strategy.analysis
        function, tables, description = self.strategy.build(self.block_rows)
        tables = {**common_tables(analysis.forest, analysis.splits), **tables}
        layout = analysis.layout(self.block_rows)
        return Traversal(layout, function, tables, description, self.cost)

    def __str__(self) -> str:
        return f"{self.strategy.name} in blocks of {self.block_rows:,} rows"


class Choice(Protocol):
    @property
    def traversal(self) -> Traversal:
        """Its tables are built when this is first read."""


class Planner(Protocol):
    """Chooses how one forest is traversed."""

    def plan(self, rows: int) -> Choice:
        """The same object each time that the choice is the same."""

    def explain(self, rows: int, most_threads: int) -> str: ...


class CostPlanner:
    def __init__(
        self, forest: Forest, input_type: Type, machine: Machine, options: Options
    ) -> None:
        analysis = ForestAnalysis(forest, input_type, machine)
        sliced, hybrid, walk, lanes = (
            Sliced(analysis),
            Hybrid(analysis),
            Walk(analysis, _cached_levels(options)),
            Lanes(analysis),
        )
        self.obstacle = sliced.obstacle()
        # The hybrid is the way to slice what is too big to slice whole.
        wanted = "hybrid" if options.strategy == "sliced" and self.obstacle else options.strategy
        strategies = [hybrid, walk, lanes] if self.obstacle else [sliced, hybrid, walk, lanes]
        self.plans = [
            Plan(strategy, rows)
            for strategy in strategies
            if wanted in ("auto", strategy.name)
            for rows in (
                [strategy.nearest_block_size(options.block_rows)]
                if options.block_rows
                else strategy.block_sizes()
            )
            if strategy.fits(rows)
        ] or [Plan(walk, rows) for rows in walk.block_sizes()]

    def plan(self, rows: int) -> Plan:
        return min(self.plans, key=lambda plan: plan.cost.cycles(max(rows, 1)))

    def explain(self, rows: int, most_threads: int) -> str:
        chosen, rows = self.plan(rows), max(rows, 1)
        threads = f"{chosen.cost.threads(rows, most_threads)} of {most_threads} threads"
        lines = [
            f"{rows:,} row{'s' * (rows > 1)}: {chosen}, on {threads}",
            f"  {chosen.traversal.description}",
            "  estimated cycles for each row:",
        ]
        for plan in sorted(self.plans, key=lambda plan: plan.cost.cycles(rows)):
            lines.append(f"  {plan.cost.cycles(rows) / rows:12,.0f}  {plan}")
        if self.obstacle:
            lines.append(f"  not sliced whole, because {self.obstacle}")
        return "\n".join(lines)


def _cached_levels(options: Options) -> int | None:
    """Those that the user set for the tree-level cache."""
    settings = pass_settings(options)
    is_on = settings.get("tree-level-cache.enabled", True)
    return settings.get("tree-level-cache.levels") if is_on else 0
