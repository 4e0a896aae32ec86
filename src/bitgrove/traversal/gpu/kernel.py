"""Block-based traversal: a block of threads reads its rows together, and then scores them.

Each thread calls the traversal for rows of its own, as a CPU would for a very small block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.threads import BLOCK, SHARED, THREAD, BlockShape
from bitgrove.loops.types import I64, U8, U32
from bitgrove.traversal.gpu.rows import Row, Strided, descend
from bitgrove.traversal.gpu.schedule import BlockPlan, BlockSchedule
from bitgrove.traversal.gpu.tops import BlockCrossing, slice_tops, walk_tops
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Block, Load, Traversal
from bitgrove.traversal.walk.steps import Walker


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedTraversal(Traversal):
    schedule: BlockSchedule

    def block(self, tables: Parameters) -> Block:
        return _SharedBlock(tables, self)


def shared_traversal(plan: BlockPlan) -> Traversal:
    schedule, layout = plan.schedule, plan.schedule.layout
    shape = BlockShape(schedule.threads, layout.block_rows, plan.shared_bytes, plan.global_bytes)
    function = _traversal(schedule)
    return SharedTraversal(layout, function, plan.tables, str(plan), shape=shape, schedule=schedule)


class _SharedBlock(Block):
    """A block that its threads hold together, in shared memory as far as that goes."""

    def __init__(self, tables: Parameters, traversal: SharedTraversal) -> None:
        b, self.schedule = tables.b, traversal.schedule
        self.tables, self.layout, self.function = tables, traversal.layout, traversal.function
        self.thread = b.scalar(THREAD)
        shared, workspace = (b.array(name, U8, writable=True) for name in (SHARED, "workspace"))
        own = workspace.view(b.scalar(BLOCK) * tables.scalar("workspace_bytes"))
        self.parts = {
            name: (shared if name in self.schedule.shared else own).view(
                tables.scalar(f"{name}_at"), type, name=name, disjoint=True
            )
            for name, type in self.schedule.parts
        }
        self.columns, self.scores = self.parts["columns"], self.parts["scores"]

    def fill(self, rows: Expr, load: Load, along_rows: Expr | None = None) -> None:
        """Neighbouring threads read neighbouring values. A short block repeats its last row."""
        b, layout, width = self.tables.b, self.layout, self.tables.scalar("n_columns").to(U32)
        count = width * layout.block_rows
        b.pause()  # until every thread has finished with the block before
        with b.loop(self.thread.to(U32), count, self.schedule.threads, name="value") as at:
            row, slot = at % layout.block_rows, at // layout.block_rows
            if along_rows is not None:
                row = b.select(along_rows, at // width, row)
                slot = b.select(along_rows, at % width, slot)
            row, slot = row.to(I64), slot.to(I64)
            value = load(row.min(rows - 1), slot)
            self.columns[slot * layout.stride + row] = value.to(self.columns.type)
        b.pause()

    def own_rows(self, rows: Expr) -> tuple[Expr, Expr]:
        first = self.thread * self.schedule.thread_rows
        return first, rows.min(first + self.schedule.thread_rows)

    def score(self, rows: Expr, rounds: Sequence[Expr] = (), has_margins: bool = False) -> None:
        b, each = self.tables.b, self.schedule.thread_rows
        first, _ = self.own_rows(rows)
        if has_margins:  # the repeated rows have none
            with (
                b.loop(0, self.tables.scalar("n_groups"), name="group") as group,
                b.loop(rows.max(first), first + each, name="row") as row,
            ):
                self.scores[group * self.layout.stride + row] = 0
        given: dict[str, Operand | Array] = {**self.parts, THREAD: self.thread, "rows": each}
        given |= {name: self.parts[name].view(first) for name in ("columns", "scores")}
        for name in ("limits", "links") if "limits" in self.parts else ():
            # Nothing writes them between barriers, which lets the tree-level cache pass keep them.
            given[f"cached_{name}"] = self.parts[name].view(0, read_only=True)
        self._call(rounds, has_margins, **given)


@lru_cache(maxsize=4)
def _traversal(schedule: BlockSchedule) -> ir.Function:
    name = "sliced" if schedule.slices else "walk"
    return traversal_function(name, schedule.layout, 1, partial(_add_trees, schedule=schedule))


def _add_trees(work: Work, schedule: BlockSchedule) -> None:
    b, walker, thread = work.b, Walker(work, schedule.format), work.tables.scalar(THREAD)
    memory = {
        name: b.array(name, type, writable=True)
        for name, type in schedule.parts
        if name not in ("columns", "scores")
    }
    # A thread's keys all lie in one bank of shared memory, so a warp reads any keys at once.
    keys = [
        Strided(memory["keys"].view(thread + k * schedule.threads), schedule.layout.block_rows)
        for k in range(schedule.thread_rows)
    ]
    rows = [Row(walker, b.const(k), own, schedule.has_one_sum) for k, own in enumerate(keys)]

    def leave(tree: Expr, exits: Sequence[Expr]) -> None:
        reached = [(tree << schedule.levels) + exit.to(I64) for exit in exits]
        if schedule.has_bottom:
            nodes = [work.tables.array("exits", U32)[exit] for exit in reached]
            reached = descend(rows, nodes, as_a_warp=True)
        for row, leaf in zip(rows, reached, strict=True):
            row.add(tree, leaf)

    cross = slice_tops if schedule.slices else walk_tops
    cross(BlockCrossing(work, schedule, thread, memory, rows, leave))
    for row in rows:
        row.finish()
