"""Each row goes through many trees at once.

A row's keys are binned to bytes, so that a permute fetches the bin of every tree's next test. All
rows of a block cross one vector of trees, and add its leaves, while its tables are near. Trees that
go on below their top, or test what has no bin, are finished by the walk, all together.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import I8, I64, U32
from bitgrove.traversal.lanes.bins import bin_row
from bitgrove.traversal.lanes.tops import Crosser, TopFormat, find_members
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.descent import descend
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Walker

# Rows whose sums are added to side by side, to hide the delay of an addition.
_CHAINS = 4

LeafValue = Callable[[Expr, Expr, Expr], Expr]  # by row, tree and output of the leaf


class Outputs(Enum):
    """Which of them each tree adds to."""

    ONE = auto()
    IN_TURN = auto()  # each round has one tree for each of a few
    ANY = auto()


@dataclass(frozen=True)
class LanesSchedule:
    layout: Layout
    machine: Machine
    format: NodeFormat
    top: TopFormat
    bins: int  # the size of a row's table of bins
    walks: bool  # whether any tree goes on below its top
    gathers: bool  # in that walk
    outputs: Outputs


@keep_recent
def lanes_function(schedule: LanesSchedule) -> ir.Function:
    return traversal_function("lanes", schedule.layout, 1, lambda w: _Lanes(w, schedule).add())


class _Lanes:
    def __init__(self, work: Work, schedule: LanesSchedule) -> None:
        self.work, self.b, self.tables, self.schedule = work, work.b, work.tables, schedule
        self.walker, self.top = Walker(work, schedule.format), schedule.top
        rows = schedule.layout.block_rows
        self.keys = self.b.scratch("keys", self.walker.word, self.walker.n_keys * rows)
        self.room = self.tables.scalar("n_trees") + (self.top.lanes - 1) & -self.top.lanes
        self.exits = self.b.scratch("exit_numbers", self.top.exit, self.room * rows)

    def add(self) -> None:
        b, work = self.b, self.work
        make_keys = self.walker.make_keys if self.schedule.walks else self.walker.make_set_keys
        with b.loop(0, work.rows, name="row") as row:
            make_keys(self._keys_of(row), row, 1)
        if self.top.depth:
            self._cross_tops()
        if self.schedule.walks:
            with b.loop(0, work.rows, name="row") as row:
                self._walk_on(row)

    def _keys_of(self, row: Expr) -> Array:
        return self.keys.view(row * self.walker.n_keys)

    def _exit(self, row: Expr, tree: Expr) -> Expr:
        """Its number within the tree."""
        return self.exits.view(row * self.room)[tree].to(I64) if self.top.depth else tree & 0

    def _cross_tops(self) -> None:
        b, work, top, size = self.b, self.work, self.top, self.schedule.bins
        bins = b.scratch("bins", I8, size * work.layout.block_rows)
        n_flags = self.tables.scalar("n_flag_bytes") * int(top.has_sets)
        members = b.scratch("members", I8, n_flags * work.layout.block_rows + 1)
        with b.loop(0, work.rows, name="row") as row:
            bin_row(self.walker, row, bins.view(row * size))
            if top.has_sets:
                find_members(work, top, self._keys_of(row), members.view(row * n_flags))
        # Leaves are added one vector behind, so that their chain never waits for a crossing.
        first = work.first_tree & -top.lanes
        with b.loop(first, work.stop_tree + top.lanes, top.lanes, name="tree") as tree:
            with b.when(tree < work.stop_tree), b.loop(0, work.rows, name="row") as row:
                own = bins.load(row * size, I8.times(size)), members.view(row * n_flags)
                self.exits[row * self.room + tree] = Crosser(work, top, *own).exits(tree)
            if not self.schedule.walks:
                with b.when(tree > first):
                    self._add_exits(
                        (tree - top.lanes).max(work.first_tree), tree.min(work.stop_tree)
                    )

    def _add_exits(self, first: Expr, stop: Expr) -> None:
        b, rows, width = self.b, self.work.rows, self.walker.leaf_width()
        values = self.tables.array("exit_values", self.work.layout.score_type)

        def value(row: Expr, tree: Expr, output: Expr) -> Expr:
            own = values.view((tree << self.top.depth) * width + output)
            return own[self._exit(row, tree) * width]

        add, done = partial(self._add_in_order, first, stop, value), b.const(0)
        if self.schedule.outputs is not Outputs.ANY:
            with b.loop(0, done := rows & -_CHAINS, _CHAINS, name="row") as row:
                add([row + i for i in range(_CHAINS)])
        with b.loop(done, rows, name="row") as row:
            add([row])

    def _walk_on(self, row: Expr) -> None:
        b, work, tables, first = self.b, self.work, self.tables, self.work.first_tree
        at, leaves = (b.scratch(name, U32, tables.scalar("n_trees")) for name in ("at", "leaves"))
        with work.each_tree() as tree:
            exits = tables.array("exits", U32).view(tree << self.top.depth)
            at[tree - first] = exits[self._exit(row, tree)]
        tables.call(
            descend(self.schedule.format, one_row=True, gathers=self.schedule.gathers),
            at=at,
            count=work.stop_tree - first,
            leaves=leaves.view(first),
            keys=self._keys_of(row),
        )

        def value(row: Expr, tree: Expr, output: Expr) -> Expr:
            return self.walker.leaf_value(leaves[tree], output, row)

        self._add_in_order(first, work.stop_tree, value, [row])

    def _add_in_order(
        self, first: Expr, stop: Expr, value: LeafValue, rows: Sequence[Expr]
    ) -> None:
        b, work, groups = self.b, self.work, self.tables.array("tree_group", I64)
        match self.schedule.outputs:
            case Outputs.ONE:
                self._add_chain(
                    work.scores, b.loop(first, stop, unroll=8 // len(rows)), value, rows
                )
            case Outputs.IN_TURN:
                period = self.tables.scalar("n_groups")
                with b.loop(first, (first + period).min(stop), name="start") as start:
                    trees = b.loop(start, stop, period, name="tree")
                    self._add_chain(work.sums(groups[start]), trees, value, rows)
            case Outputs.ANY:
                (row,) = rows
                with b.loop(first, stop, name="tree") as tree:
                    group = groups[tree]
                    with b.loop(0, self.walker.leaf_width(), name="output") as output:
                        work.sums(group + output)[row] += value(row, tree, output)

    def _add_chain(
        self,
        sums: Array,
        trees: AbstractContextManager[Expr],
        value: LeafValue,
        rows: Sequence[Expr],
    ) -> None:
        """The sums stay in registers."""
        totals = [self.b.variable(sums[row], "total") for row in rows]
        with trees as tree:
            for total, row in zip(totals, rows, strict=True):
                total.value += value(row, tree, self.b.const(0))
        for total, row in zip(totals, rows, strict=True):
            sums[row] = total.value
