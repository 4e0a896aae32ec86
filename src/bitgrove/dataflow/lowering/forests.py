"""The stages that stage a forest's features and score them, for every target and traversal."""

from collections.abc import Callable

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.columns import stage_blocks
from bitgrove.dataflow.lowering.memory import Cursor, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import machine_type
from bitgrove.loops.handles import Expr, Operand
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.traversal import Block, Layout, Staging, Traversal

_UNROLLED_OUTPUTS = 2  # with no inner loop, the loop over rows vectorises


def lower_forest(
    values: Values, node: g.Score, traversal: Traversal, prefix: str, rows: Run
) -> None:
    memory, n_groups = values.memory, node.n_values
    memory.tables |= {prefix + name: table for name, table in traversal.tables.items()}
    block, stride = traversal.block(Parameters(values.b, prefix)), traversal.layout.stride
    rounds = values.many(node.rounds, {})

    def flush(first: Expr, count: Expr) -> None:
        def load_margin(row: Expr, group: Operand) -> None:
            assert node.margins is not None
            margin = values(node.margins, _point(values, node, first + row, group))
            block.scores[row + group * stride] = margin

        def store_score(row: Expr, group: Operand) -> None:
            out[row * n_groups + group] = block.scores[row + group * stride]

        if node.margins:
            _each_score(values, block, count, n_groups, load_margin)
        block.score(count, rounds, has_margins=node.margins is not None)
        out = memory.view(node, first * n_groups)
        _each_score(values, block, count, n_groups, store_score)

    stage_blocks(values, node.operand, block, rows, flush)


def lower_features(values: Values, node: g.Staged, block_rows: int, rows: Run) -> None:
    b, home, type = values.b, values.memory.homes[node], machine_type(node.dtype)
    n_columns, layout = values.memory.extent(node.axes[-1]), Layout(block_rows, type, type)
    block = Staging(Parameters(b), layout, n_columns)

    def flush(first: Expr, count: Expr) -> None:
        assert home.stride is not None
        with b.loop(0, n_columns, name="slot") as slot:
            column = block.columns.view(slot * layout.stride)
            target = home.array.view(slot * home.stride + first - home.base)
            with b.loop(0, count, name="row", parallel=True) as row:
                target[row] = column[row]

    stage_blocks(values, node.operand, block, rows, flush)


def _each_score(
    values: Values, block: Block, rows: Expr, n_groups: int, body: Callable[[Expr, Operand], None]
) -> None:
    b = values.b
    is_unrolled = n_groups <= _UNROLLED_OUTPUTS
    vectorise = None if is_unrolled else False  # scatters are slower than scalar stores
    with (
        b.loop(*block.own_rows(rows), name="row", parallel=True, vectorise=vectorise) as row,
        values.memory.scope(),
    ):
        if is_unrolled:
            for group in range(n_groups):
                body(row, group)
        else:
            with b.loop(0, n_groups, name="group") as counter:
                body(row, counter)


def _point(values: Values, node: g.Score, row: Expr, group: Operand) -> Point:
    """Margins are given only for the rows of one axis."""
    assert len(node.rows) == 1
    places = row, group if isinstance(group, Expr) else values.b.const(group)
    return {
        axis: Cursor(at, *values.memory.bounds(axis, {}))
        for axis, at in zip(node.axes, places, strict=False)
    }
