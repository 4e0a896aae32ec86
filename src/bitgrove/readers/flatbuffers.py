"""Checked reading of FlatBuffers. Fields are known by their position in the schema."""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.errors import ModelError

# Offsets may point at the same bytes, so a small file could otherwise claim any amount of work.
_READS_OF_EACH_BYTE = 8


class FlatBuffer:
    def __init__(self, data: bytes | memoryview) -> None:
        self.data = data
        self._allowance = _READS_OF_EACH_BYTE * len(data) + 2**16

    def claim(self, at: int, size: int) -> None:
        if not 0 <= at <= at + size <= len(self.data):
            raise ModelError(f"the model is truncated or damaged: no {size:,} bytes at {at:,}")
        self._allowance -= size
        if self._allowance < 0:
            raise ModelError("the model is damaged: its parts overlap")

    def number(self, code: str, at: int) -> Any:
        self.claim(at, struct.calcsize(code))
        return struct.unpack_from("<" + code, self.data, at)[0]

    def follow(self, at: int) -> int:
        return at + int(self.number("I", at))

    def root(self) -> "FlatTable":
        return FlatTable(self, self.follow(0))


class FlatTable:
    def __init__(self, buffer: FlatBuffer, at: int) -> None:
        self._buffer, self._at = buffer, at
        self._layout = at - buffer.number("i", at)
        self._n_fields = buffer.number("H", self._layout) // 2 - 2

    def number(self, field: int, code: str, default: float = 0) -> Any:
        at = self._find(field)
        return default if at is None else self._buffer.number(code, at)

    def table(self, field: int) -> "FlatTable":
        if (at := self._find(field)) is None:
            raise ModelError("the model is damaged: a part of it is absent")
        return FlatTable(self._buffer, self._buffer.follow(at))

    def array(self, field: int, dtype: DTypeLike) -> NDArray[Any]:
        """A view of the file, which is empty if the field is absent."""
        start, count = self._vector(field, np.dtype(dtype).itemsize)
        return np.frombuffer(self._buffer.data, dtype, count, start)

    def text(self, field: int) -> str:
        return self.array(field, np.uint8).tobytes().decode(errors="replace")

    def tables(self, field: int) -> list["FlatTable"]:
        start, count = self._vector(field, 4)
        places = range(start, start + 4 * count, 4)
        return [FlatTable(self._buffer, self._buffer.follow(at)) for at in places]

    def _vector(self, field: int, item_size: int) -> tuple[int, int]:
        if (at := self._find(field)) is None:
            return 0, 0
        at = self._buffer.follow(at)
        count = self._buffer.number("I", at)
        self._buffer.claim(at + 4, count * item_size)
        return at + 4, count

    def _find(self, field: int) -> int | None:
        offset = field < self._n_fields and self._buffer.number("H", self._layout + 4 + 2 * field)
        return self._at + offset if offset else None
