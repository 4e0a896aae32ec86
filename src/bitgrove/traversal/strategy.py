"""What the planner needs from a strategy, and what strategies know about a forest."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bitgrove.forest.forest import Forest
from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import Type
from bitgrove.options import MIN_BLOCK_ROWS
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.prices import ESTIMATES, Steps
from bitgrove.traversal.shapes import Shapes
from bitgrove.traversal.splits import Splits
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.nodes import LinkedNodes

# What one thread's block may take. Blocks shrink until they fit.
BLOCK_BYTES = 12 << 20
_GATHERED_CACHES = 2  # the most nodes that are near enough to gather, in sizes of the L2 cache


class ForestAnalysis:
    """A forest on a machine, with the analyses that strategies share."""

    def __init__(self, forest: Forest, input_type: Type, machine: Machine) -> None:
        self.forest, self.machine = forest, machine
        self.shapes, self.splits = Shapes(forest), Splits(forest, input_type)
        self.score_type = Type.of(forest.score_type)
        self.shared: dict[object, Any] = {}  # what one strategy has found and another may need

    @cached_property
    def linked(self) -> LinkedNodes:
        return LinkedNodes(self.shapes, self.splits)

    def layout(self, block_rows: int) -> Layout:
        return Layout(block_rows, self.splits.column_type, self.score_type)

    @property
    def row_bytes(self) -> int:
        """Of a row's columns and scores."""
        columns = len(self.splits.features) * self.splits.column_type.size
        return columns + self.forest.n_groups * self.score_type.size

    def price(self, steps: Steps) -> float:
        """In cycles."""
        measured = self.machine.prices
        return float(sum(n * measured.get(kind, ESTIMATES[kind]) for kind, n in steps.items()))

    @property
    def step_weight(self) -> float:
        """Of a step down this forest's linked nodes, against one that tests no set."""
        return 1 + 0.6 * self.linked.format.has_sets + 1.2 * self.linked.format.has_hashed_sets

    def misses(self, bytes: float) -> float:
        """How many times this much memory must be halved to fit the L2 cache."""
        return float(np.log2(max(1, bytes / self.machine.l2_bytes)))

    @property
    def gathers_cold_nodes(self) -> bool:
        """A gather waits for its slowest lane, so nodes that are far do better with prefetches."""
        machine = self.machine
        return machine.gathers and self.linked.words.nbytes <= _GATHERED_CACHES * machine.l2_bytes

    @cached_property
    def path_nodes(self) -> float:
        """How many nodes a row is likely to meet, if rows spread evenly over each tree's leaves."""
        shapes = self.shapes
        leaves = ~shapes.inner
        return float((np.bincount(shapes.tree[leaves], shapes.depth[leaves]) / shapes.leaves).sum())


class Strategy(ABC):
    name: str

    def __init__(self, analysis: ForestAnalysis) -> None:
        self.analysis = analysis

    def obstacle(self) -> str | None:
        """Why the strategy cannot take this forest, if it cannot."""
        return None

    @abstractmethod
    def block_sizes(self) -> list[int]:
        """The numbers of rows in a block that are worth a kernel each, ascending."""

    def nearest_block_size(self, rows: int) -> int:
        return rows

    def fits(self, block_rows: int) -> bool:
        """Whether the offsets in its tables reach all of such a block."""
        return True

    def vector_rows(self, block_rows: int) -> int:
        """How many rows cost as little as one."""
        return 1

    @abstractmethod
    def steps(self, block_rows: int) -> tuple[Steps, Steps]:
        """The work for each block, however few its rows, and for each row."""

    @abstractmethod
    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        """The kernel, its own tables, and a line on how it is scheduled."""


def rows_that_fit(row_bytes: float, most: int) -> int:
    """A power of two."""
    rows = 1 << max(0, int(BLOCK_BYTES / max(row_bytes, 1)).bit_length() - 1)
    return max(MIN_BLOCK_ROWS, min(rows, most))
