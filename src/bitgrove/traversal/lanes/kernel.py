"""One row goes through many trees at once.

The row's keys are binned to bytes. The tops of the trees are padded to one depth, and at each
level the turns taken so far select every tree's next test, and a permute fetches its bin. Trees
that go on below their top, or test what has no bin, are finished by the walk, all together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I8, I64, U8, U16, U32
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Walker

FAN = 16  # a bin is found in two comparisons with this many limits each
BIAS = 128  # bins and ranks are stored less this, as only signed bytes compare everywhere


@dataclass(frozen=True)
class LanesSchedule:
    layout: Layout
    format: NodeFormat
    lanes: int
    depth: int  # of the tops; with 0 the walk does everything
    bins: int  # the size of a row's table of bins
    walks: bool  # whether any tree goes on below its top


@cache
def lanes_function(schedule: LanesSchedule) -> ir.Function:
    return traversal_function("lanes", schedule.layout, 1, partial(_add_trees, schedule=schedule))


def _add_trees(work: Work, schedule: LanesSchedule) -> None:
    b, tables, walker = work.b, work.tables, Walker(work, schedule.format)
    trees = tables.scalar("n_trees")
    keys = b.scratch("keys", walker.word, walker.n_keys)
    turns = b.scratch("turns", U8, trees + schedule.lanes)
    at, leaves = b.scratch("at", U32, trees), b.scratch("leaves", U32, trees)

    def exit_of(tree: Expr) -> Expr:
        return (tree << schedule.depth) + (turns[tree].to(I64) if schedule.depth else 0)

    with b.loop(0, work.rows, name="row") as row:
        walker.make_keys(keys, row, 1)
        if schedule.depth:
            _cross_tops(work, schedule, _bin_keys(work, schedule, keys), turns)
        if schedule.walks:
            with work.each_tree() as tree:
                at[tree] = tables.array("exits", U32)[exit_of(tree)]
            first = work.first_tree
            walker.descend(at.view(first), work.stop_tree - first, leaves.view(first), keys, None)
            _sum_in_order(
                work, walker, row, lambda tree, k: walker.leaf_value(leaves[tree], k, row)
            )
        else:
            values = tables.array("exit_values", work.layout.score_type)
            _sum_in_order(
                work, walker, row, lambda tree, k: values[exit_of(tree) * walker.leaf_width() + k]
            )


def _bin_keys(work: Work, schedule: LanesSchedule, keys: Array) -> Array:
    """A key's bin is the number of its column's limits that it exceeds."""
    b, tables = work.b, work.tables
    bins = b.scratch("bins", I8, schedule.bins)
    with b.loop(0, tables.scalar("n_bins"), name="column") as column:
        source = tables.array("bin_source", U32)[column]
        key = keys[source >> 1] + (source & 1).to(keys.type)
        limits = tables.array("bin_limits", keys.type).view(column * (FAN * (FAN + 1)))

        def exceeded(first: Expr | int, key: Expr = key, limits: Array = limits) -> Expr:
            mask = key > limits.load(first, keys.type.times(FAN))
            return mask.reinterpret(U16).to(I64).apply(Op.POPCOUNT)

        coarse = exceeded(0) * FAN
        bins[column] = (coarse + exceeded(FAN + coarse) - BIAS).to(I8)
    return bins


def _cross_tops(work: Work, schedule: LanesSchedule, bins: Array, turns: Array) -> None:
    """Stores each tree's turns, first highest. A node's columns and ranks fill a vector each."""
    b, lanes = work.b, schedule.lanes
    bytes, table = I8.times(lanes), bins.load(0, I8.times(schedule.bins))
    with b.loop(work.first_tree & -lanes, work.stop_tree, lanes, name="tree") as tree:
        tops = work.tables.array("tops", I8).view(tree * (2 << schedule.depth))
        went_right: list[Expr] = []

        def choose(field: int, node: int = 0, level: int = 0) -> Expr:
            if level == len(went_right):
                return tops.load((2 * node + field) * lanes, bytes)
            left, right = (choose(field, 2 * node + child, level + 1) for child in (1, 2))
            return b.select(went_right[level], right, left)

        number = b.const(0, bytes)
        for _ in range(schedule.depth):
            went_right.append(table.permute(choose(0)) > choose(1))
            number = number + number + went_right[-1].to(I8)
        turns[tree] = number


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
