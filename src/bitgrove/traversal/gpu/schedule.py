"""How a block of threads takes a block of rows, and where in the GPU's memory each part lies."""

from dataclasses import dataclass

import numpy as np

from bitgrove.loops.threads import WARP
from bitgrove.loops.types import U32, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.sums import common_tables
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.kernel import top_tables
from bitgrove.traversal.walk.nodes import NodeFormat

CACHED_TREES = 16  # whose tops are in shared memory at once

_MOST_PADDED_LEVELS = 6  # the widest then has a bank of shared memory for each node
_BLOCK_ROWS = (256, 128, 64)
_MOST_BLOCK_ROWS = 512
_MOST_THREADS = 256  # a block has 65,536 registers, and the driver may give a thread 255
_WALKING_THREADS = 128
_ALIGNMENT = 16


@dataclass(frozen=True)
class BlockLayout(Layout):
    @property
    def stride(self) -> int:
        """Odd, so that the values of one row fall in different banks of shared memory."""
        return self.block_rows + 1


@dataclass(frozen=True)
class BlockSchedule:
    """All that the code depends on."""

    layout: BlockLayout
    format: NodeFormat
    levels: int  # of each tree's padded top
    has_bottom: bool  # otherwise the exits of the tops are the leaves
    has_one_sum: bool
    slices: bool
    parts: tuple[tuple[str, Type], ...]  # of a block's working memory
    shared: frozenset[str]  # the parts in shared memory; the others are in global memory

    @property
    def thread_rows(self) -> int:
        """A thread's rows overlap their loads, and share those of the tree-level cache pass."""
        return 1 if self.slices else max(1, self.layout.block_rows // _WALKING_THREADS)

    @property
    def threads(self) -> int:
        return self.layout.block_rows // self.thread_rows


class BlockPlan:
    """A schedule with its tables, for a card that gives a block `shared_limit` bytes."""

    def __init__(
        self,
        analysis: ForestAnalysis,
        shared_limit: int,
        block_rows: int | None = None,
        slices: bool = False,
        caches_tops: bool = True,
    ) -> None:
        self._analysis, self._slices, self._caches_tops = analysis, slices, caches_tops
        forest, linked = analysis.forest, analysis.linked
        height = int(analysis.shapes.height.max(initial=1))
        self._levels = min(height, _MOST_PADDED_LEVELS)
        has_bottom = height > self._levels or forest.linear is not None or forest.leaf_width > 1
        tables = {**common_tables(forest, analysis.splits), **linked.tables}
        tables |= top_tables(analysis.shapes, linked, self._levels)
        if not has_bottom:
            tables["leaf_values"] = forest.leaf_values[analysis.shapes.leaf_number[tables["exits"]]]
        if slices:
            tables |= _predicate_tables(tables, linked.child_shift, linked.format.word)
        self._n_predicates: int = tables.get("n_predicates", 0)

        most_rows = _MOST_THREADS if slices else _MOST_BLOCK_ROWS
        rows = min(block_rows, most_rows) if block_rows else self._best_rows(shared_limit)
        parts, shared = self._parts(rows), set()
        self.shared_bytes = self.global_bytes = 0
        for name, (type, count) in parts.items():
            if self.shared_bytes + (size := _bytes(type, count)) <= shared_limit:
                shared.add(name)
                tables[f"{name}_at"] = self.shared_bytes
                self.shared_bytes += size
            else:
                tables[f"{name}_at"] = self.global_bytes
                self.global_bytes += size
        self.tables: Tables = {**tables, "workspace_bytes": self.global_bytes}
        self.schedule = BlockSchedule(
            BlockLayout(rows, analysis.splits.column_type, analysis.score_type),
            linked.format,
            self._levels,
            has_bottom,
            forest.n_groups == 1,
            slices,
            tuple((name, type) for name, (type, _) in parts.items()),
            frozenset(shared),
        )

    def _parts(self, rows: int) -> dict[str, tuple[Type, int]]:
        """Those that gain most from shared memory for their size come first."""
        analysis, word = self._analysis, self._analysis.linked.format.word
        parts: dict[str, tuple[Type, int]] = {}
        if self._slices:
            parts["planes"] = U32, self._levels * rows
        elif self._caches_tops:
            parts["limits"] = parts["links"] = word, CACHED_TREES << self._levels
        parts["keys"] = word, analysis.linked.n_keys * rows
        parts["scores"] = analysis.score_type, analysis.forest.n_groups * (rows + 1)
        if self._slices:
            parts["masks"] = U32, self._n_predicates * rows // WARP
        parts["columns"] = analysis.splits.column_type, len(analysis.splits.features) * (rows + 1)
        return parts

    def _best_rows(self, limit: int) -> int:
        """As many as leave room for a second block; failing that, as keep their keys shared."""
        for rows in _BLOCK_ROWS:
            if sum(_bytes(*part) for part in self._parts(rows).values()) <= limit // 2:
                return rows
        fitting = (rows for rows in _BLOCK_ROWS if _bytes(*self._parts(rows)["keys"]) <= limit // 2)
        return next(fitting, _BLOCK_ROWS[0])

    def __str__(self) -> str:
        schedule = self.schedule
        names = [name for name, _ in schedule.parts]
        shared = ", ".join(name for name in names if name in schedule.shared) or "nothing"
        spilled = ", ".join(name for name in names if name not in schedule.shared) or "nothing"
        return (
            f"{'sliced' if schedule.slices else 'walk'} in blocks of {schedule.layout.block_rows} "
            f"rows, on {schedule.threads} threads\n"
            f"  {schedule.levels} padded levels{', then links' * schedule.has_bottom}\n"
            f"  in {self.shared_bytes:,} bytes of shared memory: {shared}\n"
            f"  in {self.global_bytes:,} bytes of global memory: {spilled}"
        )


def _bytes(type: Type, count: int) -> int:
    return -(-type.size * count // _ALIGNMENT) * _ALIGNMENT


def _predicate_tables(tops: Tables, child_shift: int, word: Type) -> Tables:
    """The distinct tests of the tops, and which one each node makes, with a row for each node."""
    test = tops["top_link"] & (1 << child_shift) - 1
    nodes = np.column_stack([np.where(test, tops["top_limit"], 0), test])
    distinct, of_node = np.unique(nodes, axis=0, return_inverse=True)
    return {
        "n_predicates": len(distinct),
        "predicate_limit": table(distinct[:, 0], word),
        "predicate_link": table(distinct[:, 1], word),
        "top_predicate": table(of_node.reshape(tops["n_trees"] or 1, -1).T, U32),
    }
