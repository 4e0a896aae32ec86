"""A stand-in for `cuda.bindings.driver`, whose GPU is the emulation.

It is stricter than the real one. Work on a stream runs only when something waits for it, streams
never wait for one another, and each rule of the driver's documentation that we rely on is asserted.
Every call first goes to the real bindings, which check its arguments before they miss the driver.
"""

import ctypes
import re
import threading
from collections import defaultdict
from functools import cache
from itertools import count

import numpy as np
import pytest

from tests.targets.cuda.emulation import Emulated

KERNELS = {}  # the LoopIR behind each PTX text that has been generated
_CONTEXT_FREE = (
    "cuInit",
    "cuDriver",
    "cuDevice",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent",
)
_accepted = set()


@cache
def bindings():
    return pytest.importorskip("cuda.bindings.driver")


@cache
def _has_real_driver():
    try:
        bindings().cuDriverGetVersion()
    except RuntimeError:
        return False
    return True


def _check_with_real_bindings(name, arguments):
    key = name, *map(type, arguments)
    if key not in _accepted and not _has_real_driver():
        with pytest.raises(RuntimeError):  # and not TypeError or OverflowError
            getattr(bindings(), name)(*arguments)
        _accepted.add(key)


@cache
def _emulated(ptx):
    return Emulated(KERNELS[ptx])


class Refusal(Exception):
    """A status other than success."""


