"""A saved model's fast calls in the disk cache, so that a later process needs no compiler for them.

An index lists them. Each is a pickle of its words, which is trusted as far as cached code is. A
large array is an entry of its own, named after its contents, and is mapped.
"""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bitgrove.loops.machine import CACHE_LINE as ALIGNMENT
from bitgrove.runtime import jit
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.cache import HEADER_BYTES, DiskCache
from bitgrove.runtime.fast_call import (
    MOST_WAYS,
    Image,
    LinkedCall,
    Object,
    Table,
    builtin_code,
    known_results,
)
from bitgrove.runtime.forms import Memo
from bitgrove.runtime.toolchain import LOCK, host_description
from bitgrove.runtime.versions import code_version

_MAPPED_BYTES = 1 << 15
_MOST_LISTED = 256
_LEAD = ALIGNMENT - HEADER_BYTES  # before an array, so that it starts on a cache line


class _Listed(NamedTuple):
    method: str
    container: str  # the name of the argument's type
    counts: frozenset[int]  # of rows
    arena: int  # bytes
    key: str


class Images:
    """`outline` is what the model needs to know of itself; None until something has been kept."""

    def __init__(self, disk: DiskCache, file: bytes, settings: object) -> None:
        host = host_description()
        recipe = (
            code_version(),
            sys.version,
            host.name,
            host.triple,
            sorted(host.features),
            settings,
        )
        self._disk, self._key = disk, _key_of(repr(recipe).encode(), file)
        self.outline, self._unread = self._index()
        self._calls: dict[str, LinkedCall] = {}
        self._arena = 0

    def keep(self, method: str, X: object, image: Image, counts: Iterable[int]) -> None:
        """Of processes that write the index at once, one may be lost. A later one adds it again."""
        stream = io.BytesIO()
        with suppress(pickle.PicklingError, AttributeError):  # say, X is of a local class
            _Pickler(stream, self._disk).dump(image[:-1])
            self._disk.put(key := _key_of(stream.getvalue()), stream.getvalue())
            own = _Listed(
                method, type(X).__name__, frozenset(filter(image.pays, counts)), ARENA.size, key
            )
            others = [each for each in self._index()[1] if each[:3] != own[:3]]
            self._disk.put(self._key, pickle.dumps((self.outline, [own, *others][:_MOST_LISTED])))

    def find(self, method: str, X: Any) -> tuple[Any, Callable[[Any, int], Any] | None]:
        """The answer, and the builtin that gave it; or None for both."""
        counts = {
            1,
            len(X) if isinstance(X, list | tuple) or (type(X) is np.ndarray and X.ndim) else 1,
        }
        candidates = [
            x for x in self._unread if x[:2] == (method, type(X).__name__) and x.counts & counts
        ]
        for listed in [None, *sorted(candidates, key=lambda x: max(counts) not in x.counts)]:
            if listed:
                self._read(listed)
            if ARENA.size < self._arena:
                ARENA.grow(self._arena - ARENA.size)
            if (call := self._calls.get(method)) and (
                answer := call.answer(X, ARENA.start)
            ) is not None:
                return answer, call.answer
        return None, None

    def _index(self) -> tuple[Any, list[_Listed]]:
        content = self._disk.get(self._key)
        return pickle.loads(content) if content else (None, [])

    def _read(self, listed: _Listed) -> None:
        with LOCK, suppress(LookupError, ImportError, AttributeError):
            if listed not in self._unread:
                return
            self._unread = [each for each in self._unread if each is not listed]
            if not (content := self._disk.get(listed.key)):
                return
            builtin, way, frame = _Unpickler(io.BytesIO(content), self._disk).load()
            code = builtin_code(builtin, jit.not_kept)
            call = self._calls.setdefault(listed.method, LinkedCall(code, None))
            if call.n_ways < MOST_WAYS:
                call.add_way(way)[[*listed.counts]] = call.link(frame)
                self._arena = max(self._arena, listed.arena)


def _key_of(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, disk: DiskCache) -> None:
        super().__init__(stream)
        self._disk = disk

    def reducer_override(self, value: Any) -> Any:
        """A memo keeps what it knows, and declines the rest: learning would take the compiler."""
        if isinstance(value, Memo):
            results = known_results(value)
            return Table, ([Object(results), Object(results.__getitem__)],)
        return NotImplemented

    def persistent_id(self, value: Any) -> Any:
        """Vectors may be loaded a little beyond a table's end, so room follows it."""
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            return None
        content: bytes | str = value.tobytes()
        if value.nbytes >= _MAPPED_BYTES:
            padded = bytes(_LEAD) + value.tobytes() + bytes(ALIGNMENT)
            if self._disk.mapped(content := _key_of(padded)) is None:
                self._disk.put(content, padded)
        return value.dtype.str, value.shape, content


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, disk: DiskCache) -> None:
        super().__init__(stream)
        self._disk = disk

    def persistent_load(self, identity: Any) -> Any:
        dtype, shape, content = identity
        if isinstance(content, bytes):
            memory = np.zeros(len(content) + 2 * ALIGNMENT, np.uint8)
            start = -memory.ctypes.data % ALIGNMENT
            memory[start : start + len(content)] = np.frombuffer(content, np.uint8)
            return np.ndarray(shape, dtype, memory.data, start)
        if (mapped := self._disk.mapped(content)) is None:
            raise LookupError("the disk cache no longer has a table")
        return np.ndarray(shape, dtype, mapped, _LEAD)
