"""What every strategy does around its trees: start the sums, and finish them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bitgrove.forest.forest import Forest
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import BOOL, I64, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.splits import Splits
from bitgrove.traversal.traversal import Layout


@dataclass(frozen=True)
class Work:
    """Some rows of a block, and the trees that are to be added to their scores."""

    b: Builder
    tables: Parameters
    layout: Layout
    columns: Array
    scores: Array
    rows: Expr
    first_tree: Expr
    stop_tree: Expr

    def column(self, slot: Expr) -> Array:
        return self.columns.view(slot.to(I64) * self.layout.stride, name="column")

    def sums(self, group: Expr) -> Array:
        return self.scores.view(group.to(I64) * self.layout.stride, name="sums")

    @contextmanager
    def each_tree(self) -> Iterator[Expr]:
        with self.b.loop(self.first_tree, self.stop_tree, name="tree") as tree:
            yield tree


def traversal_function(
    name: str, layout: Layout, lanes: int, add_trees: Callable[[Work], None]
) -> ir.Function:
    """`add_trees` may touch rows up to the next multiple of `lanes`."""
    b = Builder(name)
    columns = b.array("columns", layout.column_type, writable=True)
    scores = b.array("scores", layout.score_type, writable=True)
    rows, first, stop = b.scalar("rows"), b.scalar("first_round"), b.scalar("stop_round")
    has_margins, tables = b.scalar("has_margins", BOOL), Parameters(b)
    round_start = tables.array("round_start", I64)
    work = Work(b, tables, layout, columns, scores, rows, round_start[first], round_start[stop])
    _blank_missing(work, layout.column_type.times(lanes))
    with b.when(~has_margins):
        _start(work, layout.score_type.times(lanes))
    add_trees(work)
    with b.when(tables.scalar("is_adjusted", BOOL)):
        _adjust(work, layout.score_type.times(lanes), first, stop)
    return b.finish()


def _blank_missing(work: Work, vector: Type) -> None:
    b, missing = work.b, work.tables.scalar("missing", vector.scalar)
    with b.when(~missing.is_nan()), b.loop(0, work.tables.scalar("n_columns")) as slot:
        column = work.column(slot)
        with b.loop(0, work.rows, vector.lanes, name="row") as row:
            x = column.load(row, vector)
            column[row] = b.select(x == missing, np.nan, x)


def _start(work: Work, vector: Type) -> None:
    with work.b.loop(0, work.tables.scalar("n_groups"), name="group") as group:
        sums, base = work.sums(group), work.tables.array("base", vector.scalar)[group]
        with work.b.loop(0, work.rows, vector.lanes, name="row") as row:
            sums[row] = base.splat(vector.lanes)


def _adjust(work: Work, vector: Type, first_round: Expr, stop_round: Expr) -> None:
    """Dividing or multiplying by 1, and adding -0.0, change no bit."""
    b, tables, type = work.b, work.tables, vector.scalar
    rounds = b.select(tables.scalar("averaged", BOOL), (stop_round - first_round).max(1), 1)
    with b.loop(0, tables.scalar("n_groups"), name="group") as group:
        sums = work.sums(group)
        bias = b.select(first_round == 0, tables.array("bias", type)[group], -0.0)
        with b.loop(0, work.rows, vector.lanes, name="row") as row:
            sums[row] = (
                sums.load(row, vector) / rounds.to(type) * tables.scalar("scale", type) + bias
            )


def common_tables(forest: Forest, splits: Splits) -> Tables:
    score_type = Type.of(forest.score_type)
    missing = splits.round_up(np.array([forest.missing]))[0]
    bias = np.full(forest.n_groups, -0.0) if forest.bias is None else forest.bias
    return {
        "n_columns": len(splits.features),
        "n_groups": forest.n_groups,
        "n_rounds": forest.n_rounds,
        "n_trees": forest.n_trees,
        "leaf_width": forest.leaf_width,
        "round_start": table(forest.round_start, I64),
        "tree_group": table(forest.tree_group, I64),
        "missing": missing if float(missing) == forest.missing else np.nan,
        "base": table(forest.base, score_type),
        "is_adjusted": forest.averaged or forest.scale != 1 or forest.bias is not None,
        "averaged": forest.averaged,
        "scale": forest.scale,
        "bias": table(bias, score_type),
    }
