"""Column coders: each turns a column's distinct values into the numbers that trees test.

They are values, so a kernel that codes a column twice in one way does the work once.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.preprocessing.coders import UNKNOWN, Coder, Symbol, Vocabulary, as_word
from bitgrove.forest.trained import Categories
from bitgrove.inputs.columns.arrays import is_null
from bitgrove.inputs.columns.base import ColumnReader, Holds, Labels
from bitgrove.inputs.names import shown
from bitgrove.lazy import cached_property

# The code of a value that may not be scored. Coders do not raise, since a kernel shows them the
# labels of all its columns at once.
REFUSED = -float(np.finfo(np.float64).max)

_FLOAT32_INTEGERS = 1 << 24
# What CatBoost takes for a number, and for a missing one.
_NUMBER = re.compile(r" *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NO_NUMBER = re.compile(
    r"|-|-?(nan|NaN|1\.#IND|1\.#QNAN)|NAN|N[Aa]|na|#?N/A|n/a|#NA|#N/A N/A|NULL|[Nn](ull|one)"
)


class ColumnCoder:
    words: Sequence[Any] = ()  # the values that it knows
    unknown = math.nan  # the code of any other
    refuses = False  # whether any value is `REFUSED`
    needs_declared = False  # whether categories that no row uses matter

    def code(self, value: Any) -> float:
        raise NotImplementedError

    def __call__(self, values: Sequence[Any]) -> NDArray[np.float64]:
        return np.fromiter(map(self.code, values), np.float64, len(values))

    def meanings(self, labels: Labels, column: ColumnReader) -> NDArray[np.float64]:
        """A number for each code of a chunk, and then one for null."""
        is_declared = column.holds is Holds.CATEGORIES and labels.codes is None
        numbers = np.empty(len(labels.values) + 1)
        numbers[:-1] = self._declared(labels.values) if is_declared else self(labels.values)
        numbers[-1] = self.code(column.null)
        if self.refuses and REFUSED in numbers:
            refused = labels.values[int(np.argmax(numbers == REFUSED))]
            raise InputError(self.complaint(shown(refused)))
        if labels.codes is None:
            return numbers
        meanings = np.full(int(labels.codes.max(initial=0)) + 2, numbers[-1])
        meanings[labels.codes] = numbers[:-1]
        return meanings

    def complaint(self, value: str = "") -> str:
        """What is wrong with a column that has a refused value, which a kernel cannot name."""
        subject = f"the category {value}, which" if value else "a category that"
        return f"has {subject} was not seen in training"

    def _declared(self, labels: Sequence[Any]) -> NDArray[Any]:
        """The codes of a categorical column's own list of categories."""
        return self(labels)

    @property
    def fits_float32(self) -> bool:
        return 0 < len(self.words) <= _FLOAT32_INTEGERS

    @property
    def expects_text(self) -> bool:
        return any(isinstance(word, str) for word in self.words[:1])

    @cached_property
    def knows_symbols(self) -> bool:
        return any(isinstance(word, Symbol) for word in self.words)

    @cached_property
    def positions(self) -> Mapping[Any, float]:
        return {word: float(position) for position, word in enumerate(self.words)}


@dataclass(frozen=True)
class ByValue(ColumnCoder):
    """A value's position among the categories of training."""

    words: Categories = field(hash=False)
    refuses: bool = True

    def __post_init__(self) -> None:
        if self.refuses:
            vars(self).update(unknown=REFUSED, needs_declared=True)

    def code(self, value: Any) -> float:
        code = self.positions.get(as_word(value))
        return code if code is not None else math.nan if is_null(value) else self.unknown

    def __call__(self, values: Sequence[Any]) -> NDArray[np.float64]:
        known = self.positions  # which most values are, and need no call
        return np.array([known[v] if v in known else self.code(v) for v in values], np.float64)


