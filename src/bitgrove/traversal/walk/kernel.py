"""Block-based traversal: each tree takes all rows of a block, and so stays in cache.

A tree's top is crossed without links, in one of two ways, and `descend` does the rest:

- The plain walk keeps the top levels in a padded array, where the children of `i` are `2i + 1`
  and `2i + 2`. Each level's index lies in a small window, so the tree-level cache pass can
  replace those loads with selects, or for a vector of rows with register permutes.
- The hybrid slices the tops of all trees first.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I32, I64, U8, U32, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Shapes
from bitgrove.traversal.sliced.kernel import slice_tops
from bitgrove.traversal.sliced.schedule import Numbering
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.descent import blind_steps, descend
from bitgrove.traversal.walk.nodes import LinkedNodes, NodeFormat
from bitgrove.traversal.walk.steps import Walker

# Rows that descend together: enough to overlap their loads, few enough to keep their keys in L1.
_BATCH_ROWS = 256
TOP_EXITS = 256  # of a sliced top, so that a byte numbers them


@dataclass(frozen=True)
class PaddedTop:
    levels: int
    in_lanes: bool  # whether a vector of rows crosses it at once


@dataclass(frozen=True)
class WalkSchedule:
    layout: Layout
    format: NodeFormat
    top: PaddedTop | Numbering
    gathers_from: int | None  # the fewest rows of a block for which nodes are gathered, if any


def top_tables(shapes: Shapes, nodes: LinkedNodes, depth: int) -> Tables:
    above, exits = shapes.padded(np.arange(len(shapes.roots)), depth, shapes.inner)
    words = np.pad(nodes.words[above], ((0, 0), (0, 1), (0, 0)))
    return {
        "top_limit": table(words[..., 0], nodes.format.word),
        "top_link": table(words[..., 1], nodes.format.word),
        "exits": table(exits, U32),
        "blind_steps": blind_steps(shapes, exits),
    }


@keep_recent
def walk_function(schedule: WalkSchedule) -> ir.Function:
    name = "walk" if isinstance(schedule.top, PaddedTop) else "hybrid"
    return traversal_function(name, schedule.layout, 8, partial(_add_trees, schedule=schedule))


def _add_trees(work: Work, schedule: WalkSchedule) -> None:
    b, top, block_rows = work.b, schedule.top, schedule.layout.block_rows
    walker = Walker(work, schedule.format)
    keys = b.scratch("keys", walker.word, walker.n_keys * block_rows)
    at, leaves = b.scratch("at", U32, _BATCH_ROWS), b.scratch("leaves", U32, _BATCH_ROWS)
    if not isinstance(top, PaddedTop):
        exit_numbers = b.scratch("exit_numbers", U8, work.tables.scalar("n_trees") * block_rows)
        slice_tops(work, top, exit_numbers)
    with b.loop(0, work.rows, _BATCH_ROWS, name="first") as first:
        walker.make_keys(keys.view(first * walker.n_keys), first, _batch_size(work, first))

    with work.each_tree() as tree, b.loop(0, work.rows, _BATCH_ROWS, name="first") as first:
        rows, batch_keys = _batch_size(work, first), keys.view(first * walker.n_keys)
        if isinstance(top, PaddedTop):
            _cross_padded_top(walker, tree, top, batch_keys, rows, at)
        else:
            exits = work.tables.array("exits", U32).view(tree * TOP_EXITS)
            with b.loop(0, rows, name="row", parallel=True) as row:
                at[row] = exits[exit_numbers.view(tree * block_rows + first)[row]]
        _descend(work, schedule, at=at, count=rows, leaves=leaves, keys=batch_keys)
        _add_leaves(walker, tree, first, rows, leaves)


def _descend(work: Work, schedule: WalkSchedule, **arguments: Array | Expr) -> None:
    def call(gathers: bool) -> None:
        work.tables.call(descend(schedule.format, one_row=False, gathers=gathers), **arguments)

    if not schedule.gathers_from:
        call(gathers=schedule.gathers_from == 0)
        return
    with work.b.when(work.rows >= schedule.gathers_from):
        call(gathers=True)
    with work.b.otherwise():
        call(gathers=False)


def _batch_size(work: Work, first: Expr) -> Expr:
    return (work.rows - first).min(_BATCH_ROWS)


def _cross_padded_top(
    walker: Walker, tree: Expr, top: PaddedTop, keys: Array, rows: Expr, at: Array
) -> None:
    b, tables, size = walker.b, walker.tables, 1 << top.levels
    limits = tables.array("top_limit", walker.word).view(tree * size, extent=size)
    links = tables.array("top_link", walker.word).view(tree * size, extent=size)
    exits = tables.array("exits", U32).view(tree * size, extent=size)
    index = Type("u", walker.word.size)
    with b.loop(0, rows, name="row", parallel=True, vectorise=top.in_lanes or None) as row:
        node, row_keys = (
            b.variable(b.const(0, I32), "node"),
            row.to(index) * walker.n_keys.to(index),
        )
        with b.loop(0, top.levels, name="level", unroll=ir.UNROLL_FULLY):
            right = walker.goes_right(limits[node.value], links[node.value], keys, row_keys)
            node.value = 2 * node.value + 1 + right.to(I32)
        at[row] = exits[node.value - (size - 1)]


def _add_leaves(walker: Walker, tree: Expr, first: Expr, rows: Expr, leaves: Array) -> None:
    b, group = walker.b, walker.tables.array("tree_group", I64)[tree]
    with b.loop(0, walker.leaf_width(), name="output") as output:
        sums = walker.work.sums(group + output).view(first)
        with b.loop(0, rows, name="row", parallel=True) as row:
            sums[row] += walker.leaf_value(leaves[row], output, first + row)
