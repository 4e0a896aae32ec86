"""Turns a file's columns, as text or typed, into the numbers that a model's kernel takes."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.forest.preprocessing.coders import Symbol, as_word
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.batches.cells import MISSING, TRUTH, CellError, Spelling
from bitgrove.inputs.batches.numbers import Numbers
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.coders import REFUSED, ColumnCoder, Damaged, OwnValues
from bitgrove.inputs.columns.arrow import as_floats, classify, is_dictionary, is_string, values_of
from bitgrove.inputs.columns.base import Description, Holds
from bitgrove.inputs.names import shown

_WORDS_FOR_NUMBERS = pa.array(sorted({*MISSING, *TRUTH, "inf", "-inf"}))
_UNSEEN = "is not among the categories that the model was trained on"
_REASONS: dict[type, str] = {
    Damaged: "cannot be looked up, since the model's file stores these categories damaged; "
    "give their codes, or train with a newer library",
    OwnValues: "is not a number, nor a time in nanoseconds",
}


def for_codes(trained: TrainedModel) -> TrainedModel:
    """The same model, for columns that are in order and already coded."""
    preprocessing = trained.preprocessing and replace(trained.preprocessing, coders={})
    return replace(
        trained,
        feature_names=None,
        categories={},
        categories_in_order=None,
        preprocessing=preprocessing,
    )


class BatchConverter:
    """Converts the batches of one table. What the first shows about it holds for the rest."""

    def __init__(
        self,
        binder: Binder,
        spelling: Spelling | None,
        spell: Callable[[int], str],
        categorical: Collection[int] | None = None,
    ) -> None:
        self.binder, self.spelling = binder, spelling
        self.spell, self.categorical = spell, categorical
        self.numbers = Numbers(spelling or Spelling())
        self.first_unknown: dict[int, object] = {}  # by feature, a category that training lacked
        self._coders: dict[int, ColumnCoder] | None = None

    def convert(self, columns: Mapping[int, Any], rows: int) -> Any:
        """A record batch for the model `for_codes`, from an Arrow array for each feature."""
        if self._coders is None:
            described = {at: self._describe(column, at) for at, column in columns.items()}
            self._coders = self.binder.coders(
                described, spell=self.spell, categorical=self.categorical
            )
        plain = {at: _plain(column) for at, column in columns.items()}
        # Text in a numeric feature is the file's to spell, even if it has a dictionary.
        coders = {
            at: coder
            for at, coder in self._coders.items()
            if not isinstance(coder, OwnValues) or classify(plain[at].type)[0] is Holds.SYMBOLS
        }
        self.numbers.learn(c for at, c in plain.items() if at not in coders and is_string(c.type))
        converted, faults = [pa.nulls(rows, pa.float64())] * self.binder.width, []
        for at, column in plain.items():
            try:
                if at in coders and not pa.types.is_nested(column.type):
                    converted[at] = self._as_codes(column, coders[at], at)
                else:
                    converted[at] = self._as_numbers(column, at)
            except CellError as fault:
                faults.append(fault)
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        return pa.record_batch(converted, names=[str(at) for at in range(len(converted))])

    def _describe(self, column: Any, feature: int) -> Description:
        """All of a text file is text, so its cells must show which columns hold words."""
        trained = self.binder.trained
        if self.spelling and (lists := trained.categories_in_order):
            # Words in a feature that never held codes, such as "12 kg", are faulty numbers.
            top, _ = trained.code_ranges.get(feature, (math.inf, False))
            held_codes = not trained.code_ranges or top < max(map(len, lists))
            is_text = held_codes and _is_mostly_words(column)
            return Description(Holds.TEXT if is_text else Holds.NUMBERS)
        return Description(classify(column.type)[0], column.type)

    def _as_numbers(self, column: Any, feature: int) -> Any:
        if is_string(column.type):
            return self.numbers.parse(column, feature)
        holds, stored = classify(column.type)
        if holds not in (Holds.NUMBERS, Holds.NOTHING):
            raise CellError(f"holds {column.type}, where the model expects numbers", 0, feature)
        return as_floats(column) if stored is None else column

    def _as_codes(self, column: Any, coder: ColumnCoder, feature: int) -> Any:
        """Each distinct value is coded once."""
        if pa.types.is_null(column.type):
            column = column.cast(pa.string())
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        values = values_of(encoded.dictionary)
        codes = [self._code(value, coder, feature) for value in values]
        if REFUSED in codes:
            first = codes.index(REFUSED)
            reason = f"{shown(values[first])} {_REASONS.get(type(coder), _UNSEEN)}"
            raise CellError(reason, pc.index(encoded.indices, first).as_py(), feature)
        return pa.array(codes, pa.float64()).take(encoded.indices)

    def _code(self, value: Any, coder: ColumnCoder, feature: int) -> float:
        if isinstance(coder, Damaged):
            return _code_in_damaged(value, coder)
        if not coder.words:
            return coder.code(value.strip() if self.spelling and self.spelling.padded else value)
        # The model's list comes first, so NA can be a category.
        for reading in _readings(value) if self.spelling else [as_word(value)]:
            if reading in coder.positions:
                return coder.positions[reading]
            if reading is None or reading != reading:
                return math.nan
        self.first_unknown.setdefault(feature, value)
        return coder.unknown


def _readings(cell: Any) -> Iterator[object]:
    """The values that a cell of text may spell, the likeliest first."""
    yield cell
    yield (text := cell.strip())
    if text.lower() in MISSING or text.lower() in TRUTH:
        yield TRUTH.get(text.lower())
    with suppress(ValueError):
        yield int(text)
    with suppress(ValueError):  # with three digits after it, a comma may only group thousands
        yield float(text if text[-4:-3] == "," else text.replace(",", "."))
    with suppress(ValueError, OverflowError):
        yield as_word(datetime.fromisoformat(text))
    yield Symbol(re.sub(r"\.0(?=[,)\]])", "", text))  # an interval


def _code_in_damaged(value: Any, coder: Damaged) -> float:
    """Digits are a code. NA is not missing, since it may be one of the words that were lost."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float) else coder.code(value)
    if re.fullmatch(r"\s*(\d+([.,]0*)?)?\s*", value, re.ASCII):
        return float(value.strip().replace(",", ".") or "nan")
    return max(coder.code(value), coder.code(value.strip()))


def _plain(column: Any) -> Any:
    if is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if is_string(column.type) else column


def _is_mostly_words(column: Any) -> bool:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.drop_null()))
    text = text.filter(pc.invert(pc.is_in(text, _WORDS_FOR_NUMBERS)))
    numbers = pc.match_substring_regex(text, r"^[+\-\x{2212}]?[\d.,'\s]+(e[+-]?\d+)?$")
    return bool(2 * (pc.sum(numbers).as_py() or 0) < len(text))
