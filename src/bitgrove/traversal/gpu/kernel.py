"""Block-based traversal: a block of threads reads its rows together, and then scores them.

Each thread calls the traversal for rows of its own, as a CPU would for a very small block.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

from bitgrove.forest.link import Link
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.threads import BLOCK, SHARED, THREAD
from bitgrove.loops.types import BOOL, I64, U8, U32, Type
from bitgrove.traversal.gpu.matrix import DeviceMatrix
from bitgrove.traversal.gpu.rows import Row, Strided, descend
from bitgrove.traversal.gpu.schedule import Schedule
from bitgrove.traversal.gpu.tops import Crossing, slice_tops, walk_tops
from bitgrove.traversal.links import emit_link
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.walk.steps import Walker


@lru_cache(maxsize=4)
def block_function(schedule: Schedule, matrix: DeviceMatrix, link: Link) -> ir.Function:
    """Answers rows `start` to `stop`, a block's at most, with the parameters of a CPU's kernel."""
    b = Builder("score")
    tables, layout, each = Parameters(b), schedule.layout, schedule.thread_rows
    start, stop, thread = b.scalar("start"), b.scalar("stop"), tables.scalar(THREAD)
    memory = _working_memory(tables, schedule)
    b.pause()  # until every thread has finished with the block before
    _read_rows(tables, schedule, matrix, memory["columns"], start, stop)
    b.pause()

    for name in ("columns", "scores"):
        memory[name] = memory[name].view(thread * each)
    first, scores = start + thread * each, memory["scores"]
    real_rows = (stop - first).min(each)
    with b.when(tables.scalar("has_margins", BOOL)), b.loop(0, link.n_groups) as group:
        sums, margins = scores.view(group * layout.stride), tables.array("margins", scores.type)
        with b.loop(0, each, name="row") as row:
            sums[row] = 0
            with b.when(row < real_rows):
                sums[row] = margins[(first + row) * link.n_groups + group]
    for name in ("limits", "links") if "limits" in memory else ():
        # Nothing writes them between the barriers, which lets the tree-level cache pass keep them.
        memory[f"cached_{name}"] = memory[name].view(0, read_only=True)
    tables.call(_traversal(schedule), rows=b.const(each), **memory)
    out = b.array("out", Type.of(link.dtype), writable=True)
    emit_link(b, link, link.n_groups, scores, layout.stride, real_rows, out, first)
    return b.finish()


def _working_memory(tables: Parameters, schedule: Schedule) -> dict[str, Array]:
    b = tables.b
    shared, workspace = (b.array(name, U8, writable=True) for name in (SHARED, "workspace"))
    own = workspace.view(tables.scalar(BLOCK) * tables.scalar("workspace_bytes"))
    return {
        name: (shared if name in schedule.shared else own).view(
            tables.scalar(f"{name}_at"), type, name=name, disjoint=True
        )
        for name, type in schedule.parts
    }


def _read_rows(
    tables: Parameters,
    schedule: Schedule,
    matrix: DeviceMatrix,
    columns: Array,
    start: Expr,
    stop: Expr,
) -> None:
    """Neighbouring threads read neighbouring values. A short block repeats its last row."""
    b, layout, width = tables.b, schedule.layout, tables.scalar("n_columns").to(U32)
    along_rows = abs(tables.scalar("column_stride")) <= abs(tables.scalar("row_stride"))
    first, count = tables.scalar(THREAD).to(U32), width * layout.block_rows
    with b.loop(first, count, schedule.threads, name="value") as at:
        row = b.select(along_rows, at // width, at % layout.block_rows).to(I64)
        slot = b.select(along_rows, at % width, at // layout.block_rows).to(I64)
        value = matrix.load(tables, (start + row).min(stop - 1), slot)
        columns[slot * layout.stride + row] = value.to(columns.type)


@lru_cache(maxsize=4)
def _traversal(schedule: Schedule) -> ir.Function:
    name = "sliced" if schedule.slices else "walk"
    return traversal_function(name, schedule.layout, 1, partial(_add_trees, schedule=schedule))


def _add_trees(work: Work, schedule: Schedule) -> None:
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
    cross(Crossing(work, schedule, thread, memory, rows, leave))
    for row in rows:
        row.finish()
