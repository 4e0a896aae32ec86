"""The shape of the loops that programs become."""

import numpy as np

import bitgrove as bg
from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.program.explain import explain
from bitgrove.targets.passes import CPU_PASSES
from tests.language.engines import functions_of, native

LISTS = [[1.0, 2.0], [], [3.0] * 11]


def lowered(function, *args):
    kernel = bg.kernel(function, options=bg.Options(cpu="haswell"))
    compiled, _ = kernel.inspect(*args)
    return compiled, functions_of(compiled)


def loops(function):
    return [node for node in function.body.walk() if isinstance(node, ir.For)]


def ops(loop):
    return [node.op for node in loop.body.walk() if isinstance(node, ir.Compute)]


def is_vectorised(compiled, function):
    driver = compiled.driver()
    driver.run(CPU_PASSES, function)
    return driver.counters["vectorise.loops_vectorised"] > 0


def test_elementwise_outputs_share_one_flat_loop_over_ragged_data():
    compiled, (function,) = lowered(lambda x, k: (x * k, x + 1), LISTS, 2.0)
    (loop,) = loops(function)
    assert loop.origin.axis == "x[]"
    assert {node.origin.plan for node in loop.body.walk() if isinstance(node, ir.Load)} == {"x[][]"}
    assert is_vectorised(compiled, function)


def test_reductions_of_one_axis_share_a_loop():
    _, (function,) = lowered(lambda x: x.max(initial=0) - x.sum() * (x * x).sum(), np.ones((2, 3)))
    assert [len(loop.results) for loop in loops(function)] == [0, 3]


def test_a_broadcast_vanishes_into_the_outer_loop():
    _, (function,) = lowered(lambda x, k: x * bg.exp(k), LISTS, [1.0, 2.0, 3.0])
    outer, inner = loops(function)
    assert Op.EXP in ops(outer)
    assert Op.EXP not in ops(inner)


def test_a_stencils_interior_has_no_edge_checks_and_keeps_its_bytes():
    compiled, (function,) = lowered(
        lambda x: x.shift((1, -1), (0, 1)) + x.roll(1), np.ones((3, 3), "u1")
    )
    _, before, interior, after = loops(function)
    assert set(ops(interior)) <= {Op.ADD, Op.MUL}
    assert Op.SELECT in ops(before) and Op.SELECT in ops(after)
    assert "u8x32" in explain(compiled, "vectorise", lambda _: 1, 1, "")


def test_costly_work_on_a_free_axis_is_done_once_in_an_earlier_phase():
    _, (first, second) = lowered(lambda x, y: (x * bg.exp(bg.outer(y))).sum(), [1.0], [2.0])
    assert [Op.EXP in ops(each) for each in (first, second)] == [True, False]


def test_a_sum_that_two_loops_need_is_stored_for_a_tile():
    def shares(x):
        total = x.sum()
        return x / total, total > 3

    compiled, _ = lowered(shares, LISTS)
    assert "store %1[x] (tile)" in explain(compiled, "schedule", lambda _: 1, 1, "")
    native(shares, LISTS)


def test_column_sums_run_along_the_rows_in_memory():
    compiled, (function,) = lowered(lambda x: x.sum(0), np.ones((2, 3)))
    assert [loop.origin.axis for loop in loops(function)] == ["x[]", "x", "x[]"]
    assert is_vectorised(compiled, function)


def test_short_lists_are_summed_a_group_at_a_time():
    compiled, (function,) = lowered(lambda x: (x * x).sum(), LISTS)
    assert is_vectorised(compiled, function)
    assert native(lambda x: (x * x).sum(), LISTS).tolist() == [5, 0, 99]
