"""Picks a strategy and a block size for a batch, from their estimated costs."""

from dataclasses import dataclass

from bitgrove.forest.forest import Forest
from bitgrove.lazy import cached_property
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import Type
from bitgrove.options import Options
from bitgrove.traversal.lanes.strategy import Lanes
from bitgrove.traversal.sliced.strategy import Sliced
from bitgrove.traversal.strategy import Strategy, Subject
from bitgrove.traversal.sums import common_tables
from bitgrove.traversal.traversal import Traversal
from bitgrove.traversal.walk.strategy import Hybrid, Walk

# Handing work to another thread costs about this many cycles.
_THREAD_CYCLES = 400_000
# Ctrl-C is only noticed between calls to a kernel.
_INTERRUPT_CYCLES = 500_000_000
_EVEN_ROWS = 512


@dataclass(frozen=True, eq=False)
class Plan:
    strategy: Strategy
    block_rows: int

    @cached_property
    def _cycles(self) -> tuple[float, float]:
        return self.strategy.cycles(self.block_rows)

    def cycles(self, rows: int) -> float:
        per_block, per_row = self._cycles
        return -(-rows // self.block_rows) * per_block + rows * per_row

    def threads(self, rows: int, most: int) -> int:
        return max(1, min(most, int(self.cycles(rows) / _THREAD_CYCLES)))

    def grain(self, rows: int, threads: int) -> int:
        """The fewest rows to hand out at once: whole blocks, unless so few would share unevenly."""
        if rows * self._cycles[1] < _THREAD_CYCLES:
            return rows
        if self.block_rows <= _EVEN_ROWS:
            return self.block_rows
        most = min(self.block_rows, int(_INTERRUPT_CYCLES / (1 + self._cycles[1])) + 1)
        parts = threads * -(-rows // (threads * most))
        return -(-rows // (parts * _EVEN_ROWS)) * _EVEN_ROWS

    @cached_property
    def traversal(self) -> Traversal:
        subject = self.strategy.subject
        function, tables, description = self.strategy.build(self.block_rows)
        tables = {**common_tables(subject.forest, subject.splits), **tables}
        layout = subject.layout(self.block_rows)
        return Traversal(layout, function, tables, subject.splits.features, description)

    def __str__(self) -> str:
        return f"{self.strategy.name} in blocks of {self.block_rows:,} rows"


class Planner:
    def __init__(
        self, forest: Forest, input_type: Type, machine: Machine, options: Options
    ) -> None:
        self.forest = forest
        subject = Subject(forest, input_type, machine)
        self.features = subject.splits.features
        sliced, hybrid, walk, lanes = (
            Sliced(subject),
            Hybrid(subject),
            Walk(subject),
            Lanes(subject),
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
        return min(self.plans, key=lambda plan: plan.cycles(max(rows, 1)))

    def for_rows(self, rows: int) -> Traversal:
        return self.plan(rows).traversal

    def explain(self, rows: int, most_threads: int) -> str:
        chosen, rows = self.plan(rows), max(rows, 1)
        threads = f"{chosen.threads(rows, most_threads)} of {most_threads} threads"
        lines = [
            f"{rows:,} row{'s' * (rows > 1)}: {chosen}, on {threads}",
            f"  {chosen.traversal.description}",
            "  estimated cycles for each row:",
        ]
        for plan in sorted(self.plans, key=lambda plan: plan.cycles(rows)):
            lines.append(f"  {plan.cycles(rows) / rows:12,.0f}  {plan}")
        if self.obstacle:
            lines.append(f"  not sliced whole, because {self.obstacle}")
        return "\n".join(lines)
