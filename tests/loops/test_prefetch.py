import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.types import F32, I64
from bitgrove.targets.cpu.target import CpuTarget
from tests.loops.support import assert_same, find, optimise, outcome


def copying(masked):
    b = Builder("copy")
    x, out, count = b.array("x", F32), b.array("out", F32, writable=True), b.scalar("count")
    with b.loop(0, count, 4) as i:
        mask = b.const(range(4), I64.times(4)) < count - i if masked else None
        out[i] = x.load(i, F32.times(4), mask)
    return b.finish()


@pytest.mark.parametrize("masked", [False, True])
def test_only_masked_streams_are_fetched_ahead_and_nothing_changes(masked):
    before = copying(masked)
    after, counters = optimise(before, "prefetch", "dce")
    assert len(find(after, ir.Prefetch)) == counters["prefetch.streams_prefetched"] == masked
    assert_same(before, after, x=np.arange(8, dtype="f4"), out=np.zeros(8, "f4"), count=7)


def test_a_prefetch_far_out_of_bounds_is_harmless():
    b = Builder("stray")
    out = b.array("out", I64, writable=True)
    out.prefetch(1 << 44)
    out[0] = 7
    function, arguments = b.finish(), {"out": np.zeros(1, "i8")}
    native = outcome(function, arguments, lambda f, given: CpuTarget().load(f)(given))
    assert native == outcome(function, arguments) == {"out": np.int64(7).tobytes()}
