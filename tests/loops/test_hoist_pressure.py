import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.driver import Context
from bitgrove.loops.machine import Machine
from bitgrove.loops.passes.hoist import hoist_invariants
from bitgrove.loops.types import I64


@pytest.mark.parametrize(("loads", "left_inside"), [(8, 0), (100, 100)])
def test_loads_stay_in_a_loop_when_registers_could_not_hold_them(loads, left_inside):
    b = Builder("polynomial")
    terms, out = b.array("terms", I64), b.array("out", I64, writable=True)
    with b.loop(0, 10) as x:
        total = x
        for term in range(loads):
            total = total * x + terms[term]
        out[x] = total
    loop = hoist_invariants(b.finish(), Context(Machine("small", 16))).body.nodes[-1]
    assert sum(isinstance(node, ir.Load) for node in loop.body.nodes) == left_inside
