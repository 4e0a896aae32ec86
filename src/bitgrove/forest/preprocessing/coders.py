"""Coders turn a column's distinct values into numbers. All work on rows is left to the steps."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.preprocessing.cityhash import city_hash
from bitgrove.lazy import cached_property

UNKNOWN = -1.0


@dataclass(frozen=True)
class Symbol:
    """A date, a duration or an interval as a category. Equal values have the same text."""

    text: str

    def __str__(self) -> str:
        return self.text


Word = str | int | float | bool | Symbol | None


def as_word(value: Any) -> Any:
    """A time or an interval as a `Symbol`, and a missing time as NaN. Any other value is itself."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        if value != value:
            return math.nan
        value = getattr(value, "asm8", value)  # pandas' nanoseconds, in UTC
        if isinstance(value, datetime.timedelta | np.timedelta64):
            return Symbol(f"{np.timedelta64(value) / np.timedelta64(1, 's')} s")
        if getattr(value, "tzinfo", None):
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return Symbol(str(np.datetime_as_string(np.datetime64(value), "auto")))
    if hasattr(value, "closed_left"):  # pandas' Interval
        left, right = (str(as_word(end)).removesuffix(".0") for end in (value.left, value.right))
        return Symbol(f"{'(['[value.closed_left]}{left}, {right}{')]'[value.closed_right]}")
    return value


class Coder:
    def code(self, value: object) -> float:
        raise NotImplementedError

    def codes(self, values: Sequence[object]) -> NDArray[np.float64]:
        return np.fromiter(map(self.code, values), np.float64, len(values))


@dataclass(frozen=True, eq=False)
class Vocabulary(Coder):
    """A word's position, or `UNKNOWN`. NaN stays NaN, and None is a word like any other."""

    words: tuple[Word, ...]
    none_is_nan: bool = False

    def code(self, value: object) -> float:
        value = as_word(value)
        if isinstance(value, float | np.floating) and math.isnan(value):
            return math.nan
        if value is None and self.none_is_nan:
            return math.nan
        return self._positions.get(value, UNKNOWN)

    @cached_property
    def _positions(self) -> dict[object, float]:
        return {word: float(position) for position, word in enumerate(self.words)}


@dataclass(frozen=True, eq=False)
class TextHash(Coder):
    """The low 32 bits, signed, of the hash of a string or an integer's digits. Else NaN."""

    def code(self, value: object) -> float:
        if isinstance(value, Integral | np.bool_):
            value = str(int(value))
        if isinstance(value, str):
            value = value.encode(errors="surrogatepass")
        return _signed_hash(value) if isinstance(value, bytes) else math.nan


@lru_cache(maxsize=2**16)
def _signed_hash(text: bytes) -> float:
    return float((city_hash(text) + 2**31) % 2**32 - 2**31)
