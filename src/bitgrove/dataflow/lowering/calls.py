"""The stage that calls an imported fragment on blocks of rows."""

from collections.abc import Sequence

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.blocks import Stretch, in_blocks
from bitgrove.dataflow.lowering.memory import Memory, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import machine_type
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr

_CALLED_ROWS = 512


def lower_call(values: Values, results: Sequence[g.Result], rows: Run) -> None:
    b, site = values.b, results[0].operand
    assert isinstance(site, g.Import)
    wanted = {result.position: result for result in results}
    function = _fragment(site, tuple(wanted), values)
    inputs = {
        f"in{k}": b.scratch(key, machine_type(operand.dtype), _CALLED_ROWS)
        for k, (key, operand) in enumerate(zip(site.keys, site.operands, strict=True))
    }

    def fill(stretch: Stretch) -> None:
        def put(point: Point) -> None:
            row = stretch.row(point)
            for array, x in zip(inputs.values(), values.many(site.operands, point), strict=True):
                array[row] = x

        stretch.each_row(site.operands, put)

    def flush(first: Expr, count: Expr) -> None:
        outputs = {f"out{k}": values.memory.view(result, first) for k, result in wanted.items()}
        b.call(function, rows=count, **inputs, **outputs)

    in_blocks(values, site.axes, rows, site.operands, _CALLED_ROWS, fill, flush)


def _fragment(site: g.Import, wanted: Sequence[int], caller: Values) -> ir.Function:
    """A graph of scalars as one loop, from arrays of its operands to arrays of some outputs."""
    b, body = Builder(site.body.name), site.body
    values = Values(Memory(b, caller.memory.codes), Schedule(body), caller.machine)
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
