"""The one door to NVIDIA's driver, which is opened when first needed."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from bitgrove.errors import DeviceError, DeviceMemoryError
from bitgrove.runtime.toolchain import LOCK

# The default stream's handle, in the driver, the array interface and DLPack alike.
# The driver compiles PTX for whichever card it finds, from this compute capability on.
OLDEST_CARD = (7, 5)
LEGACY_STREAM = 1

_OLDEST_DRIVER = 12_000


class CudaDriver:
    def __init__(self) -> None:
        try:
            self.api: Any = importlib.import_module("cuda.bindings.driver")
        except ImportError as error:
            raise DeviceError(
                "the cuda target needs NVIDIA's bindings; run: pip install 'bitgrove[cuda]'"
            ) from error
        self.process = os.getpid()
        self._devices: dict[int, Device] = {}
        try:
            (status,) = self.api.cuInit(0)
        except RuntimeError as error:
            raise DeviceError(f"there is no NVIDIA driver on this machine: {error}") from error
        if status == self.api.CUresult.CUDA_ERROR_NO_DEVICE:
            raise DeviceError("the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES")
        self._check("cuInit", status)
        if (version := self.call("cuDriverGetVersion")) < _OLDEST_DRIVER:
            raise DeviceError(
                f"the NVIDIA driver is for CUDA {version // 1000}.{version % 1000 // 10}; "
                f"update it to one for CUDA {_OLDEST_DRIVER // 1000} or later"
            )

    def call(self, name: str, *arguments: Any) -> Any:
        """The bindings return a status, and then whatever the C function gives through pointers."""
        if os.getpid() != self.process:
            raise DeviceError("CUDA does not survive a fork; start processes with 'spawn'")
        try:
            status, *results = getattr(self.api, name)(*arguments)
        except RuntimeError as error:  # the bindings are newer than the driver
            raise DeviceError(f"the NVIDIA driver cannot do {name}: {error}") from error
        self._check(name, status)
        return results[0] if results else None

    def _check(self, name: str, status: Any) -> None:
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise DeviceMemoryError(f"the GPU has too little free memory, in {name}")
        if status != self.api.CUresult.CUDA_SUCCESS:
            raise DeviceError(f"the NVIDIA driver failed in {name}: {status.name}")

    def current_device(self) -> "Device":
        """The one that this thread has chosen through any library, or else the first."""
        ordinal = int(self.call("cuCtxGetDevice")) if int(self.call("cuCtxGetCurrent")) else 0
        if ordinal not in self._devices:
            with LOCK:
                if ordinal not in self._devices:
                    self._devices[ordinal] = Device(self, ordinal)
        return self._devices[ordinal]


class Device:
    """A GPU with its primary context, which CuPy and PyTorch use too."""

    def __init__(self, driver: CudaDriver, ordinal: int) -> None:
        self.driver, self.api, self.call, self.ordinal = driver, driver.api, driver.call, ordinal
        self._handle = self.call("cuDeviceGet", ordinal)
        self.name: str = self.call("cuDeviceGetName", 256, self._handle).split(b"\0")[0].decode()
        capability = tuple(self._ask(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        if capability < OLDEST_CARD:
            raise DeviceError(
                "{} has compute capability {}.{}, and the cuda target needs {}.{} or later".format(
                    self.name, *capability, *OLDEST_CARD
                )
            )
        self.processors = self._ask("MULTIPROCESSOR_COUNT")
        self.shared_limit = self._ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.has_pools = bool(self._ask("MEMORY_POOLS_SUPPORTED"))
        self._context = self.call("cuDevicePrimaryCtxRetain", self._handle)

    def _ask(self, attribute: str) -> int:
        key = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return int(self.call("cuDeviceGetAttribute", key, self._handle))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Leaves the thread's own context as it was."""
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def holding(self, address: int) -> int:
        """The number of the GPU to which memory belongs."""
        key = self.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self.call("cuPointerGetAttribute", key, address))


@cache
def _driver() -> CudaDriver:
    return CudaDriver()


def current_device() -> Device:
    with LOCK:
        driver = _driver()
    return driver.current_device()


def is_available() -> bool:
    try:
        current_device()
    except DeviceError:
        return False
    return True
