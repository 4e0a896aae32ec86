"""An integer kernel runs on the VLIW machine as on the CPU."""

import numpy as np
import pytest

import bitgrove as bg
from tests.targets.programs import CPU_ONLY

RNG = np.random.default_rng(0)


def mixed(x, y):
    return {"hash": (x * 31 + y) ^ (x >> 3), "ratio": x // y, "rest": x % y}


def graded(x, y):
    return {"grade": bg.when(x > y).then(2).when(x == y).then(1).otherwise(0), "over": x > 5}


def reduced(x, y):
    return {"sum": (x * y).sum(), "count": (x > y).sum(), "spread": x - x.min()}


def stencil(x, y):
    return {"step": x - y.shift(1, fill_value=0)}


def assert_as_on_the_cpu(function, **arguments):
    expected, got = (bg.kernel(target=target)(function)(**arguments) for target in ("cpu", "vliw"))
    assert list(got) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(got[name], values, strict=True)


@pytest.mark.parametrize("function", [mixed, graded, reduced, stencil])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.int64])
def test_kernels(function, dtype):
    x, y = RNG.integers(-(2**40), 2**40, (2, 10)).astype(dtype)
    assert_as_on_the_cpu(function, x=x, y=y)


def test_matrices_scalars_and_strides():
    x = RNG.integers(-99, 99, (6, 16), np.int32)
    assert_as_on_the_cpu(lambda x, k: {"rows": (x * k).sum(), "all": x + k}, x=x[::-1, ::2], k=3)


def test_loops_in_registers():
    def looped(x):
        doubled = bg.iterate(lambda state: state * 2 + 1, x, 5)
        return {"doubled": doubled, "running": x.cumsum(), "most": x.cummax(axis=0)}

    assert_as_on_the_cpu(looped, x=RNG.integers(-99, 99, (6, 8)))


@pytest.mark.parametrize(("function", "name"), CPU_ONLY)
def test_what_needs_a_whole_list_is_refused_by_name(function, name):
    with pytest.raises(
        bg.Error, match=rf'programs.py:\d+: .* cannot run [^;]*{name}.*target="cpu"'
    ):
        bg.kernel(function, target="vliw")(RNG.integers(0, 9, (6, 8)))


def test_explain_shows_the_program_of_the_latest_call():
    kernel, x = bg.kernel(target="vliw")(mixed), np.arange(16, dtype=np.uint32)
    kernel(x=x, y=x)
    assert "multiply_add" in kernel.explain("asm", x=x, y=x)


def test_a_float_kernel_is_refused():
    with pytest.raises(bg.Error, match="no floating-point"):
        bg.kernel(target="vliw")(lambda x: {"half": x / 2})(x=np.arange(4, dtype=np.int32))
