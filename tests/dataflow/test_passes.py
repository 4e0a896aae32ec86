"""Each pass fires on a program that a user might write, and changes no answer."""

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.registry import FUNCTIONS, Kind
from bitgrove.dataflow.verifier import verify_graph
from bitgrove.loops import ir
from bitgrove.loops.verifier import MalformedError
from bitgrove.targets.passes import DATAFLOW_PASSES
from tests.language.engines import assert_same, functions_of, native

# In Arrow, since the fields of dicts may always be null, which adds nodes.
ORDERS = pa.array([{"rate": 0.5, "price": [1.0, 2.0]}, {"rate": 0.25, "price": [4.0]}])
GRID = np.arange(12.0).reshape(3, 4)


class Optimised:
    def __init__(self, function, *args):
        self.kernel = bg.kernel(function)
        self.result = native(self.kernel, *args)
        self.compiled, _ = self.kernel.inspect()
        driver = self.compiled.driver()
        self.graph = driver.run(DATAFLOW_PASSES, self.compiled.traced)
        self.counters = driver.counters

    def nodes(self, kind):
        return [node for node in self.graph.nodes if isinstance(node, kind)]

    def steps(self):
        return [step.function.name for node in self.nodes(g.Map) for step in node.steps]


@bg.kernel
def with_vat(amount, rate):
    return amount * (1 + rate)


@bg.kernel
def series(x, scale):
    total = x
    for k in range(1, 120):
        total = total * scale + k
    return {"value": total, "unused": bg.exp(total)}


def test_chains_of_broadcasts_collapse():
    done = Optimised(lambda t, fee: bg.broadcast(fee, t) + t.price, ORDERS, 2.0)
    assert done.counters["broadcasts.collapsed"] == 1
    assert [node.operand.axes for node in done.nodes(g.Broadcast)] == [()]


def test_a_broadcast_between_aligned_arrays_is_dropped():
    done = Optimised(lambda x, y: x + y, [1, 2], [3, 4])
    assert done.counters["broadcasts.aligned"] == 1
    assert not done.nodes(g.Broadcast)


def test_broadcasts_of_constants_fold():
    done = Optimised(lambda x: bg.broadcast(1, x).roll(1) * x + (x > 1) + (x < 1), GRID)
    assert done.counters["broadcasts.constants"] >= 2
    assert not done.nodes(g.Shift)


def test_equal_shifts_are_shared_in_whichever_order_they_are_written():
    def edges(x):
        return x.shift(1, 0).shift(1, 1) - x, x.shift(1, 1).shift(1, 0) * x.shift(1, 0)

    done = Optimised(edges, GRID)
    assert done.counters["stencil-cse.shifts_shared"] == 3
    assert len(done.nodes(g.Shift)) == 2


def test_successive_maps_become_one():
    done = Optimised(lambda x: bg.sqrt(x * x + 1) - x, GRID)
    assert done.counters["map-fusion.fused"] == 3
    assert (len(done.nodes(g.Map)), done.steps()) == (1, ["multiply", "add", "sqrt", "subtract"])


def test_constants_fold_and_a_known_condition_kills_its_other_branch():
    def price(x):
        exempt = bg.sqrt(4) > 1
        return bg.where(exempt, x * bg.exp(0), x / x.sum())

    done = Optimised(price, GRID)
    assert done.counters["constants.removed"] > 5
    assert [type(node) for node in done.graph.nodes] == [g.Input]


def test_only_exact_identities_fold():
    assert Optimised(lambda x: (x + 0) * 0, np.array([-0.0, np.inf])).steps() == ["add", "multiply"]
    assert Optimised(lambda x: (x + 0) * 0, np.arange(2)).steps() == []


def test_a_small_import_is_inlined():
    done = Optimised(lambda t: with_vat(amount=t.price, rate=t.rate), ORDERS)
    assert done.counters["imports.inlined"] == 1
    assert not done.nodes(g.Import)


def test_a_large_import_is_compiled_once_and_called():
    def twice(t):
        return (
            series(x=t.price, scale=0.5)["value"] - series(x=t.price + t.rate, scale=0.25)["value"]
        )

    done = Optimised(twice, ORDERS)
    assert done.counters["imports.called"] == 2
    (function,) = functions_of(done.compiled)
    calls = [node.function for node in function.body.walk() if isinstance(node, ir.Call)]
    assert len(calls) > 1
    assert len({done.compiled.target.load(callee) for callee in calls}) == 1
    assert [len(site.body.outputs) for site in done.nodes(g.Import)] == [1, 1]
    many = np.linspace(0, 1, 3000)
    assert_same(
        bg.kernel(lambda x: series(x=x, scale=0.5))(many)["value"], series(many, 0.5)["value"]
    )


def test_a_large_import_of_scalars_is_inlined():
    assert not Optimised(lambda x: series(x=x, scale=0.5)["value"], 1.0).nodes(g.Import)


def test_work_on_broadcast_axes_moves_outward():
    done = Optimised(lambda t: with_vat(amount=t.price, rate=t.rate), ORDERS)
    assert done.counters["axis-planning.moved_outward"] == 1
    assert {node.function: len(node.axes) for node in done.nodes(g.Map)} == {
        "add": 1,
        "multiply": 2,
    }


def test_axes_are_ordered_for_unit_stride():
    done = Optimised(lambda x: x * 2 + x.shift(1), np.asfortranarray(GRID))
    assert done.counters["axis-planning.reordered"] == 1
    assert done.result.flags.f_contiguous
    assert "unit_stride" in done.kernel.explain("vectorise").replace("-", "_")


def test_unused_slots_are_dropped():
    done = Optimised(lambda x: bg.stack([bg.exp(x), x + 1, bg.log(x)])[..., 1], GRID)
    assert done.counters["tuples.slots_dropped"] == 2
    assert done.steps() == ["add"]


def test_folds_become_maps_and_constant_tuples_become_tables():
    done = Optimised(lambda x: bg.sum([x, x > 1, x]) + bg.stack([5, 6, 7]).take(x), np.int8([0, 2]))
    assert (done.counters["tuples.folds"], done.counters["tuples.tables"]) == (1, 1)
    assert not done.nodes(g.Stack) + done.nodes(g.Reduce)


def test_the_registry_is_complete():
    for function in FUNCTIONS.values():
        if function.kind is Kind.ELEMENTWISE:
            assert callable(function.evaluate) and callable(function.emit)
        elif function.step:
            dtype, step = np.dtype(bool if "bitwise" in function.step else "i2"), function.step
            x = np.array([-5, 0, 9]).astype(dtype)
            assert_same(getattr(np, step)(dtype.type(function.identity(dtype)), x), x)
    assert [FUNCTIONS[name].options["mode"] for name in ("shift", "roll")] == ["fill", "wrap"]


def test_a_node_that_declares_no_access_pattern_is_not_scheduled():
    class Newcomer(g.Node):
        pass

    (output,) = Optimised(lambda x: x + 1, GRID).graph.outputs
    with pytest.raises(MalformedError, match="Newcomer does not declare"):
        Schedule(g.Graph("new", (Newcomer(output.dtype, output.axes, (output,)),)))


def test_the_verifier_refuses_operands_on_other_axes():
    (output,) = Optimised(lambda x: x + 1, GRID).graph.outputs
    broken = g.with_operands(output, [output.operand, g.constant(1, output.dtype)])
    with pytest.raises(MalformedError):
        verify_graph(g.Graph("broken", (broken,)))
