import pytest

import bitgrove as bg
from bitgrove.runtime.arena import Arena
from tests.models import run_python


@pytest.mark.parametrize("shortfall", [1 << 60, 1 << 63])
def test_an_arena_that_cannot_grow_stays_as_it_was(shortfall):
    arena = Arena()
    before = arena.start, arena.end
    with pytest.raises(MemoryError, match="bytes of scratch memory") as caught:
        arena.grow(shortfall)
    assert isinstance(caught.value, bg.Error)
    assert (arena.start, arena.end) == before


def test_a_kernel_whose_scratch_cannot_be_allocated_is_refused_and_still_works():
    program = """
        import numpy as np
        import bitgrove as bg

        @bg.kernel(threads=2)
        def spread(x):
            y = bg.exp(x.astype(np.float64))
            return (y - y.mean()).max(initial=0.0)

        for width in (1 << 50, 1 << 61):  # the second's size in bytes wraps to 0
            try:
                spread(np.broadcast_to(np.uint8(0), (2, width)))
            except bg.Error as error:
                print(isinstance(error, MemoryError))
        print(spread(np.zeros((2, 5), np.uint8)))
    """
    assert run_python(program).split() == ["True", "True", "[0.", "0.]"]
