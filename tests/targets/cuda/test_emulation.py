"""The emulation finds the faults that it is trusted to find."""

import numpy as np
import pytest

from bitgrove.loops.builder import Builder
from bitgrove.loops.threads import BLOCK, SHARED, THREAD
from bitgrove.loops.types import U8, U32
from tests.targets.cuda.emulation import Emulated, Fault


def run(write, blocks=1):
    b, out = Builder("test"), np.zeros(128, np.uint32)
    shared = b.array(SHARED, U8, writable=True)
    own = b.array("out", U32, writable=True).view(64 * b.scalar(BLOCK))
    write(b, b.scalar(THREAD), shared, own)
    start = out.ctypes.data
    Emulated(b.finish()).launch([start], blocks, 64, 256, lambda *_: (start, start + out.nbytes))
    return out


def reverse(b, thread, shared, out, waits=True):
    words = shared.view(0, U32)
    words[thread] = b.ballot(thread % 32 < thread // 32 + 2) + thread.to(U32)
    if waits:
        b.pause()
    out[thread] = words[63 - thread]


def test_barriers_and_ballots():
    expected = (np.repeat([3, 7], 32) + np.arange(64))[::-1]
    assert run(reverse, blocks=2).tolist() == [*expected, *expected]


def forgets_to_wait(b, thread, shared, out):
    shared[thread] = 1
    b.pause()
    shared[thread] = 2
    out[thread] = shared[63 - thread].to(U32)


def waits_in_a_branch(b, thread, shared, out):
    out[thread] = 0
    with b.when(thread < 32):
        b.pause()


def votes_in_a_branch(b, thread, shared, out):
    with b.when(thread < 40):
        out[thread] = b.ballot(thread > 0)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (forgets_to_wait, "race"),
        (lambda *given: reverse(*given, waits=False), "undefined"),
        (lambda b, thread, shared, out: out.store(thread % 2, 0), "race"),
        (lambda b, thread, shared, out: out.store(thread + 1, 0), "out of bounds"),
        (lambda b, thread, shared, out: out.store(thread, shared.view(1, U32)[0]), "misaligned"),
        (waits_in_a_branch, "divergent"),
        (votes_in_a_branch, "divergent"),
    ],
)
def test_faults(write, message):
    with pytest.raises(Fault, match=message):
        run(write, blocks=2)
