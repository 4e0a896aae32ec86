"""The sliced kernel's outer loops."""

from dataclasses import replace
from functools import partial

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.handles import Array
from bitgrove.loops.types import I64, U8
from bitgrove.traversal.sliced.leaves import BATCH_TREES, add_leaves
from bitgrove.traversal.sliced.nodes import number_leaves
from bitgrove.traversal.sliced.predicates import (
    compare_predicates,
    cut_predicates,
    set_predicates,
    sparse_set_predicates,
)
from bitgrove.traversal.sliced.schedule import Numbering, SlicedSchedule
from bitgrove.traversal.sums import Work, traversal_function


@keep_recent
def sliced_function(schedule: SlicedSchedule) -> ir.Function:
    lanes = schedule.numbering.bitmaps.bytes.lanes
    return traversal_function(
        "sliced", schedule.layout, lanes, partial(_add_trees, schedule=schedule)
    )


def _add_trees(work: Work, schedule: SlicedSchedule) -> None:
    """Trees come in *batches* that add to the same outputs. A batch is numbered, and then added."""
    b, tables, numbering = work.b, work.tables, schedule.numbering
    predicates = test_rows(work, numbering)
    numbers = b.scratch("numbers", numbering.type, BATCH_TREES * numbering.bitmaps.rows)
    start, order = tables.array("batch_start", I64), tables.array("tree_order", I64)
    with b.loop(0, tables.scalar("n_batches"), name="batch") as batch:
        first, stop = b.variable(start[batch], "first"), b.variable(start[batch], "stop")
        with b.loop(start[batch], start[batch + 1], name="place") as place:
            first.value += (order[place] < work.first_tree).to(I64)
            stop.value += (order[place] < work.stop_tree).to(I64)
        call = partial(tables.call, count=stop.value - first.value, numbers=numbers)
        with b.when(first.value < stop.value):
            call(number_leaves(numbering), trees=order.view(first.value), predicates=predicates)
            call(
                add_leaves(numbering.bitmaps, numbering.type, schedule.leaves),
                first=first.value,
                sums=work.sums(tables.array("batch_group", I64)[batch]),
                stride=work.layout.stride,
                rows=work.rows,
            )


def slice_tops(work: Work, numbering: Numbering, exit_numbers: Array) -> None:
    """Stores a byte for each tree and row of a larger block: where the row leaves its top."""
    b, bitmaps = work.b, numbering.bitmaps
    numbers, trees = b.scratch("numbers", U8, bitmaps.rows), b.scratch("trees", I64, 1)
    with b.loop(0, work.rows, bitmaps.rows, name="first") as first:
        part = replace(
            work, columns=work.columns.view(first), rows=(work.rows - first).min(bitmaps.rows)
        )
        predicates = test_rows(part, numbering)
        with work.each_tree() as tree:
            trees[0] = tree
            work.tables.call(
                number_leaves(numbering),
                trees=trees,
                count=1,
                predicates=predicates,
                numbers=numbers,
            )
            in_order = exit_numbers.view(tree * work.layout.block_rows + first)
            with b.loop(0, part.rows, bitmaps.bytes.lanes, name="row") as row:
                bytes = numbers.load(row, bitmaps.bytes)
                in_order[row] = b.shuffle(bytes, bytes, bitmaps.lookup.positions)


def test_rows(work: Work, numbering: Numbering) -> Array:
    """The bitmaps of all tests."""
    layout, bitmaps = work.layout, numbering.bitmaps
    predicates = work.b.scratch("predicates", U8, work.tables.scalar("n_bitmaps") * bitmaps.nbytes)
    functions = [
        cut_predicates(layout, bitmaps, numbering.direct),
        compare_predicates(layout, bitmaps),
    ]
    if numbering.has_dense_sets:
        functions.append(set_predicates(layout, bitmaps))
    if numbering.has_sparse_sets:
        functions.append(sparse_set_predicates(layout, bitmaps))
    for function in functions:
        work.tables.call(function, columns=work.columns, rows=work.rows, predicates=predicates)
    return predicates