class FakeDriver:
    def __init__(self):
        self.real = bindings()
        self.version, self.n_devices, self.capacity = 12_080, 2, 1 << 30
        self.attributes = {
            "COMPUTE_CAPABILITY_MAJOR": 9,
            "COMPUTE_CAPABILITY_MINOR": 0,
            "MULTIPROCESSOR_COUNT": 1,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
            "MEMORY_POOLS_SUPPORTED": 1,
        }
        self.memory, self.pinned = {}, {}  # by address: the bytes, and the device that owns them
        self.copied = []  # the spans that copies have filled
        self.pending = defaultdict(list)
        self.streams, self.handles = {1, 2}, count(100)
        self.modules, self.shared_allowed = {}, defaultdict(lambda: 48 << 10)
        self.log, self.launches = [], []
        self.is_initialised, self.local, self.lock = False, threading.local(), threading.RLock()

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(self.real, name)
        body, statuses = getattr(self, f"_{name}"), self.real.CUresult

        def call(*arguments):
            _check_with_real_bindings(name, arguments)
            assert self.is_initialised or name == "cuInit"
            assert self.contexts or name.startswith(_CONTEXT_FREE), f"{name} needs a context"
            with self.lock:
                self.log.append((name, *arguments))
                try:
                    result = body(*arguments)
                except Refusal as refusal:
                    status = getattr(statuses, f"CUDA_ERROR_{refusal}")
                    return (status,) if name == "cuInit" else (status, None)
            return (statuses.CUDA_SUCCESS,) if result is None else (statuses.CUDA_SUCCESS, result)

        return call

    @property
    def contexts(self):
        return vars(self.local).setdefault("contexts", [])

    def calls(self, name):
        return [arguments for called, *arguments in self.log if called == name]

    # Devices and contexts. A primary context's handle is its device's number plus one.

    def _cuInit(self, flags):
        assert flags == 0
        if not self.n_devices:
            raise Refusal("NO_DEVICE")
        self.is_initialised = True

    def _cuDriverGetVersion(self):
        return self.version

    def _cuDeviceGet(self, ordinal):
        assert 0 <= ordinal < self.n_devices
        return self.real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return b"Emulated GPU\0".ljust(length)

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.attributes[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, device):
        return self.real.CUcontext(int(device) + 1)

    def _cuCtxGetCurrent(self):
        return self.real.CUcontext(self.contexts[-1] if self.contexts else 0)

    def _cuCtxGetDevice(self):
        return self.real.CUdevice(self.contexts[-1] - 1)

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(int(context))

    def _cuCtxPopCurrent(self):
        return self.real.CUcontext(self.contexts.pop())

    # Streams

    def _cuStreamCreate(self, flags):
        assert flags in (0, 1)
        return self.real.CUstream(self.new_stream())

    def new_stream(self):
        self.streams.add(stream := next(self.handles))
        return stream

    def enqueue(self, stream, work):
        assert int(stream) in self.streams
        self.pending[int(stream)].append(work)

    def _cuStreamSynchronize(self, stream):
        assert int(stream) in self.streams
        while queued := self.pending[int(stream)]:
            queued.pop(0)()

    def _cuCtxSynchronize(self):
        for stream in list(self.pending):
            self._cuStreamSynchronize(stream)

    # Memory

    def allocate(self, size, device=0, kind=None):
        assert size > 0
        if kind is None and sum(len(x) for x, _ in self.memory.values()) + size > self.capacity:
            raise Refusal("OUT_OF_MEMORY")
        room = np.empty(size + 256, np.uint8)
        data = room[-room.ctypes.data % 256 :][:size]
        data[: 1 << 20] = 0xCD
        (self.memory if kind is None else kind)[data.ctypes.data] = data, device
        return data.ctypes.data

    def _cuMemAlloc(self, size):
        return self.real.CUdeviceptr(self.allocate(size, self.contexts[-1] - 1))

    def _cuMemAllocAsync(self, size, stream):
        assert self.attributes["MEMORY_POOLS_SUPPORTED"] and stream in self.streams
        return self._cuMemAlloc(size)

    def _cuMemHostAlloc(self, size, flags):
        return self.allocate(size, kind=self.pinned)

    def _cuMemFree(self, address):
        """Work that is still queued then finds no memory, and fails."""
        data, _ = self.memory.pop(address)
        self.copied = [span for span in self.copied if not 0 <= span[0] - address < len(data)]

    def _cuMemFreeAsync(self, address, stream):
        self.enqueue(stream, lambda: self._cuMemFree(address))

    def _cuMemFreeHost(self, address):
        assert not any(self.pending.values())
        del self.pinned[address]

    def holder(self, address, size=0):
        for start, (data, device) in list(self.memory.items()):
            if start <= address and address + size <= start + len(data):
                return start, start + len(data), device
        raise AssertionError(f"{size} bytes at {address:#x} are not in the GPU's memory")

    def _cuPointerGetAttribute(self, attribute, address):
        assert attribute.name == "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL"
        try:
            return self.holder(address, 1)[2]
        except AssertionError:
            raise Refusal("INVALID_VALUE") from None

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        def work():
            self.holder(target, size)
            ctypes.memmove(target, source, size)
            self.copied.append((target, target + size))

        self.enqueue(stream, work)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.enqueue(
            stream, lambda: self.holder(source, size) and ctypes.memmove(target, source, size)
        )

    def _cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.holder(target, size)
        self._cuMemcpyDtoHAsync(target, source, size, stream)

    def _cuMemsetD32Async(self, target, value, words, stream):
        assert (value, target % 4) == (0, 0)
        size = 4 * words
        self.enqueue(stream, lambda: self.holder(target, size) and ctypes.memset(target, 0, size))

    # Kernels

    def _cuModuleLoadData(self, image):
        assert image.endswith(b"\0")
        self.modules[handle := next(self.handles)] = image[:-1].decode(), self.contexts[-1]
        return self.real.CUmodule(handle)

    def _cuModuleGetFunction(self, module, name):
        assert f".entry {name.decode()}(" in self.modules[int(module)][0]
        return self.real.CUfunction(int(module))

    def _cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        assert value <= self.attributes["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"]
        self.shared_allowed[int(function)] = value

    def _cuLaunchKernel(self, function, blocks, gy, gz, threads, by, bz, shared, stream, at, extra):
        ptx, context = self.modules[int(function)]
        assert (gy, gz, by, bz, extra, context) == (1, 1, 1, 1, 0, self.contexts[-1])
        assert 0 < blocks < 2**31 and 0 < threads * 255 <= 65_536  # registers, at worst
        assert shared <= self.shared_allowed[int(function)]
        widths = re.findall(r"^\s*\.param \.[ub](\d+)", ptx, re.MULTILINE)
        assert set(widths) <= {"64"}
        pointers = (ctypes.POINTER(ctypes.c_uint64) * len(widths)).from_address(at)
        words = [pointer[0] for pointer in pointers]
        self.launches.append({"stream": stream, "blocks": blocks, "shared": shared, "ptx": ptx})

        def work():
            if status := _emulated(ptx).launch(words, blocks, threads, shared, self.bounds):
                ctypes.c_uint32.from_address(words[-1]).value = status

        self.enqueue(stream, work)

    def bounds(self, address, read_only):
        """What one copy filled, for a table among others in an allocation."""
        for low, high in reversed(self.copied) if read_only else ():
            if low <= address < high:
                return low, high
        try:
            return self.holder(address, 1)[:2]
        except AssertionError:
            return address, address
