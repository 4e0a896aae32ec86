"""The outer function: the trees add to sums for each player, which are spread over the result."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bitgrove.forest.explanation import Explanation
from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I64, U8, U16, U32, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shap.soft import SoftSchedule, Turns, add_soft_trees
from bitgrove.traversal.shap.tiles import add_tiles
from bitgrove.traversal.sliced.kernel import test_rows
from bitgrove.traversal.sliced.schedule import Numbering
from bitgrove.traversal.sums import Work, traversal_function
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.walk.nodes import NodeFormat
from bitgrove.traversal.walk.steps import Walker


@dataclass(frozen=True)
class ShapSchedule:
    layout: Layout
    tests: Numbering | NodeFormat  # made for a block as bitmaps, or for one row at each node
    soft: SoftSchedule | None
    has_tiles: bool

    @property
    def lanes(self) -> int:
        """Rows are worked on up to a multiple of this."""
        if isinstance(self.tests, NodeFormat):
            return 1
        return max(self.tests.bitmaps.lookup.lanes, self.soft.type.lanes if self.soft else 1)


@keep_recent
def shap_function(schedule: ShapSchedule) -> ir.Function:
    add_trees = partial(_add_trees, schedule=schedule)
    return traversal_function("contributions", schedule.layout, schedule.lanes, add_trees)


def _add_trees(work: Work, schedule: ShapSchedule) -> None:
    b, tables, tests, stride = work.b, work.tables, schedule.tests, work.layout.stride
    vector = work.layout.score_type.times(schedule.lanes)
    sums = b.scratch("player_sums", vector.scalar, tables.scalar("n_sums") * stride)
    with (
        b.loop(0, tables.scalar("n_sums"), name="sum") as number,
        b.loop(0, work.rows, vector.lanes, name="row") as row,
    ):
        sums[number * stride + row] = b.const(0, vector)
    if schedule.has_tiles and isinstance(tests, Numbering):
        add_tiles(work, tests.bitmaps, test_rows(work, tests), sums)
    if soft := schedule.soft:
        if isinstance(tests, Numbering):
            add_soft_trees(work, soft, _bitmap_turns(work, tests, soft.mask), sums)
        else:
            add_soft_trees(work, soft, _row_turns(work, tests), sums)
    _spread(work, sums, vector)


def _bitmap_turns(work: Work, numbering: Numbering, mask: Type) -> Turns:
    """Bitmaps have their rows scrambled, so the columns are first scrambled the other way."""
    b, rows = work.b, numbering.bitmaps.rows
    copy, bits = b.scratch("copy", work.columns.type, rows), work.tables.array("row_bits", U16)
    with b.loop(0, work.tables.scalar("n_columns"), name="slot") as slot:
        column = work.column(slot)
        with b.loop(0, work.rows, name="row", parallel=True) as row:
            copy[row] = column[row]
        with b.loop(0, rows, name="row") as row:
            column[row] = copy[bits[row].to(I64).min(work.rows - 1)]
    predicates = test_rows(replace(work, rows=b.const(rows)), numbering)
    return lambda test, row: predicates.view(row >> 3).load(test, mask)


def _row_turns(work: Work, format: NodeFormat) -> Turns:
    walker = Walker(work, format)
    keys = work.b.scratch("keys", walker.word, walker.n_keys * work.layout.block_rows)
    walker.make_keys(keys, 0, work.rows)

    def turns(node: Expr, row: Expr) -> Expr:
        words = walker.nodes.view(2 * node.to(I64))
        return walker.goes_right(words[0], words[1], keys.view(row * walker.n_keys), 0).to(U8)

    return turns


def _spread(work: Work, sums: Array, vector: Type) -> None:
    b, tables = work.b, work.tables
    with b.loop(0, tables.scalar("n_parts"), name="part") as part:
        source = sums.view(tables.array("part_sum", U32)[part].to(I64) * work.layout.stride)
        target = work.sums(tables.array("part_value", U32)[part])
        factor = tables.array("part_factor", vector.scalar)[part]
        with b.loop(0, work.rows, vector.lanes, name="row") as row:
            target[row] = target.load(row, vector) + source.load(row, vector) * factor


def sums_in_a_group(explanation: Explanation) -> int:
    """With pairs, there is a row of sums for each player that is held, and a last one for none."""
    players = len(explanation.columns)
    return players * (1 + players * explanation.has_pairs)


def spread_tables(explanation: Explanation) -> Tables:
    """A *part* adds a multiple of one sum to one value of the result."""
    counts = np.array([*map(len, explanation.columns)], np.int64)
    players, width = len(counts), explanation.n_columns + 1
    source, factor = np.arange(players).repeat(counts), (1 / counts).repeat(counts)
    target = np.array([at for columns in explanation.columns for at in columns], np.int64)
    if explanation.has_pairs:
        # The diagonal keeps what the interactions leave of a player's value.
        i, j = np.nonzero(source[:, None] != source)
        pair, both = source[i] * players + source[j], factor[i] * factor[j]
        source = np.concatenate([players * players + source, pair, pair])
        diagonal = target * (width + 1)
        target = np.concatenate([diagonal, target[i] * width + target[j], diagonal[i]])
        factor = np.concatenate([factor, both, -both])
    groups, n_sums = np.arange(explanation.shape[0])[:, None], sums_in_a_group(explanation)
    factors = np.tile(factor * explanation.leaf_factor, len(groups))
    return {
        "n_players": players,
        "sums_in_a_group": n_sums,
        "n_sums": len(groups) * n_sums,
        "n_parts": len(factors),
        "part_sum": table(groups * n_sums + source, U32),
        "part_value": table(groups * (explanation.size // len(groups)) + target, U32),
        "part_factor": table(factors, Type.of(explanation.dtype)),
    }
