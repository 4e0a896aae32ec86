"""Turns a table's columns, as text or typed, into the numbers that a model's kernel takes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.errors import InputError
from bitgrove.forest.forest import Split
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.batches.categories import Code, Words, code_with, encode
from bitgrove.inputs.batches.cells import MISSING, TRUTH, CellError, Spelling, shown
from bitgrove.inputs.batches.numbers import Numbers
from bitgrove.inputs.tables.decimals import decimals_as_floats

Columns = Mapping[int, Any]  # Arrow arrays by feature

_WORDS_FOR_NUMBERS = pa.array(sorted({*MISSING, *TRUTH, "inf", "-inf"}))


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


class Features:
    """Converts the batches of one table. What the first shows about it holds for the rest."""

    def __init__(
        self,
        trained: TrainedModel,
        spelling: Spelling | None = None,
        categorical: Collection[int] | None = None,
    ) -> None:
        self.trained, self.spelling, self.categorical = trained, spelling, categorical
        self.numbers = Numbers(spelling or Spelling())
        self._codes: dict[int, Code] | None = None

    def convert(self, columns: Columns, rows: int) -> Any:
        """A record batch for the model `for_codes`."""
        if self._codes is None:
            self._codes = self._choose_codes(columns)
        codes, plain = self._codes, {at: _plain(column) for at, column in columns.items()}
        self.numbers.learn(c for at, c in plain.items() if at not in codes and _is_text(c))
        converted, faults = [pa.nulls(rows, pa.float64())] * self.trained.n_inputs, []
        for at, column in plain.items():
            try:
                if at in codes and not pa.types.is_nested(column.type):
                    converted[at] = encode(column, codes[at], at)
                else:
                    converted[at] = self._as_numbers(column, columns[at].type, at)
            except CellError as fault:
                faults.append(fault)
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        return pa.record_batch(converted, names=[str(at) for at in range(len(converted))])

    def unknown_categories(self) -> dict[int, object]:
        """For each feature that has met categories that training did not, the first."""
        lists = {at: code for at, code in (self._codes or {}).items() if isinstance(code, Words)}
        return {at: w.first_unknown for at, w in lists.items() if w.first_unknown is not None}

    def _as_numbers(self, column: Any, stored: Any, feature: int) -> Any:
        type, types = column.type, pa.types
        if types.is_dictionary(stored) and not self.trained.rules.categories_as_values:
            raise CellError("holds categories, but the model has no list to match", 0, feature)
        if _is_text(column):
            if self.trained.categories.get(feature, ()) is None:
                _refuse_words(column, feature)
            return self.numbers.parse(column, feature)
        if types.is_decimal(type):
            return decimals_as_floats(column)
        if types.is_null(type):
            return column.cast(pa.float64())
        if types.is_integer(type) or types.is_floating(type) or types.is_boolean(type):
            return column
        raise CellError(f"holds {type}, where the model expects numbers", 0, feature)

    def _choose_codes(self, columns: Columns) -> dict[int, Code]:
        trained = self.trained
        if trained.preprocessing:
            coders = trained.preprocessing.coders
            return {at: code_with(coder, self.spelling) for at, coder in coders.items()}
        lists = trained.categories
        if trained.categories_in_order:
            places = sorted(self._categorical(columns, len(trained.categories_in_order)))
            lists = dict(zip(places, trained.categories_in_order, strict=True))
        unknown = None if trained.rules.unknown_category == "error" else math.nan
        return {at: Words(words, self.spelling, unknown) for at, words in lists.items() if words}

    def _categorical(self, columns: Columns, count: int) -> Collection[int]:
        """For a model that has its lists of categories in order, but not whose each is."""
        forest = self.trained.forest
        tested = set(forest.feature[forest.split >= Split.MEMBER].tolist())
        labelled = {at for at, column in columns.items() if self._holds_labels(column)}
        readings = [labelled | tested, labelled, tested]
        for reading in readings if self.categorical is None else [set(self.categorical)]:
            if len(reading) == count:
                return reading
        raise InputError(
            f"the model was trained with {count} categorical columns, and does not record which; "
            "name them all with --categorical"
        )

    def _holds_labels(self, column: Any) -> bool:
        if self.spelling:
            return _is_mostly_words(column)
        return pa.types.is_dictionary(column.type) or _is_text(_plain(column))


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_string_view(column.type) or pa.types.is_large_string(column.type):
        return column.cast(pa.string())
    return column


def _refuse_words(text: Any, feature: int) -> None:
    """Even NA, which may be one of the categories."""
    is_word = pc.invert(pc.match_substring_regex(text, r"^\s*(\d+([.,]0*)?)?\s*$"))
    if (row := pc.index(is_word, True).as_py()) >= 0:
        raise CellError(
            f"{shown(text[row].as_py())} cannot be looked up, since the model's file stores these "
            "categories damaged; give their codes, or train with a newer library",
            row,
            feature,
        )


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type))


def _is_mostly_words(column: Any) -> bool:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.drop_null()))
    text = text.filter(pc.invert(pc.is_in(text, _WORDS_FOR_NUMBERS)))
    numbers = pc.match_substring_regex(text, r"^[+\-\x{2212}]?[\d.,'\s]+(e[+-]?\d+)?$")
    return bool(2 * (pc.sum(numbers).as_py() or 0) < len(text))
