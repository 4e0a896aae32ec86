"""Stages a forest's features a block at a time, whatever they are made from."""

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.blocks import Flush, Stretch, in_blocks
from bitgrove.dataflow.lowering.memory import Cursor, Home, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.program import Binding, Part
from bitgrove.dataflow.registry import machine_type
from bitgrove.loops.handles import Expr
from bitgrove.loops.types import BOOL, I64
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.traversal import Layout, Staging


def stage_blocks(values: Values, features: g.Node, block: Staging, rows: Run, flush: Flush) -> None:
    """Fills `block` with each run of the rows. What the features are made from is staged first."""
    b, memory, capacity = values.b, values.memory, block.layout.block_rows
    if isinstance(features, g.Staged):
        _from_memory(values, features, block, rows, flush)
        return
    blocks = {features: block}
    order = [x for x in values.schedule.streamed([features]) if isinstance(x, g.Columns)]
    for node in order:
        if node is not features:
            layout = Layout(capacity, machine_type(node.dtype), block.layout.score_type)
            blocks[node] = Staging(Parameters(b), layout, memory.extent(node.axes[-1]))

    def fill(stretch: Stretch) -> None:
        for node, own in blocks.items():
            memory.homes[node] = Home(own.columns, stretch.first, own.layout.stride)
        for node in order:
            if isinstance(node, g.Read):
                _read(values, node, blocks[node], stretch.run)
            elif isinstance(node, g.Concat):
                _concatenate(values, node, stretch)
        if not isinstance(features, g.Columns):
            _row_by_row(values, features, stretch)

    in_blocks(values, features.axes[:-1], rows, [features], capacity, fill, flush)


def _from_memory(
    values: Values, features: g.Staged, block: Staging, run: Run, flush: Flush
) -> None:
    """Here `run` counts flat positions, so that a block may span any number of lists."""
    b, home, capacity = values.b, values.memory.homes[features], block.layout.block_rows
    stride = home.stride
    assert stride is not None
    with b.loop(*run, capacity, name="block") as first, values.memory.scope():
        count = (run[1] - first).min(capacity)
        block.fill(count, lambda row, slot: home.array[slot * stride + first + row])
        flush(first, count)


def _read(values: Values, node: g.Read, block: Staging, run: Run) -> None:
    memory, columns = values.memory, np.array(node.columns, np.int32)
    memory.tables |= node.source.tables(columns, node.width, block.layout)
    memory.tables["n_columns"] = len(columns)
    first = run[0] + memory.bound("table_row", Binding(Part.TABLE_ROW), I64)
    node.source.emit(block.with_tables(Parameters(values.b)), first, run[1] - run[0])


def _row_by_row(values: Values, features: g.Node, stretch: Stretch) -> None:
    """For features that lie along an axis, and may share work on their row."""

    def put(point: Point) -> None:
        values.memory.store(features, point, values(features, point))

    stretch.each_row([features], lambda at: values.nests.run(features.axes, at, [features], put))


def _concatenate(values: Values, node: g.Concat, stretch: Stretch) -> None:
    """One loop over the rows makes all lone columns. Rolled ones take a loop for each column."""
    b, memory, axis = values.b, values.memory, node.axes[-1]
    bounds, failed = memory.bounds(axis, {}), b.variable(b.const(-1), "failed")
    parts = [(x, places, k >= node.n_values) for k, (x, places) in enumerate(node.parts)]
    lone = [part for part in parts if part[0].axes == node.rows]

    def put(point: Point, place: Expr, value: Expr) -> None:
        memory.store(node, {**point, axis: Cursor(place, *bounds)}, value)

    def put_lone(point: Point) -> None:
        found = values.many([x for x, _, _ in lone], point)
        for value, (_, (place,), is_condition) in zip(found, lone, strict=True):
            if is_condition:
                b.check(value, node.complaint(place))
            else:
                put(point, b.const(place), value)

    def put_rolled(x: g.Node, place: Expr, is_condition: bool, column: Point) -> None:
        if not is_condition:
            stretch.each_row([x], lambda point: put(point, place, values(x, point)), column)
            return
        holds = b.variable(b.const(True, BOOL), "holds")

        def test(point: Point) -> None:
            holds.value &= values(x, point)

        stretch.each_row([x], test, column)
        failed.value = b.select(holds.value, failed.value, place)

    if lone:
        stretch.each_row([x for x, _, _ in lone], put_lone)
    rolled = [part for part in parts if part[0].axes != node.rows]
    for k, (x, places, is_condition) in enumerate(rolled):
        table = memory.constants("places", (node, k), np.array(places, np.int64))
        columns = memory.bounds(x.axes[-1], {})
        with b.loop(*columns, name="column") as at, memory.scope():
            put_rolled(x, table[at], is_condition, {x.axes[-1]: Cursor(at, *columns)})
    for place in (place for _, places, is_condition in rolled if is_condition for place in places):
        b.check(failed.value != place, node.complaint(place))
