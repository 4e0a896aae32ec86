"""Launches a kernel over a range of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bitgrove.loops import ir
from bitgrove.loops.threads import BlockShape
from bitgrove.runtime.cuda.arrays import DeviceView
from bitgrove.runtime.cuda.driver import Device
from bitgrove.runtime.cuda.memory import Queue, Resident
from bitgrove.runtime.native import Arguments
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cuda.codegen import ENTRY, STATUS
from bitgrove.targets.cuda.passes import OUT_OF_ARENA

# What a launch may take for its blocks and threads. A grid shrinks until it fits.
WORKING_BYTES = 256 << 20
# A kernel goes round its grid, so more blocks than these would only wait.
_BLOCKS_FOR_A_PROCESSOR = 32
_FIRST_ARENA_BYTES = 256


class PtxKernel:
    """PTX, which each device's driver compiles when it is first launched there."""

    def __init__(
        self, ptx: str, params: Sequence[ir.Value], failures: Sequence[ir.Failure]
    ) -> None:
        self.ptx, self.params, self.failures = ptx, params, failures
        self._handles: dict[Device, Any] = {}

    def handle(self, device: Device) -> Any:
        with LOCK:
            if device not in self._handles:
                module = device.call("cuModuleLoadData", self.ptx.encode() + b"\0")
                handle = device.call("cuModuleGetFunction", module, ENTRY.encode())
                # Without this, a block may have only 48 KB.
                attributes = device.api.CUfunction_attribute
                most = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                device.call("cuFuncSetAttribute", handle, most, device.shared_limit)
                self._handles[device] = handle
            return self._handles[device]


class Launcher:
    """A kernel with the arguments that never change."""

    def __init__(
        self, kernel: PtxKernel, tables: Arguments, shape: BlockShape | None = None
    ) -> None:
        self.kernel, self.shape = kernel, shape or BlockShape()
        self._tables = {p.name: tables[p.name] for p in kernel.params if p.name in tables}
        self._resident: dict[Device, Resident] = {}
        self._arena_bytes = _FIRST_ARENA_BYTES if OUT_OF_ARENA in kernel.failures else 0

    def run(self, queue: Queue, arguments: Arguments, rows: int, grain: int = 1) -> None:
        """Queues rows 0 to `rows`. It waits only if the kernel can fail, to learn whether it did.

        A buffer is given as an address, a `DeviceView`, or a NumPy array to upload.
        """
        if not rows:
            return
        run = {"start": 0, "stop": rows, "grain": self.shape.rows or grain}
        arguments = {**self._tables_on(queue.device), **run, **arguments}
        while failure := self._attempt(queue, arguments, arena_bytes := self._arena_bytes):
            if failure != OUT_OF_ARENA:
                raise failure.error(failure.message)
            self._arena_bytes = 4 * arena_bytes

    def _tables_on(self, device: Device) -> Arguments:
        if not self._tables:
            return {}
        with LOCK:
            if device not in self._resident:
                self._resident[device] = Resident(device, self._tables)
            return self._resident[device].arguments

    def _attempt(self, queue: Queue, arguments: Arguments, arena_bytes: int) -> ir.Failure | None:
        shape, device, failures = self.shape, queue.device, self.kernel.failures
        runs = -(-(arguments["stop"] - arguments["start"]) // arguments["grain"])
        threads = shape.threads
        if not shape.rows:
            threads = max(1, min(threads, runs, WORKING_BYTES // max(arena_bytes, 1)))
        block_bytes = shape.workspace_bytes + threads * arena_bytes
        blocks = min(
            runs if shape.rows else -(-runs // threads),
            device.processors * _BLOCKS_FOR_A_PROCESSOR,
            max(1, WORKING_BYTES // max(block_bytes, 1)),
        )
        memory = queue.allocate(blocks * block_bytes) if block_bytes else 0
        status = queue.allocate(4) if failures else 0
        if status:
            device.call("cuMemsetD32Async", status, 0, 1, queue.stream)
        own = {"workspace": memory, "arena": memory, "arena_bytes": arena_bytes, STATUS: status}
        self._launch(queue, {**arguments, **own}, blocks, threads)
        if memory:
            queue.free(memory)
        number = queue.download(status, (), np.dtype(np.uint32)).item() if status else 0
        return failures[number - 1] if number else None

    def _launch(
        self, queue: Queue, arguments: Mapping[str, Any], blocks: int, threads: int
    ) -> None:
        """The driver takes the address of each argument, and has copied them when it returns."""
        params, handle = self.kernel.params, self.kernel.handle(queue.device)
        words = np.array([_word(queue, p, arguments[p.name]) for p in params], np.uint64)
        addresses = words.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
        grid = blocks, 1, 1, threads, 1, 1, self.shape.shared_bytes
        queue.device.call("cuLaunchKernel", handle, *grid, queue.stream, addresses.ctypes.data, 0)


def _word(queue: Queue, param: ir.Value, argument: Any) -> int:
    if isinstance(argument, DeviceView):
        return argument.address
    if isinstance(param, ir.Buffer):
        return queue.upload(argument) if isinstance(argument, np.ndarray) else int(argument)
    if param.type.is_float:
        return int.from_bytes(param.type.dtype.type(argument).tobytes(), "little")
    return int(argument) % (1 << 64)
