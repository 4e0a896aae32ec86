"""The fast call reads Python's objects, runs a program and makes its result, all natively."""

import hashlib
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from bitgrove.lazy import collection_paused
from bitgrove.runtime.fast_call import MOST_WAYS, Image, LinkedCall, builtin_code
from bitgrove.runtime.structs import MANY_ROWS, OBJECT_TYPE
from bitgrove.runtime.toolchain import LOCK, Module
from bitgrove.runtime.versions import code_version
from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.cpu.fast_call.costs import Costs
from bitgrove.targets.cpu.fast_call.frames import FrameWriter
from bitgrove.targets.cpu.fast_call.ways import Unsupported, Way
from bitgrove.targets.host import HostExecutable
from bitgrove.targets.target import Offer


class BuiltinCall:
    def __init__(self, declined: object, threads: int) -> None:
        host = host_cpu()
        recipe = "builtin", code_version(), host.triple, host.level.llvm_cpu, OBJECT_TYPE
        self._key, self._threads = hashlib.sha256(repr(recipe).encode()).hexdigest(), threads
        self._linked = LinkedCall(builtin_code(self._key, _generate), declined)
        self.answer = self._linked.answer
        self._ways: dict[Hashable, tuple[Way, Any] | None] = {}  # each with its array of frames
        self._frames: dict[tuple[Way, HostExecutable], int] = {}  # an address, or 0 for none

    def offer(self, offer: Offer, executable: HostExecutable, rows: int) -> Image | None:
        """An offer that meets a compilation, or another offer, is dropped. It will come again."""
        if LOCK.acquire(blocking=False):
            try:
                with suppress(Unsupported):
                    return self._serve(offer, executable, rows)
            finally:
                LOCK.release()
        return None

    def _way(self, offer: Offer, executable: HostExecutable) -> tuple[Way, Any]:
        key = offer.form, executable.program.graph
        if key not in self._ways and len(self._ways) < MOST_WAYS:
            self._ways[key] = None
            way = Way(offer, executable.program)
            self._ways[key] = way, self._linked.add_way(way.table)
        if not (found := self._ways.get(key)):
            raise Unsupported
        return found

    def _serve(self, offer: Offer, executable: HostExecutable, rows: int) -> Image | None:
        """A forest's traversal depends on the number of rows. Other programs suit any number."""
        (way, frames), image = self._way(offer, executable), None
        costs = Costs(way, offer, executable.program, self._threads)
        if costs.has_forests and not (rows < MANY_ROWS and costs.forests_are_short(rows)):
            return None
        if (way, executable) not in self._frames:
            self._frames[way, executable] = 0
            frame = FrameWriter(way, offer).write(executable, costs)
            self._frames[way, executable] = self._linked.link(frame)
            image = Image(self._key, way.table, frame, costs.forests_are_short)
        frames[rows if costs.has_forests else slice(1, None)] = self._frames[way, executable]
        return image


@collection_paused()
def _generate() -> Module:
    from bitgrove.targets.cpu.fast_call.builtin import builtin_module

    return builtin_module()
