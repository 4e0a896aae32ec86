"""Universal Binary JSON. Arrays of one numeric type become NumPy views of the file."""

import struct
from typing import Any, NoReturn

import numpy as np

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.readers.document import Document

_INTEGERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q"}
_NUMBERS = {
    marker: struct.Struct(code) for marker, code in (_INTEGERS | {b"d": ">f", b"D": ">d"}).items()
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(data: bytes) -> Document:
    parser = _Parser(data)
    value = parser.value(parser.marker(), depth=0)
    if parser.at != len(data):
        parser.refuse("data after its end")
    return Document(value)


class _Parser:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def refuse(self, fault: str) -> NoReturn:
        raise ModelError(f"the model's UBJSON is damaged: {fault}, at byte {self.at:,}")

    def claim(self, size: int) -> int:
        """Moves past `size` bytes, and says where they start."""
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise ModelError(f"the model's UBJSON is truncated after {len(self.data):,} bytes")
        return start

    def marker(self) -> bytes:
        return self.data[self.claim(1) : self.at]

    def accept(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.at)
        self.at += found
        return found

    def number(self, marker: bytes) -> Any:
        layout = _NUMBERS[marker]
        return layout.unpack_from(self.data, self.claim(layout.size))[0]

    def length(self) -> int:
        marker = self.marker()
        if marker not in _INTEGERS or (length := self.number(marker)) < 0:
            self.refuse("an invalid length")
        return int(length)

    def string(self, size: int) -> str:
        return self.data[self.claim(size) : self.at].decode(errors="replace")

    def value(self, marker: bytes, depth: int) -> Any:
        if marker in _NUMBERS:
            return self.number(marker)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in b"SHC":
            return self.string(1 if marker == b"C" else self.length())
        if marker in b"[{":
            limits.check_limit(depth + 1, limits.MAX_NESTING, "or more levels of nesting")
            return self.container(marker == b"{", depth + 1)
        return self.refuse(f"the unknown type {marker!r}")

    def container(self, is_object: bool, depth: int) -> Any:
        item_type = self.marker() if self.accept(b"$") else None
        count = self.length() if self.accept(b"#") else None
        # Items of no bytes would let a tiny file claim any amount of memory.
        if item_type is not None and (count is None or item_type in _CONSTANTS):
            self.refuse("a typed container without a count or without contents")
        if item_type in _NUMBERS and count is not None and not is_object:
            layout = _NUMBERS[item_type]
            return np.frombuffer(self.data, layout.format, count, self.claim(count * layout.size))
        keys: list[str] = []
        items: list[Any] = []
        end = b"}" if is_object else b"]"
        while not (self.accept(end) if count is None else len(items) == count):
            if is_object:
                keys.append(self.string(self.length()))
            items.append(self.value(item_type or self.marker(), depth))
        return dict(zip(keys, items, strict=True)) if is_object else items
