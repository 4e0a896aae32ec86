"""Fusion, the streaming that follows from it, and the placing of what is still stored."""

from contextlib import contextmanager

import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.passes.buffers import verify_buffers
from bitgrove.loops.types import I32, I64
from bitgrove.loops.verifier import MalformedError
from tests.loops.support import assert_same, find, optimise


class Kernel(Builder):
    def __init__(self):
        super().__init__("kernel")
        self.x, self.count = self.array("x", I64), self.scalar("count")
        self.out, self.other = (self.array(name, I64, writable=True) for name in ("out", "other"))

    @contextmanager
    def over(self, axis="rows", parallel=True):
        with self.at(axis=axis), self.loop(0, self.count, parallel=parallel) as counter:
            yield counter

    def optimised(self, *names):
        before = self.finish()
        after, counters = optimise(before, *names, settings={"vectorise.enabled": False})
        out, other = np.zeros((2, 25), np.int64)
        assert_same(before, after, x=np.arange(25) * 3 % 5, out=out, other=other, count=5)
        return after, counters

    def fusions(self):
        return self.optimised("fuse")[1]["fuse.loops_fused"]


@pytest.mark.parametrize("parallel", [True, False])
@pytest.mark.parametrize(("shift", "loops", "buffers"), [(0, 1, 0), (1, 2, 1)])
def test_scratch_read_where_it_was_written_is_streamed(parallel, shift, loops, buffers):
    k = Kernel()
    stage = k.scratch("stage", I64, k.count + 1)
    stage[k.count] = 0
    with k.over(parallel=parallel) as i:
        stage[i] = k.x[i] * 2
    with k.over() as i:
        k.out[i] = stage[i + shift] + 1
    after, _ = k.optimised()
    assert (len(find(after, ir.For)), len(find(after, ir.Alloc))) == (loops, buffers)


@pytest.mark.parametrize(("transposed", "fused"), [(False, 2), (True, 0)])
def test_inner_loops_fuse_in_turn(transposed, fused):
    k = Kernel()
    with k.over() as i, k.over("columns") as j:
        k.other[i * k.count + j] = k.x[i] + j
    with k.over() as i, k.over("columns") as j:
        k.out[i * k.count + j] = k.other[j * k.count + i if transposed else i * k.count + j]
    assert k.fusions() == fused


@pytest.mark.parametrize(("uses_total", "fused"), [(False, 1), (True, 0)])
def test_nodes_in_between_move_aside(uses_total, fused):
    k = Kernel()
    total = k.variable(k.const(0))
    with k.over() as i:
        total.value += k.x[i]
    mean, scale = total.value // 5, k.x[1] + 2
    k.other[0] = mean
    with k.over() as i:
        k.out[i] = k.x[i] * (mean if uses_total else scale)
    assert k.fusions() == fused


def test_different_axes_stay_apart():
    k = Kernel()
    for axis, array in (("rows", k.out), ("columns", k.other)):
        with k.over(axis) as i:
            array[i] = i
    assert k.fusions() == 0


@pytest.mark.parametrize(("indirect", "fused"), [(False, 1), (True, 0)])
def test_indices_are_all_checked_before_any_is_followed(indirect, fused):
    k = Kernel()
    with k.over() as i:
        k.check(k.x[i] < 25, "out of range")
    with k.over() as i:
        k.out[i] = k.x[k.x[4 - i] if indirect else i]
    assert k.fusions() == fused


@pytest.mark.parametrize("is_constant", [True, False])
def test_buffers_share_memory_when_their_lifetimes_do_not_meet(is_constant):
    k = Kernel()
    source = k.x
    for type in (I64, I64, I32, I64):
        stage = k.scratch("stage", type, 5 if is_constant else k.count)
        with k.over() as i:
            stage[i] = source[4 - i].to(type) + 1
        source = stage
    k.out[0] = source[2]
    after, counters = k.optimised("place-buffers")
    assert len(find(after, ir.Alloc)) == counters["place-buffers.buffers_shared"] == 2


@pytest.mark.parametrize(("grows", "hoisted"), [(False, 2), (True, 1)])
def test_allocations_leave_the_loops_that_their_size_ignores(grows, hoisted):
    k = Kernel()
    with k.over() as i:
        extent = i + 1 if grows else k.count
        with k.over("columns"):
            stage = k.scratch("stage", I64, extent)
            stage[0] = i
            k.out[i] = stage[0]
    with pytest.raises(MalformedError, match="allocates"):
        verify_buffers(k.finish())
    assert k.optimised("place-buffers")[1]["place-buffers.allocations_hoisted"] == hoisted
