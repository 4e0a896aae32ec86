"""A GPU's memory: some that lasts as long as its owner, and some for the work of one call."""

import ctypes
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from bitgrove.errors import DeviceError
from bitgrove.runtime.cuda.driver import LEGACY_STREAM, Device

_ALIGNMENT = 256


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Allocation:
    """Memory on a device, or pinned on the host. The device's context must be entered."""

    def __init__(self, device: Device, size: int, pinned: bool = False) -> None:
        self.size = size = max(size, 1)
        made = device.call("cuMemHostAlloc", size, 0) if pinned else device.call("cuMemAlloc", size)
        self.address = int(made)
        release = "cuMemFreeHost" if pinned else "cuMemFree"
        weakref.finalize(self, _free, device, release, self.address).atexit = False

    def on_host(self) -> NDArray[np.uint8]:
        """The bytes of pinned memory, which keep it alive."""
        memory: Any = (ctypes.c_uint8 * self.size).from_address(self.address)
        memory.owner = self
        return np.frombuffer(memory, np.uint8)


def _free(device: Device, release: str, address: int) -> None:
    """Work on any stream may still be using it. A broken or forked context has nothing to free."""
    with suppress(DeviceError), device.entered():
        device.call("cuCtxSynchronize")
        device.call(release, address)


class Resident:
    """A model's tables on a device. `arguments` has an address in place of each array."""

    def __init__(self, device: Device, tables: Mapping[str, Any]) -> None:
        arrays = {name: x for name, x in tables.items() if isinstance(x, np.ndarray)}
        self._memory = Allocation(device, sum(aligned(array.nbytes) for array in arrays.values()))
        self.arguments, address = dict(tables), self._memory.address
        with Queue.on(device, LEGACY_STREAM) as queue:
            for name, array in arrays.items():
                queue.send(np.ascontiguousarray(array), address)
                self.arguments[name] = address
                address += aligned(array.nbytes)


class Queue:
    """Work for one stream. Its memory is freed once the stream has come past that work."""

    def __init__(self, device: Device, stream: int) -> None:
        self.device, self.stream = device, stream
        self._addresses: list[int] = []
        self._held: list[Any] = []
        self._uploads: dict[tuple[int, int], int] = {}

    @staticmethod
    @contextmanager
    def on(device: Device, stream: int) -> Iterator["Queue"]:
        with device.entered():
            queue = Queue(device, stream)
            try:
                yield queue
            finally:
                while queue._addresses:
                    queue.free(queue._addresses[-1])
                if queue._held:
                    queue.wait()

    def hold(self, owner: Any) -> None:
        """Keeps memory alive that knows nothing of this stream, by waiting for it at the end."""
        self._held.append(owner)

    def wait(self) -> None:
        self.device.call("cuStreamSynchronize", self.stream)

    def allocate(self, size: int) -> int:
        if self.device.has_pools:
            address = self.device.call("cuMemAllocAsync", max(size, 1), self.stream)
        else:
            address = self.device.call("cuMemAlloc", max(size, 1))
        self._addresses.append(int(address))
        return int(address)

    def free(self, address: int) -> None:
        self._addresses.remove(address)
        if self.device.has_pools:
            self.device.call("cuMemFreeAsync", address, self.stream)
        else:
            self.wait()
            self.device.call("cuMemFree", address)

    def send(self, array: NDArray[Any], address: int) -> None:
        """Copies all the bytes that an array spans."""
        if array.size:
            low, high = byte_bounds(array)
            self.hold(array)
            self.device.call("cuMemcpyHtoDAsync", address, low, high - low, self.stream)

    def upload(self, array: NDArray[Any]) -> int:
        """The address of a copy with the same strides, which is made once."""
        low, high = span = byte_bounds(array)
        if not array.size:
            return 0
        if span not in self._uploads:
            self._uploads[span] = self.allocate(high - low)
            self.send(array, self._uploads[span])
        return int(self._uploads[span] + array.ctypes.data - low)

    def download(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        array = np.empty(shape, dtype)
        if array.size:
            self.hold(array)
            self.device.call(
                "cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self.stream
            )
            self.wait()
        return array
