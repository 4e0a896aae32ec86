"""One code for a column that some members of a composite hash, and others look up in a list."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.preprocessing.coders import TextHash, Word, as_word
from bitgrove.forest.preprocessing.operations import Operations
from bitgrove.forest.preprocessing.steps import Column, LookUp, Step
from bitgrove.lazy import cached_property

_FIRST_WORD = 2.0**32  # above every hash


@dataclass(frozen=True, eq=False)
class WordOrHash(TextHash):
    """A code above all hashes for each of its words, and the hash of any other value."""

    words: tuple[Word, ...]

    def code(self, value: object) -> float:
        known = self._codes.get(as_word(value))
        return super().code(value) if known is None else known

    @cached_property
    def _codes(self) -> dict[object, float]:
        codes: dict[object, float] = {w: _FIRST_WORD + k for k, w in enumerate(self.words)}
        # A kernel reads a hashed column's integers as their digits.
        return {str(int(w)): code for w, code in codes.items() if isinstance(w, Integral)} | codes


@dataclass(frozen=True, eq=False)
class Substitute(Step):
    """In one column, each key becomes its value, and other numbers stay as they are."""

    keys: NDArray[np.float64]
    values: NDArray[np.float64]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        ((found, dtype),) = self._look_up.apply(ops, columns)
        is_other = ops.apply(np.equal, found, np.float64(math.inf))
        return [Column(ops.where(is_other, columns[0].values, found), dtype)]

    def width(self, given: int, limit: int) -> int:
        return self._look_up.width(given, limit)

    @property
    def _look_up(self) -> LookUp:
        return LookUp(self.keys, self.values, math.inf)
