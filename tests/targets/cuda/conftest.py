import sys

import pytest

from bitgrove.runtime.cuda import driver, streaming
from bitgrove.targets.cuda import target
from tests.targets.cuda import ptx
from tests.targets.cuda.fake_driver import KERNELS, FakeDriver


@pytest.fixture(autouse=True, scope="package")
def _remember_kernels():
    to_ptx = target.to_ptx

    def remembering(function):
        kernel = to_ptx(function)
        # Only contributions may fuse.
        ptx.check(kernel.ptx, may_fuse=any("soft_numbers" in x.name for x in function.params))
        KERNELS[kernel.ptx] = function
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, "to_ptx", remembering)
        patch.setattr(target, "_loaded", {})
        yield


@pytest.fixture
def fake(monkeypatch):
    """An emulated GPU behind the driver's interface."""
    fake = FakeDriver()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 1 << 20)
    driver._driver.cache_clear()
    yield fake
    driver._driver.cache_clear()
    streaming._idle.clear()
    assert not fake.contexts


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """Runs a test on the emulation, and again on hardware if there is any."""
    if request.param == "emulated":
        request.getfixturevalue("fake")
    elif not driver.is_available():
        pytest.skip("needs an NVIDIA GPU")
