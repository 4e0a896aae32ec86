"""Coders: each turns a column's distinct values into the numbers that trees test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.trained import Categories
from bitgrove.inputs.tables.arrays import ObjectColumn, is_null
from bitgrove.inputs.tables.column import FLOAT64, Labels

_FLOAT32_INTEGERS = 1 << 24


@dataclass(frozen=True)
class Coder:
    numbers: Callable[[Sequence[Any]], NDArray[Any] | list[float]]  # one for each value
    fits_float32: bool = False
    needs_declared: bool = False  # whether categories that no row uses matter

    def meanings(self, labels: Labels, null: float | None) -> NDArray[np.float64]:
        """A number for each code, and then one for null."""
        numbers = np.array(self.numbers([*labels.values, null]), np.float64)
        if labels.codes is None:
            return numbers
        meanings = np.full(int(labels.codes.max(initial=0)) + 2, numbers[-1])
        meanings[labels.codes] = numbers[:-1]
        return meanings


def vocabulary(categories: Categories, refuses_unknown: bool) -> Coder:
    """Gives each value its position among the categories of training."""
    code_of: dict[Any, float] = {value: code for code, value in enumerate(categories)}

    def unknown(value: Any) -> float:
        if refuses_unknown and not is_null(value):
            raise InputError(f"has the category {value!r:.80}, which was not seen in training")
        return math.nan

    return Coder(
        lambda values: [code_of[v] if v in code_of else unknown(v) for v in values],
        fits_float32=len(categories) <= _FLOAT32_INTEGERS,
        needs_declared=refuses_unknown,
    )


def _as_numbers(values: Sequence[Any]) -> NDArray[Any]:
    column = ObjectColumn(np.fromiter(values, object, len(values)))
    (run,) = column.numbers(0, len(values), FLOAT64)
    return np.asarray(run.owner)


THEIR_VALUES = Coder(_as_numbers)
THEIR_CODES = Coder(lambda values: [*range(len(values) - 1), math.nan], needs_declared=True)
