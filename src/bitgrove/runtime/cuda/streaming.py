"""Sends host rows through a GPU in chunks, so that they need not fit there.

Two lanes take turns, each with a stream. While one's chunk is computed, the other's is prepared
on the host and copied.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.runtime.cuda.driver import Device
from bitgrove.runtime.cuda.memory import Allocation, Queue, aligned

CHUNK_BYTES = 16 << 20

Fill = Callable[[int, int, NDArray[np.uint8]], None]  # writes rows `start` to `stop` as bytes
Compute = Callable[[Queue, int, int, int], None]  # given the rows, and the addresses in and out


class _Lane:
    def __init__(self, device: Device) -> None:
        self.device, self.size = device, 0
        flags = int(device.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.stream = int(device.call("cuStreamCreate", flags))
        self.pending: tuple[NDArray[np.uint8], NDArray[np.uint8]] | None = None

    def reserve(self, size: int) -> None:
        if size > self.size:
            self.host = Allocation(self.device, size, pinned=True).on_host()
            self.memory, self.size = Allocation(self.device, size), size

    def start(self, rows: int, in_bytes: int, compute: Compute, answers: NDArray[np.uint8]) -> None:
        call, at = self.device.call, aligned(in_bytes)
        host, there = self.host.ctypes.data, self.memory.address
        if in_bytes:
            call("cuMemcpyHtoDAsync", there, host, in_bytes, self.stream)
        with Queue.on(self.device, self.stream) as queue:
            compute(queue, rows, there, there + at)
        call("cuMemcpyDtoHAsync", host + at, there + at, answers.size, self.stream)
        self.pending = answers, self.host[at : at + answers.size]

    def finish(self) -> None:
        pending, self.pending = self.pending, None
        self.device.call("cuStreamSynchronize", self.stream)
        if pending:
            np.copyto(*pending)


# Pinning memory is slow, so lanes are kept. A call has its own while it runs.
_idle: defaultdict[Device, list[_Lane]] = defaultdict(list)


def _borrow(device: Device) -> _Lane:
    try:
        return _idle[device].pop()
    except IndexError:
        return _Lane(device)


def stream_rows(
    device: Device, row_bytes: int, fill: Fill, compute: Compute, out: NDArray[Any]
) -> None:
    """`out` is contiguous, with a row for each row of input."""
    if not out.size:
        return
    answers = out.reshape(len(out), -1).view(np.uint8)
    both = row_bytes + answers.shape[1]
    step = max(1, CHUNK_BYTES // both)
    with device.entered():
        lanes = [_borrow(device) for _ in range(1 + (len(out) > step))]
        try:
            for chunk, start in enumerate(range(0, len(out), step)):
                lane, stop = lanes[chunk % 2], min(start + step, len(out))
                lane.finish()
                lane.reserve(max(CHUNK_BYTES, both) + aligned(1))
                in_bytes = (stop - start) * row_bytes
                fill(start, stop, lane.host[:in_bytes])
                lane.start(stop - start, in_bytes, compute, answers[start:stop].reshape(-1))
        finally:
            for lane in lanes:
                lane.finish()
            _idle[device] += lanes
