"""What is known of the tensors before the trees, while a graph is being read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import Vocabulary, Word
from bitgrove.forest.preprocessing.steps import Cast, Step
from bitgrove.readers.onnx.attributes import Operator
from bitgrove.readers.onnx.columns import ColumnGraph, Ids

_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Tensor:
    """A tensor with a row for each of the user's."""

    ids: Ids  # its columns, in the shape of one row
    dtype: str  # "object" for text, which is held as codes
    level: int = 0
    # If it only says which entries of another tensor are among some words: those ids and words.
    marks: tuple[Ids, tuple[Word, ...]] | None = None

    @property
    def held_as(self) -> Cast:
        """Gives its columns the type in which ONNX computes, whatever the user's table has."""
        return Cast("float32" if self.dtype == "float32" else "float64")


class Tensors:
    """The tensors and constants so far, by name, and the words that each input of text meets."""

    def __init__(self, n_inputs: int, constants: dict[str, NDArray[Any]], ml_version: int) -> None:
        self.columns, self.constants, self.ml_version = ColumnGraph(n_inputs), constants, ml_version
        self.named: dict[str, Tensor] = {}
        self.origins: dict[int, int] = {}  # the input whose codes a column of text holds
        self._codes: dict[int, dict[Word, int]] = {}

    def operand(self, operator: Operator, position: int = 0) -> Tensor:
        if (name := operator.input(position)) not in self.named:
            raise UnsupportedError(
                f"the ONNX graph's {operator.name} takes {name!r:.40}, "
                "which is not computed from its inputs"
            )
        return self.named[name]

    def numbers(self, operator: Operator, position: int = 0) -> Tensor:
        if (x := self.operand(operator, position)).dtype == "object":
            raise UnsupportedError(f"the ONNX operator {operator.name} is not supported on text")
        return x

    def constant(self, operator: Operator, position: int) -> NDArray[Any]:
        if (name := operator.input(position)) not in self.constants:
            raise UnsupportedError(
                f"the ONNX operator {operator.name} is supported only if {name!r:.40} is a constant"
            )
        return self.constants[name]

    def mapped(self, x: Tensor, dtype: str, *steps: Step) -> Tensor:
        """Applies steps that keep the number of columns."""
        ids = self.columns.compute(x.level, x.ids, (x.held_as, *steps), x.ids.size)
        return Tensor(ids.reshape(x.ids.shape), dtype, x.level + 1)

    def each_column(
        self, x: Tensor, dtype: str, steps: Iterable[Sequence[Step]], shape: tuple[int, ...] = ()
    ) -> Tensor:
        """Gives each column its own steps, which make an array of `shape` from it."""
        ids = [
            self.columns.compute(x.level, np.array([column]), (x.held_as, *own), math.prod(shape))
            for column, own in zip(x.ids.flat, steps, strict=True)
        ]
        return Tensor(np.reshape(ids, (*x.ids.shape, *shape)), dtype, x.level + 1)

    def keys(self, column: int, words: Iterable[Word]) -> NDArray[np.float64]:
        """The numbers that stand for these words in a column."""
        words = list(words)
        self.columns.spend(len(words))
        if column not in self.origins:
            if any(isinstance(word, int) and abs(word) >= _LARGEST_EXACT for word in words):
                raise UnsupportedError("ONNX categories beyond 2^53 are not supported")
            return np.array(words, np.float64)
        codes = self._codes.setdefault(self.origins[column], {})
        return np.array([w if w != w else codes.setdefault(w, len(codes)) for w in words], float)

    def coders(self) -> dict[int, Vocabulary]:
        inputs = sorted(set(self.origins.values()))
        return {at: Vocabulary(tuple(self._codes.get(at, ()))) for at in inputs}
