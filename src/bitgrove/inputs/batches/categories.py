"""Turns a column of categories into the codes of training."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.forest.preprocessing.coders import UNKNOWN, Coder, Vocabulary
from bitgrove.inputs.batches.cells import MISSING, TRUTH, CellError, Spelling, shown

Code = Callable[[Any], float | None]  # gives None for a value that it refuses


def encode(column: Any, code: Code, feature: int) -> Any:
    """Calls `code` once for each distinct value."""
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    codes = [code(value) for value in values]
    if None in codes:
        first = codes.index(None)
        reason = f"{shown(values[first])} is not among the categories that the model was trained on"
        raise CellError(reason, pc.index(encoded.indices, first).as_py(), feature)
    return pa.array(codes, pa.float64()).take(encoded.indices)


class Words:
    """Codes a value by its position in a list. The list comes first, so NA can be a category."""

    def __init__(
        self, words: Sequence[object], spelling: Spelling | None, unknown: float | None
    ) -> None:
        self.spelling, self.unknown = spelling, unknown
        self.positions = {word: float(position) for position, word in enumerate(words)}
        self.first_unknown: object = None

    def __call__(self, value: Any) -> float | None:
        for reading in self._readings(value):
            if reading in self.positions:
                return self.positions[reading]
            if reading is None or reading != reading:
                return math.nan
        if self.first_unknown is None:
            self.first_unknown = value
        return self.unknown

    def _readings(self, value: Any) -> list[object]:
        if self.spelling is None or not isinstance(value, str):
            return [value]
        text = value.strip()
        readings: list[object] = [value, text]
        if text.lower() in MISSING:
            return [*readings, None]
        if text.lower() in TRUTH:
            return [*readings, TRUTH[text.lower()]]
        with suppress(ValueError):
            readings.append(int(text))
        # With three digits after it, a comma may only group thousands.
        with suppress(ValueError):
            readings.append(float(text if text[-4:-3] == "," else text.replace(",", ".")))
        return readings


def code_with(coder: Coder, spelling: Spelling | None) -> Code:
    if isinstance(coder, Vocabulary):
        return Words(coder.words, spelling, UNKNOWN)
    if spelling and spelling.padded:
        return lambda value: coder.code(value.strip())
    return coder.code
