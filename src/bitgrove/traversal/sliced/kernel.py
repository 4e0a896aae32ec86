"""The sliced kernel's outer loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I64, U8
from bitgrove.traversal.sliced.nodes import Slicer
from bitgrove.traversal.sliced.predicates import compare_predicates, cut_predicates, set_predicates
from bitgrove.traversal.sliced.schedule import SlicedSchedule
from bitgrove.traversal.sums import Work, traversal_function


@cache
def sliced_function(schedule: SlicedSchedule) -> ir.Function:
    lanes = schedule.bitmaps.bytes.lanes
    return traversal_function(
        "sliced", schedule.layout, lanes, partial(_add_trees, schedule=schedule)
    )


def _add_trees(work: Work, schedule: SlicedSchedule) -> None:
    slicer = _test_rows(work, schedule)
    numbers = [
        work.b.scratch("numbers", U8, schedule.bitmaps.rows) for _ in range(0, schedule.planes, 8)
    ]
    with work.each_tree() as tree:
        slicer.number_leaves(tree, numbers)
        _add_leaves(work, schedule, tree, numbers)


def slice_tops(work: Work, schedule: SlicedSchedule, exit_numbers: Array) -> None:
    """Stores a byte for each tree and row of a larger block: where the row leaves its top."""
    b, bitmaps = work.b, schedule.bitmaps
    numbers = b.scratch("numbers", U8, bitmaps.rows)
    with b.loop(0, work.rows, bitmaps.rows, name="first") as first:
        part = replace(
            work, columns=work.columns.view(first), rows=(work.rows - first).min(bitmaps.rows)
        )
        slicer = _test_rows(part, schedule)
        with work.each_tree() as tree:
            slicer.number_leaves(tree, [numbers])
            in_order = exit_numbers.view(tree * work.layout.block_rows + first)
            with b.loop(0, part.rows, bitmaps.bytes.lanes, name="row") as row:
                bytes = numbers.load(row, bitmaps.bytes)
                in_order[row] = b.shuffle(bytes, bytes, bitmaps.lookup.positions)


def _test_rows(work: Work, schedule: SlicedSchedule) -> Slicer:
    layout, bitmaps = schedule.layout, schedule.bitmaps
    predicates = work.b.scratch("predicates", U8, work.tables.scalar("n_bitmaps") * bitmaps.nbytes)
    functions = [
        cut_predicates(layout, bitmaps, schedule.direct),
        compare_predicates(layout, bitmaps),
    ]
    if schedule.has_sets:
        functions.append(set_predicates(layout, bitmaps))
    for function in functions:
        work.tables.call(function, columns=work.columns, rows=work.rows, predicates=predicates)
    return Slicer(work, schedule, predicates)


def _add_leaves(work: Work, schedule: SlicedSchedule, tree: Expr, numbers: Sequence[Array]) -> None:
    b, tables, lookup, small = (
        work.b,
        work.tables,
        schedule.bitmaps.lookup,
        schedule.register_leaves,
    )
    entries, bytes = tables.array("leaf_entries", I64)[tree], schedule.bitmaps.bytes
    with b.loop(0, tables.scalar("leaf_width"), name="output") as output:
        first = tables.array("leaf_start", I64)[tree] + output * entries
        leaves = tables.array("leaves", lookup.value).view(first)
        sums = work.sums(tables.array("tree_group", I64)[tree] + output)

        def add(look_up: Callable[[list[Array]], list[Expr]]) -> None:
            with b.loop(0, work.rows, lookup.lanes, name="row") as row:
                here = sums.view(row)
                for i, values in enumerate(look_up([each.view(row) for each in numbers])):
                    at = i * values.type.lanes
                    here[at] = here.load(at, values.type) + values

        if small:
            with b.when(entries == small):
                add(lambda indices: lookup.in_registers(leaves, small, indices[0].load(0, bytes)))
        if schedule.memory_leaves:
            with b.when(entries != small):
                add(lambda indices: lookup.in_memory(leaves, indices))
