"""Codes a Pipeline's columns for an estimator that has categories of its own."""

import math
from collections.abc import Mapping

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import UNKNOWN, Coder, Vocabulary, Word
from bitgrove.forest.preprocessing.steps import LookUp
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.words import are_numbers, is_nan


def code_columns(coders: Mapping[int, Coder], flow: Flow) -> None:
    if coders:
        flow.join([_coded(coders.get(k), flow.branch([k])) for k in range(len(flow.origins))])


def _coded(coder: Coder | None, column: Flow) -> Flow:
    [origin], [levels] = column.origins, column.levels
    if coder is None:
        return column
    if isinstance(coder, Vocabulary):
        words: list[Word] = [w for w in coder.words if w is not None and not is_nan(w)]
        words += [math.nan, *[None] * (not are_numbers(words) or None in coder.words)]
        return column.compute(LookUp(column.categories(0, words), coder.codes(words), UNKNOWN))
    # A hash needs the text itself, so the steps before it work on hashes.
    if origin is not None:
        column.text.hashes[origin] = coder
        return column.compute()
    if levels is None:
        raise UnsupportedError("CatBoost takes a computed column as a category, but no encoder's")
    whole = np.unique(levels[np.isfinite(levels) & (levels == np.floor(levels))])
    return column.compute(LookUp(whole, coder.codes([*map(int, whole)]), math.nan))
