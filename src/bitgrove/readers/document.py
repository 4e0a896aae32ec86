"""Checked access to a JSON or UBJSON file, with errors that say where the fault is."""

import array
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


class Document:
    """A value in a file. A fraction in JSON stays text until its precision is known."""

    __slots__ = ("path", "value")

    def __init__(self, value: Any, path: str = "") -> None:
        self.value = value
        self.path = path

    def refuse(self, complaint: str) -> NoReturn:
        raise ModelError(f"the model's {self.path.lstrip('.') or 'file'} {complaint}")

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> "Document":
        if key not in self:
            self.refuse(f"has no {key}")
        return Document(self.value[key], f"{self.path}.{key}")

    def get(self, key: str, default: object) -> "Document":
        return self[key] if key in self else Document(default, f"{self.path}.{key}")

    def items(self) -> list["Document"]:
        return [Document(item, f"{self.path}[{i}]") for i, item in enumerate(self._list(None))]

    def listed(self) -> "Document":
        """The list that it is, or a list of it alone."""
        return self if isinstance(self.value, list) else Document([self.value], self.path)

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.refuse("is not a string")
        return self.value

    def integer(self, low: int = 0, high: int = 2**31 - 1) -> int:
        """A whole number within inclusive bounds, which may be written as a string."""
        try:
            number = int(self.value if isinstance(self.value, int) else self.text())
        except ValueError:
            self.refuse("is not a whole number")
        if not low <= number <= high:
            self.refuse(f"is out of range: {number}, where the limits are {low} and {high:,}")
        return number

    def integers(self, count: int | None = None) -> NDArray[np.int64]:
        values = self._list(count)
        if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
            return values.astype(np.int64)
        try:
            return np.frombuffer(array.array("q", values), np.int64)
        except (TypeError, OverflowError):
            self.refuse("holds something other than 64-bit whole numbers")

    def doubles(self, count: int | None = None) -> NDArray[np.float64]:
        values = self._list(count)
        if isinstance(values, np.ndarray):
            with np.errstate(invalid="ignore"):
                return values.astype(np.float64)
        try:
            return np.fromiter(map(float, values), np.float64, len(values))
        except (TypeError, ValueError, OverflowError):
            self.refuse("holds something other than numbers")

    def singles(self, count: int | None = None) -> NDArray[np.float32]:
        """Numbers rounded once to float32, as if they had never been float64."""
        doubles = self.doubles(count)
        with np.errstate(over="ignore", invalid="ignore"):
            singles = doubles.astype(np.float32)
            if isinstance(self.value, np.ndarray):
                return singles
            # Rounding twice errs only where the first lands halfway between two float32 values.
            other = np.nextafter(singles, np.copysign(np.inf, doubles - singles).astype(np.float32))
            halfway = (singles.astype(np.float64) + other) / 2
        for i in np.flatnonzero((halfway == doubles) & np.isfinite(doubles)):
            exact, middle = Decimal(self.value[i]), Decimal(doubles[i])
            if exact != middle:
                singles[i] = (max if exact > middle else min)(singles[i], other[i])
        return singles

    def spare_doubles(self, key: str) -> NDArray[np.float64]:
        """A list that no prediction needs. If it is absent or damaged, it counts as empty."""
        try:
            return self[key].doubles()
        except ModelError:
            return np.zeros(0)

    def _list(self, count: int | None) -> Sequence[Any] | NDArray[Any]:
        if not isinstance(self.value, list | np.ndarray):
            self.refuse("is not a list")
        if count not in (None, len(self.value)):
            self.refuse(f"has {len(self.value)} entries, not {count}")
        return self.value


def parse_json(data: bytes) -> Document:
    return Document(load_json(_without_statistics(data), parse_float=str))


def load_json(data: bytes, parse_float: type = float) -> Any:
    limits.check_limit(_nesting(data), limits.MAX_NESTING, "levels of nesting")
    try:
        text = data.decode(errors="replace")
        return json.loads(text, parse_float=parse_float)
    except ValueError as error:
        raise ModelError(f"the model's JSON is truncated or damaged: {error}") from None


def _without_statistics(data: bytes) -> bytes:
    """Half of an XGBoost tree is never read. Emptying those lists halves the time and the peak."""
    has_vector_leaves = re.search(rb'"size_leaf_vector"\s*:\s*"(?!1")', data)
    unread = b"loss_changes|parents" + b"|base_weights" * (not has_vector_leaves)
    return re.sub(rb'("(?:%s)":\[)[-+.,0-9Ee]*\]' % unread, rb"\1]", data)


def _nesting(data: bytes) -> int:
    """How deep brackets go outside strings. The parser recurses that deep."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(2 * opens.astype(np.int8) - 1, dtype=np.int32).max(initial=0))