@dataclass(frozen=True)
class Damaged(ColumnCoder):
    """Matches what is left of a list that XGBoost stored before 3.4.

    It counted a pandas column's words in characters, and kept that many bytes. So Berlin, São Paulo
    and Zürich leave "BerlinSão PauloZüri" with the offsets 0, 6, 15 and 21: two whole words, and
    the start and length of a third. An Arrow column was counted in bytes and is whole, but the file
    does not say which it had. A word matches if the two readings give it just one code.
    """

    text: bytes = b""
    offsets: tuple[int, ...] = (0,)

    unknown = REFUSED
    refuses = needs_declared = expects_text = True

    def complaint(self, value: str = "") -> str:
        return (
            f"has {value or 'a category'} beyond what is left of a list that was stored damaged; "
            "pass the codes of training as numbers, or train with a newer library"
        )

    def code(self, value: Any) -> float:
        if not isinstance(value, str):
            return math.nan if is_null(value) else REFUSED
        whole, starts = self._remains
        codes = set(whole.get(value, ()))
        if not codes:
            # A word that is lost altogether could be any of its length, so it only casts doubt.
            alike = [
                k for k, (start, n) in starts.items() if n == len(value) and value.startswith(start)
            ]
            codes = set(alike) if any(starts[k][0] for k in alike) else codes
        return float(codes.pop()) if len(codes) == 1 else REFUSED

    @property
    def whole_words(self) -> list[str]:
        return list(self._remains[0])

    def _declared(self, labels: Sequence[Any]) -> NDArray[Any]:
        """A list that would be damaged in just this way is that of training."""
        if all(isinstance(label, str) for label in labels):
            offsets = tuple(accumulate(map(len, labels), initial=0))
            text = "".join(labels).encode(errors="replace")
            if offsets == self.offsets and text.startswith(self.text):
                return np.arange(len(labels))
        return self(labels)

    @cached_property
    def _remains(self) -> tuple[dict[str, set[int]], dict[int, tuple[str, int]]]:
        """The codes of whole words, and by code the start and length of the others."""
        spans, characters = list(pairwise(self.offsets)), self.text.decode(errors="ignore")
        whole: dict[str, set[int]] = {}
        starts = {}
        for code, (start, stop) in enumerate(spans):
            if stop <= len(characters):
                whole.setdefault(characters[start:stop], set()).add(code)
            else:
                starts[code] = characters[start:], stop - start
        by_bytes = [self.text[start:stop].decode(errors="replace") for start, stop in spans]
        if "\ufffd" not in "".join(by_bytes):
            for code, word in enumerate(by_bytes):
                whole.setdefault(word, set()).add(code)
        return whole, starts


@dataclass(frozen=True)
class Preprocessed(ColumnCoder):
    """The coder of a Pipeline or of CatBoost, whose own steps deal with what is unknown."""

    coder: Coder

    unknown = UNKNOWN

    def __post_init__(self) -> None:
        vars(self)["words"] = self.coder.words if isinstance(self.coder, Vocabulary) else ()

    def code(self, value: Any) -> float:
        return self.coder.code(value)


@dataclass(frozen=True)
class OwnValues(ColumnCoder):
    """The numbers that a column's values are. One that `parses` reads them as CatBoost does."""

    parses: bool = False

    refuses = True

    def complaint(self, value: str = "") -> str:
        hint = f": {value}" * bool(value) + "; times must be in nanoseconds" * self.parses
        return f"holds text or times, where the model expects numbers{hint}"

    def code(self, value: Any) -> float:
        if is_null(value):
            return math.nan
        if isinstance(value, np.datetime64 | np.timedelta64):
            is_count = self.parses and np.datetime_data(value.dtype) == ("ns", 1)
            return float(value.astype(np.int64)) if is_count else REFUSED
        if self.parses and isinstance(value, str | bytes):
            text = value if isinstance(value, str) else value.decode(errors="replace")
            if _NO_NUMBER.fullmatch(text):
                return math.nan
            return float(text) if _NUMBER.fullmatch(text) else REFUSED
        try:
            return float(value) if isinstance(value, Real | Decimal | np.bool_) else REFUSED
        except OverflowError:
            return REFUSED


@dataclass(frozen=True)
class OwnCodes(ColumnCoder):
    """The codes that a column itself gives its categories."""

    needs_declared = True

    def code(self, value: Any) -> float:
        return math.nan

    def _declared(self, labels: Sequence[Any]) -> NDArray[Any]:
        return np.arange(len(labels))
