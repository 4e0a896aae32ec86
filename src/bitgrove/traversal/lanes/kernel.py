"""One row goes through many trees at once.

The row's keys are binned to bytes, so that a permute fetches the bin of every tree's next test.
Trees that go on below their top, or test what has no bin, are finished by the walk, all together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import I64, U32
from bitgrove.traversal.lanes.bins import bin_keys
from bitgrove.traversal.lanes.tops import Crosser, TopFormat
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.descent import descend
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Walker


@dataclass(frozen=True)
class LanesSchedule:
    layout: Layout
    machine: Machine
    format: NodeFormat
    top: TopFormat
    bins: int  # the size of a row's table of bins
    walks: bool  # whether any tree goes on below its top


@keep_recent
def lanes_function(schedule: LanesSchedule) -> ir.Function:
    return traversal_function("lanes", schedule.layout, 1, partial(_add_trees, schedule=schedule))


def _add_trees(work: Work, schedule: LanesSchedule) -> None:
    b, tables, walker = work.b, work.tables, Walker(work, schedule.format)
    trees, top, lanes = tables.scalar("n_trees"), schedule.top, schedule.machine.vector_bytes
    keys = b.scratch("keys", walker.word, walker.n_keys)
    exits = b.scratch("exit_numbers", top.exit, trees + lanes)

    def exit_of(tree: Expr) -> Expr:
        return (tree << top.depth) + (exits[tree].to(I64) if top.depth else 0)

    with b.loop(0, work.rows, name="row") as row:
        walker.make_keys(keys, row, 1)
        if top.depth:
            crosser = Crosser(work, top, lanes, bin_keys(work, keys, schedule.bins), keys)
            with b.loop(work.first_tree & -lanes, work.stop_tree, lanes, name="tree") as tree:
                exits[tree] = crosser.exits(tree)
        if schedule.walks:
            leaves = _walk_on(work, schedule, keys, exit_of)
            _sum_in_order(
                work, walker, row, lambda tree, k: walker.leaf_value(leaves[tree], k, row)
            )
        else:
            values = tables.array("exit_values", work.layout.score_type)
            _sum_in_order(
                work, walker, row, lambda tree, k: values[exit_of(tree) * walker.leaf_width() + k]
            )


def _walk_on(
    work: Work, schedule: LanesSchedule, keys: Array, exit_of: Callable[[Expr], Expr]
) -> Array:
    """The number of each tree's leaf."""
    b, tables, first = work.b, work.tables, work.first_tree
    at, leaves = (b.scratch(name, U32, tables.scalar("n_trees")) for name in ("at", "leaves"))
    with work.each_tree() as tree:
        at[tree - first] = tables.array("exits", U32)[exit_of(tree)]
    function = descend(schedule.format, one_row=True, gathers=schedule.machine.gathers)
    tables.call(function, at=at, count=work.stop_tree - first, leaves=leaves.view(first), keys=keys)
    return leaves


def _sum_in_order(
    work: Work, walker: Walker, row: Expr, value: Callable[[Expr, Expr], Expr]
) -> None:
    """Adds each output's trees in turn, so that its sum stays in a register."""
    b, tables = work.b, work.tables
    start, trees = tables.array("addend_start", I64), tables.array("addend_tree", U32)
    with b.loop(0, tables.scalar("n_groups"), name="group") as group:
        first = _skip(
            work, trees, start[group], start[group + 1], 1, lambda tree: tree < work.first_tree
        )
        last = _skip(
            work, trees, start[group + 1] - 1, first - 1, -1, lambda tree: tree >= work.stop_tree
        )
        sums = work.sums(group)
        total = b.variable(sums[row], "total")
        with b.loop(first, last + 1, name="addend") as addend:
            tree = trees[addend].to(I64)
            output = group - tables.array("tree_group", I64)[tree]
            total.value += value(tree, output if walker.format.has_vector_leaves else b.const(0))
        sums[row] = total.value


def _skip(
    work: Work, trees: Array, start: Expr, end: Expr, step: int, unwanted: Callable[[Expr], Expr]
) -> Expr:
    """The first place on the way from `start` to `end` whose tree is wanted."""
    b = work.b
    at = b.variable(start)

    def goes_on() -> Expr:
        return (at.value != end) & unwanted(trees[at.value.max(0)].to(I64))

    skipping = b.variable(goes_on())
    with b.repeat_while(skipping):
        at.value += step
        skipping.value = goes_on()
    return at.value
