"""Categories and fill values, which scikit-learn keeps in arrays of any type."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import Symbol, Word, as_word


def plain_words(values: Iterable[Any]) -> list[Word]:
    words: list[Word] = []
    for value in values:
        is_plain = isinstance(value, np.generic) and value.dtype.kind in "biufU"
        word = value.item() if is_plain else as_word(value)
        if not is_plain and word is not value and is_nan(word):
            word = Symbol(f"NaT {len(words)}")  # an encoder lists each, but never matches one
        if not isinstance(word, Word):
            raise UnsupportedError(f"a category of type {type(word).__name__} is not supported")
        words.append(word)
    return words


def is_nan(word: Word) -> bool:
    return isinstance(word, float) and math.isnan(word)


def are_numbers(words: Iterable[Word]) -> bool:
    """Whether float64 tells them apart from each other and from their neighbours."""
    return all(isinstance(w, float) or (isinstance(w, int) and abs(w) < 2**53) for w in words)
