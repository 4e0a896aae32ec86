"""Arrays that are on a GPU already, and results that stay there."""

import copy
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import DeviceError, DeviceMemoryError, InputError
from bitgrove.runtime.cuda import dlpack
from bitgrove.runtime.cuda.driver import LEGACY_STREAM, Device
from bitgrove.runtime.cuda.memory import Allocation, Queue

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class DeviceView:
    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype[Any]
    stream: int = LEGACY_STREAM  # on which its contents are ready
    is_writable: bool = True
    owner: Any = None
    library: str | None = None  # "cupy" or "torch", whose allocators keep to the order of a stream
    ordinal: int | None = None  # of its GPU, if it says

    @staticmethod
    def packed(address: int, shape: Shape, dtype: np.dtype[Any]) -> "DeviceView":
        return DeviceView(address, shape, _packed_strides(shape, dtype), dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> Shape:
        """The strides in elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.strides)

    @property
    def is_packed(self) -> bool:
        axes = zip(self.shape, self.strides, _packed_strides(self.shape, self.dtype), strict=True)
        return all(length < 2 or stride == packed for length, stride, packed in axes)

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(min(reach, 0) for reach in reaches)
        size = sum(map(abs, reaches)) + self.dtype.itemsize
        return range(low, low + size * (0 not in self.shape))

    def overlaps(self, other: "DeviceView") -> bool:
        return max(self.span.start, other.span.start) < min(self.span.stop, other.span.stop)

    def as_matrix(self) -> "DeviceView":
        """A vector as one column."""
        return replace(self, shape=(*self.shape, 1)[:2], strides=(*self.strides, 0)[:2])

    def columns(self, start: int, count: int) -> "DeviceView":
        address = self.address + start * self.strides[1]
        return replace(self, address=address, shape=(self.shape[0], count))


def _packed_strides(shape: Shape, dtype: np.dtype[Any]) -> Shape:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _library(array: Any) -> str | None:
    for library, name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def is_on_device(array: Any) -> bool:
    if _library(array) == "torch":  # whose interface raises for some tensors on a GPU
        return bool(array.is_cuda)
    if hasattr(array, "__cuda_array_interface__"):
        return True
    if not hasattr(array, "__dlpack_device__"):
        return False
    try:
        return array.__dlpack_device__()[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED)
    except TypeError:  # Arrow's answer for a host array that DLPack cannot describe
        return False


def view_of(array: Any, name: str) -> DeviceView:
    """Touches no GPU, unless the array's own library does."""
    owner, library = array, _library(array)
    try:
        if library == "torch":  # whose interface names no stream
            stream = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
            interface = {**array.detach().__cuda_array_interface__, "stream": stream}
        elif not (interface := getattr(array, "__cuda_array_interface__", {})):
            owner = array.__dlpack__(stream=LEGACY_STREAM)
            interface = dlpack.describe(owner)
        shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
        address, is_read_only = interface["data"]
        ordinal = int(array.__dlpack_device__()[1]) if hasattr(array, "__dlpack_device__") else None
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read on the GPU: {error}") from error
    if interface.get("mask") is not None:
        raise InputError(f"{name} has a mask; put NaN in its missing places")
    if dtype.kind not in "biuf" or dtype == np.float16 or dtype.itemsize > 8 or not dtype.isnative:
        raise InputError(f"{name} holds {dtype}; on a GPU, pass float32, float64 or integers")
    strides = tuple(map(int, interface.get("strides") or _packed_strides(shape, dtype)))
    if any(offset % dtype.itemsize for offset in (address, *strides)):
        raise InputError(f"{name} is not aligned for {dtype}, as a GPU needs; pass a copy")
    stream = interface.get("stream") or LEGACY_STREAM
    return DeviceView(
        address, shape, strides, dtype, stream, not is_read_only, owner, library, ordinal
    )


def _holder(device: Device, view: DeviceView) -> int:
    """The array's own word comes first: some releases of the bindings say GPU 0 of any address."""
    return device.holding(view.address) if view.ordinal is None else view.ordinal


def admit(queue: Queue, view: DeviceView, name: str) -> None:
    """Makes an array safe to use on the queue's stream."""
    device = queue.device
    if view.span and (ordinal := _holder(device, view)) != device.ordinal:
        raise DeviceError(
            f"{name} is on GPU {ordinal}, but the current device is GPU {device.ordinal}; "
            f"move it, or make GPU {ordinal} current"
        )
    if view.stream != queue.stream:
        device.call("cuStreamSynchronize", view.stream)
    if view.stream != queue.stream or view.library is None:
        queue.hold(view)


def allocate_like(
    model: DeviceView, queue: Queue, shape: Shape, dtype: np.dtype[Any]
) -> tuple[Any, DeviceView]:
    """An array for a result, from the library of `model` if that can be, and a view of it."""
    if model.library is None:
        array = DeviceArray(queue.device, shape, dtype)
        queue.hold(array)
        return array, view_of(array, "the result")
    library: Any = sys.modules[model.library]
    try:
        if model.library == "cupy":
            array = library.empty(shape, dtype)
        else:
            kind = getattr(library, dtype.name)
            array = library.empty(shape, dtype=kind, device=model.owner.device)
    except (MemoryError, RuntimeError) as error:
        raise DeviceMemoryError(f"the GPU has no room for the result: {error}") from error
    return array, replace(DeviceView.packed(_address(array), shape, dtype), owner=array)


def transposed(array: Any, order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return array
    return array.permute(tuple(order)) if _library(array) == "torch" else array.transpose(order)


def _address(array: Any) -> int:
    return int(array.data_ptr() if _library(array) == "torch" else array.data.ptr)


class DeviceArray:
    """A finished result in a GPU's memory, which other libraries take without a copy."""

    def __init__(self, device: Device, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim, self._device = shape, dtype, len(shape), device
        self.strides = _packed_strides(shape, dtype)
        self._memory = Allocation(device, math.prod(shape) * dtype.itemsize)

    def transpose(self, order: Sequence[int]) -> "DeviceArray":
        other = copy.copy(self)
        other.shape = tuple(self.shape[axis] for axis in order)
        other.strides = tuple(self.strides[axis] for axis in order)
        return other

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._memory.address * (0 not in self.shape), False
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {"version": 3, **layout, "data": data}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._device.ordinal

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only shared where it is; use get() for a copy")
        return dlpack.export(self.__cuda_array_interface__, self._device.ordinal, self)

    def get(self) -> NDArray[Any]:
        """A copy on the host."""
        with Queue.on(self._device, LEGACY_STREAM) as queue:
            flat = queue.download(self._memory.address, (math.prod(self.shape),), self.dtype)
        return np.ndarray(self.shape, self.dtype, flat, strides=self.strides)

    def __repr__(self) -> str:
        return (
            f"<bitgrove array of {self.dtype}, shape {self.shape}, on GPU {self._device.ordinal}>"
        )
