"""Stages that hand rows to another function a block at a time: forests and called fragments."""

from collections.abc import Callable, Sequence

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lowering.memory import Cursor, Memory, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import machine_type
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import BOOL, I32
from bitgrove.traversal.links import emit_link
from bitgrove.traversal.traversal import Block, Traversal

Put = Callable[[Point, Expr], None]  # stores the inputs at a point in the given row of the block
Flush = Callable[[Expr, Expr], None]  # given the first row's flat position, and the number of rows

_CALLED_ROWS = 512


def host_forest(
    values: Values, node: g.Predict, traversal: Traversal, prefix: str, rows: Run
) -> None:
    b, memory, layout = values.b, values.memory, traversal.layout
    block = Block(b, traversal, prefix)
    features = [node.operand] if node.columns else [node.operands[k] for k in traversal.features]

    def put(point: Point, row: Expr) -> None:
        if node.columns is None:
            for column, value in enumerate(values.many(features, point)):
                block.columns[row + column * layout.stride] = value.to(layout.column_type)
            return
        used = memory.array("features", node, I32, lambda _: traversal.features)
        bounds = memory.bounds(node.columns, point)
        values.hoist(features, point)
        with b.loop(0, block.size("n_columns"), name="column") as k, memory.scope():
            value = values(
                node.operand, {**point, node.columns: Cursor(used[k].to(k.type), *bounds)}
            )
            block.columns[row + k * layout.stride] = value.to(layout.column_type)

    def flush(first: Expr, count: Expr) -> None:
        block.score(count)
        _link(memory, node, block, first, count)

    _in_blocks(values, node.rows, rows, features, layout.block_rows, put, flush)


def host_table(memory: Memory, node: g.Predict, traversal: Traversal, rows: Run) -> None:
    """A forest on a table source, with the trees of `first_round` to `stop_round`.

    With `has_margins`, sums start from `margins`, which has a row for each of the source's.
    """
    assert node.source is not None
    b, layout, n_groups = memory.b, traversal.layout, node.link.n_groups
    block = Block(b, traversal)
    rounds = b.scalar("first_round"), b.scalar("stop_round")
    has_margins, margins = b.scalar("has_margins", BOOL), b.array("margins", layout.score_type)
    with b.loop(*rows, layout.block_rows, name="first") as first:
        count = (rows[1] - first).min(layout.block_rows)
        node.source.emit(b, block, first, count)
        with b.when(has_margins), b.loop(0, n_groups) as group, b.loop(0, count) as row:
            block.scores[group * layout.stride + row] = margins[(first + row) * n_groups + group]
        block.score(count, rounds, has_margins)
        _link(memory, node, block, first, count)


def _link(memory: Memory, node: g.Predict, block: Block, first: Expr, count: Expr) -> None:
    link, out = node.link, memory.view(node, first * node.link.width)
    emit_link(memory.b, link, link.n_groups, block.scores, block.layout.stride, count, out, 0)


def host_call(values: Values, results: Sequence[g.Result], rows: Run) -> None:
    b, site = values.b, results[0].operand
    assert isinstance(site, g.Import)
    wanted = {result.position: result for result in results}
    function = _fragment(site, tuple(wanted), values)
    inputs = {
        f"in{k}": b.scratch(key, machine_type(operand.dtype), _CALLED_ROWS)
        for k, (key, operand) in enumerate(zip(site.keys, site.operands, strict=True))
    }

    def put(point: Point, row: Expr) -> None:
        for array, value in zip(inputs.values(), values.many(site.operands, point), strict=True):
            array[row] = value

    def flush(first: Expr, count: Expr) -> None:
        outputs = {f"out{k}": values.memory.view(result, first) for k, result in wanted.items()}
        b.call(function, rows=count, **inputs, **outputs)

    _in_blocks(values, site.axes, rows, site.operands, _CALLED_ROWS, put, flush)


def _fragment(site: g.Import, wanted: Sequence[int], caller: Values) -> ir.Function:
    """A graph of scalars as one loop, from arrays of its operands to arrays of some outputs."""
    b, body = Builder(site.body.name), site.body
    values = Values(Memory(b), Schedule(body), caller.machine, caller.codes)
    inputs = [b.array(f"in{k}", machine_type(x.dtype)) for k, x in enumerate(site.operands)]
    nodes = [body.outputs[k] for k in wanted]
    outputs: list[Array] = [
        b.array(f"out{k}", machine_type(body.outputs[k].dtype), writable=True) for k in wanted
    ]
    with b.loop(0, b.scalar("rows"), name="row", parallel=True) as row:
        for node in g.walk(nodes):
            if isinstance(node, g.Parameter):
                values.define(node, {}, inputs[node.position][row])
        for array, value in zip(outputs, values.many(nodes, {}), strict=True):
            array[row] = value
    return b.finish()


def _in_blocks(
    values: Values,
    axes: Axes,
    rows: Run,
    nodes: Sequence[g.Node],
    capacity: int,
    put: Put,
    flush: Flush,
) -> None:
    """Fills blocks from the flattened axes, so that short lists fill them too."""
    b, memory, nests = values.b, values.memory, values.nests
    if not axes:
        put({}, b.const(0))
        flush(b.const(0), b.const(1))
        return
    start, stop = memory.span(axes[1:], *rows)
    values.hoist(nodes, {})
    if nests.flat_depth(axes, 0, nodes) < len(axes):
        _list_by_list(values, axes, rows, start, nodes, capacity, put, flush)
        return
    with b.loop(start, stop, capacity, name="block") as first, memory.scope():
        run = first, (first + capacity).min(stop)

        def body(point: Point) -> None:
            put(point, point[axes[-1]].at - first)

        if len(axes) == 1:
            nests.innermost(axes[0], {}, nodes, run, body)
        else:
            nests.flat_loop(axes, {}, run, body)
        flush(first, run[1] - first)


def _list_by_list(
    values: Values,
    axes: Axes,
    rows: Run,
    start: Expr,
    nodes: Sequence[g.Node],
    capacity: int,
    put: Put,
    flush: Flush,
) -> None:
    """A list that does not fit in what is left of a block runs over into the next."""
    b, memory, axis = values.b, values.memory, axes[-1]
    done, filled = b.variable(start, "done"), b.variable(b.const(0), "filled")

    def each_list(outer: Point) -> None:
        values.hoist(nodes, outer)
        first, stop = memory.bounds(axis, outer)
        at, more = b.variable(first, "at"), b.variable(first < stop)
        with b.repeat_while(more), memory.scope():
            lead = filled.value - at.value
            until = stop.min(capacity - lead)
            run = at.value, until
            values.nests.innermost(axis, outer, nodes, run, lambda p: put(p, p[axis].at + lead))
            at.value, filled.value, more.value = until, until + lead, until < stop
            with b.when(filled.value == capacity):
                flush(done.value, b.const(capacity))
                done.value, filled.value = done.value + capacity, 0

    values.nests.run(axes[:-1], {}, nodes, each_list, rows, serial=axes)
    with b.when(filled.value > 0):
        flush(done.value, filled.value)
