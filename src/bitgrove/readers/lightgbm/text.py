"""LightGBM's text format: blocks of `key=value` lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError

# The oldest files go straight on to the importances.
_ENDS_OF_TREES = (b"\nend of trees", b"\nfeature importances:")
_CATEGORIES_KEY = b"pandas_categorical:"


class TextSection:
    """The header, or one tree."""

    def __init__(self, name: str, text: bytes) -> None:
        self.name = name
        lines = (line.partition(b"=") for line in text.split(b"\n"))
        self.fields = {key.decode(errors="replace"): value for key, _, value in lines}

    def refuse(self, complaint: str) -> NoReturn:
        raise ModelError(f"the model's {self.name} {complaint}")

    def words(self, key: str, count: int) -> list[bytes]:
        if count and key not in self.fields:
            self.refuse(f"has no {key}")
        words = self.fields.get(key, b"").split()
        if len(words) != count:
            self.refuse(f"has {len(words)} entries of {key}, not {count}")
        return words

    def integer(self, key: str, low: int, high: int, default: int | None = None) -> int:
        if default is not None and key not in self.fields:
            return default
        (word,) = self.words(key, 1)
        if not re.fullmatch(rb"-?\d{1,18}", word) or not low <= int(word) <= high:
            self.refuse(f"has a {key} of {word!r:.40}, where the limits are {low} and {high:,}")
        return int(word)


def column(
    blocks: Sequence[TextSection], key: str, counts: Sequence[int] | NDArray[Any], kind: type
) -> NDArray[Any]:
    """One field of every block, joined, as `int` or `float`. Each block must hold its count."""

    def lists() -> Iterator[list[bytes]]:
        return (block.words(key, n) for block, n in zip(blocks, counts, strict=True) if n)

    try:
        dtype = np.int64 if kind is int else np.float64
        return np.fromiter(map(kind, chain.from_iterable(lists())), dtype)
    except ModelError:
        raise
    except (ValueError, OverflowError) as error:
        raise ModelError(f"the model has an invalid number in {key}: {error!s:.100}") from None


@dataclass(frozen=True)
class ModelText:
    header: TextSection
    trees: list[TextSection]
    categories: bytes  # JSON


def parse_text(data: bytes) -> ModelText:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    end = next((at for mark in _ENDS_OF_TREES if (at := data.find(mark)) >= 0), None)
    if end is None:
        raise ModelError("the LightGBM model is truncated: it has no 'end of trees' line")
    head, *texts = data[:end].split(b"\nTree=")
    header = TextSection("header", head)
    declared = len(header.fields["tree_sizes"].split()) if "tree_sizes" in header.fields else None
    if declared not in (None, len(texts)):
        header.refuse(f"declares {declared} trees, but the file holds {len(texts)}")
    for number, text in enumerate(texts):
        if not text.startswith(b"%d\n" % number):
            raise ModelError(f"the model's tree {number} is missing or out of order")
    trees = [TextSection(f"tree {number}", text) for number, text in enumerate(texts)]
    return ModelText(header, trees, _categories(data[end:]))


def _categories(tail: bytes) -> bytes:
    """They come last, so a file that was cut after its trees may have lost them unnoticed."""
    last = tail.rstrip().rpartition(b"\n")[2]
    if last.startswith(_CATEGORIES_KEY):
        return last.removeprefix(_CATEGORIES_KEY)
    between_sections = tail.endswith(b"\n") and b"\nparameters:" not in tail
    if not between_sections and last not in (b"end of trees", b"end of parameters"):
        raise ModelError("the LightGBM model is truncated after its trees")
    return b"null"
