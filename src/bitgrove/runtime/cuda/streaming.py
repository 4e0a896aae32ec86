"""Sends host data through a GPU in chunks, so that it need not fit there.

Three lanes take turns, each with a stream. A chunk sets off before the one ahead of it is
launched, so its copy overlaps that work even where a launch waits to learn whether it failed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.runtime.cuda.driver import Device
from bitgrove.runtime.cuda.memory import Allocation, Queue, aligned

CHUNK_BYTES = 16 << 20
LANES = 3


@dataclass(frozen=True)
class Transfer:
    size: int  # of what is sent
    fill: Callable[[NDArray[np.uint8]], None]  # writes those bytes
    compute: Callable[[Queue, int, Sequence[int]], None]  # given their address, and each answer's
    answers: Sequence[NDArray[Any]]  # contiguous arrays on the host


def chunk_rows(rows: int, size: int) -> int:
    """How many to send at once, of rows that take `size` bytes in all, going and returning."""
    return max(1, rows * CHUNK_BYTES // max(size, 1))


class _Lane:
    def __init__(self, device: Device) -> None:
        self.device, self.size = device, 0
        flags = int(device.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.stream = int(device.call("cuStreamCreate", flags))
        self._returning: list[tuple[NDArray[Any], int]] = []

    def send(self, chunk: Transfer) -> None:
        self.finish()
        if (size := _places(chunk)[-1]) > self.size or not self.size:
            size = max(size + size // 8, CHUNK_BYTES)  # chunks of ragged rows vary
            self._host, self._memory, self.size = (
                Allocation(self.device, size, pinned=True).on_host(),
                Allocation(self.device, size),
                size,
            )
        chunk.fill(self._host[: chunk.size])
        if chunk.size:
            there, host = self._memory.address, self._host.ctypes.data
            self.device.call("cuMemcpyHtoDAsync", there, host, chunk.size, self.stream)

    def compute(self, chunk: Transfer) -> None:
        there, host = self._memory.address, self._host.ctypes.data
        *places, end = _places(chunk)
        with Queue.on(self.device, self.stream) as queue:
            chunk.compute(queue, there, [there + at for at in places])
        if places and end > (at := places[0]):
            self.device.call("cuMemcpyDtoHAsync", host + at, there + at, end - at, self.stream)
        self._returning = list(zip(chunk.answers, places, strict=True))

    def finish(self) -> None:
        returning, self._returning = self._returning, []
        self.device.call("cuStreamSynchronize", self.stream)
        for answer, at in returning:
            answer.reshape(-1).view(np.uint8)[:] = self._host[at : at + answer.nbytes]


def _places(chunk: Transfer) -> list[int]:
    """Where each answer starts in a lane's memory, and where the last ends."""
    return list(accumulate(map(aligned, [chunk.size, *(each.nbytes for each in chunk.answers)])))


# Pinning memory is slow, so lanes are kept. A call has its own while it runs.
_idle: defaultdict[Device, list[_Lane]] = defaultdict(list)


def _borrow(device: Device) -> _Lane:
    try:
        return _idle[device].pop()
    except IndexError:
        return _Lane(device)


def stream_chunks(device: Device, chunks: Iterable[Transfer]) -> None:
    """Returns when every answer is on the host."""
    lanes: list[_Lane] = []
    ahead: tuple[_Lane, Transfer] | None = None
    with device.entered():
        try:
            for number, chunk in enumerate(chunks):
                if number < LANES:
                    lanes.append(_borrow(device))
                (lane := lanes[number % LANES]).send(chunk)
                if ahead:
                    ahead[0].compute(ahead[1])
                ahead = lane, chunk
            if ahead:
                ahead[0].compute(ahead[1])
        finally:
            for lane in lanes:
                lane.finish()
            _idle[device] += lanes
