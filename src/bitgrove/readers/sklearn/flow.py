"""What is known of the columns at one point of a pipeline, while it is being read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import Coder, Vocabulary, Word
from bitgrove.forest.preprocessing.steps import Branch, Join, Step
from bitgrove.readers.sklearn.words import are_numbers, is_nan


@dataclass
class Text:
    """The input columns that hold words, and each word's code."""

    names: tuple[str, ...] | None
    codes: dict[int, dict[Word, int]] = field(default_factory=dict)
    none_is_nan: set[int | None] = field(default_factory=set)
    hashes: dict[int, Coder] = field(default_factory=dict)  # of those that the estimator hashes

    def coders(self) -> dict[int, Coder]:
        listed = {
            column: Vocabulary(tuple(words), column in self.none_is_nan)
            for column, words in self.codes.items()
        }
        return {**listed, **self.hashes}


@dataclass
class Flow:
    """The steps so far, and the columns that they give."""

    text: Text
    origins: list[int | None]  # the input that each column still is, apart from imputation
    sparse: bool = False
    framed: bool = False  # whether they are in a data frame, where each keeps its own type
    steps: list[Step] = field(default_factory=list)
    taken: tuple[int, ...] = ()  # in a branch, its columns of the flow that it came from
    # For each column, all the values that it can have, if an encoder made it.
    levels: list[NDArray[np.float64] | None] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.levels = self.levels or [None] * len(self.origins)

    def branch(self, columns: Iterable[int], *steps: Step) -> "Flow":
        taken = tuple(map(int, columns))
        origins = [self.origins[at] for at in taken]
        levels = [self.levels[at] for at in taken]
        return Flow(self.text, origins, self.sparse, self.framed, list(steps), taken, levels)

    def join(self, branches: Sequence["Flow"]) -> None:
        branches = [each for each in branches if each.origins]
        self.steps.append(Join(tuple(Branch(each.taken, tuple(each.steps)) for each in branches)))
        self.origins = [origin for each in branches for origin in each.origins]
        self.levels = [levels for each in branches for levels in each.levels]

    def compute(self, *steps: Step, width: int | None = None) -> "Flow":
        """Adds steps whose results are new numbers."""
        self.steps += steps
        self.origins = [None] * (len(self.origins) if width is None else width)
        self.levels = [None] * len(self.origins)
        return self

    def with_levels(self, levels: NDArray[np.float64]) -> "Flow":
        self.levels = [levels]
        return self

    def categories(self, column: int, words: Sequence[Word]) -> NDArray[np.float64]:
        """The same as `numbers`, for a step that must tell these words from all others."""
        if self.origins[column] in self.text.hashes:
            raise UnsupportedError(f"it encodes {self.name(column)}, which CatBoost hashes as well")
        return self.numbers(column, words)

    def numbers(self, column: int, words: Sequence[Word]) -> NDArray[np.float64]:
        """What stands for these words in a column. Any that is not a number makes it text."""
        origin = self.origins[column]
        if origin is not None and origin in self.text.hashes:
            return self.text.hashes[origin].codes(words)
        if origin not in self.text.codes and are_numbers(words):
            return np.array(words, np.float64)
        if origin is None:
            raise UnsupportedError("a step of the Pipeline expects text in a computed column")
        codes = self.text.codes.setdefault(origin, {})
        return np.array(
            [math.nan if is_nan(w) else codes.setdefault(w, len(codes)) for w in words], np.float64
        )

    def name(self, column: int) -> str:
        origin, names = self.origins[column], self.text.names
        if origin is None:
            return "a computed column"
        return f"column {origin if names is None else repr(names[origin])}"

    def require_numbers(self, user: str) -> None:
        for column, origin in enumerate(self.origins):
            if origin in self.text.codes or origin in self.text.hashes:
                raise UnsupportedError(
                    f"{self.name(column)} is text to one step of the Pipeline, "
                    f"and reaches {user} with no encoder"
                )
