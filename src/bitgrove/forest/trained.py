"""What a reader returns: a forest, and all else that its library needs to answer. Plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Link
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import Symbol

# A feature's categories in training order, so that a category's position is its code.
Categories = tuple[str | int | float | bool | Symbol, ...]


@dataclass(frozen=True, eq=False)
class Method:
    """How one method of the source, such as `predict`, answers from raw scores."""

    link: Link
    row_shape: tuple[int, ...]  # of one row's answer, so () gives a flat result
    labels: NDArray[Any] | None = None  # what the link's class numbers stand for
    # For a classifier with several outputs: the answer is a list of arrays of these widths.
    sections: tuple[int, ...] | None = None

    @classmethod
    def of(cls, link: Link, labels: NDArray[Any] | None = None) -> "Method":
        """A method with the usual shape: flat if there is only one column."""
        return cls(link, () if link.width == 1 else (link.width,), labels)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.link.dtype if self.labels is None else self.labels.dtype

    def finish(self, linked: NDArray[Any]) -> Any:
        """The source's own result, from the rows x width array that the link gave."""
        if self.sections is not None:
            return np.split(linked, np.cumsum(self.sections[:-1]), axis=1)
        result = linked.reshape(len(linked), *self.row_shape)
        return result if self.labels is None else self.labels.take(result)


@dataclass(frozen=True)
class InputRules:
    """How the library turns a table into the numbers that its trees test."""

    absent: float | None = 0.0  # an absent sparse entry; None if sparse input is refused
    unknown_category: Literal["error", "missing"] = "error"
    # Whether integer arrays and lists go through float32, even though features are float64.
    # A frame then goes through the common type of its columns and float32.
    integers_as_float32: bool = False
    names_lose_spaces: bool = False  # whether `feature_names` have underscores for spaces
    # Whether a categorical column with no list of categories gives its values, not its codes.
    categories_as_values: bool = False
    casts_sum_duplicates: bool = False  # whether a cast of CSR to float32 sums repeated entries
    sparse_keeps_tiny: bool = False  # whether CSR values within `ALMOST_ZERO` are not flushed
    parses_numbers: bool = False  # whether a numeric feature takes text, and times in nanoseconds
    ignores_last_columns: bool = False  # whether a table may be wider than the model
    group_column: str | None = None  # a ranker's column of queries, which is no feature


@dataclass(frozen=True)
class BestRound:
    """The round that did best on held-out rows in training."""

    count: int  # of the rounds up to and including it
    is_default: bool = False  # whether the source's own methods stop there


@dataclass(frozen=True, eq=False)
class Interface:
    """What the source offers besides its plain predictions."""

    importances: NDArray[Any] | None = None
    # The source's `score`: accuracy or R²; R² pooled over all outputs; or a metric of its own.
    score: Literal["usual", "pooled", "other"] = "usual"
    is_wrapper: bool = False  # whether it is a booster's scikit-learn class
    dropped_rounds: int = 0  # those after the best one, which the source's keywords can reach
    # Answers that are asked for in one library's own way, by that library's name for them.
    other_methods: Mapping[str, Method] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    library: str
    forest: Forest
    methods: Mapping[str, Method]  # always "predict" and "predict_raw"
    rules: InputRules = InputRules()
    classes: NDArray[Any] | None = None
    feature_names: tuple[str, ...] | None = None

    # By feature number. None marks a list that was stored damaged: only codes can be scored.
    categories: Mapping[int, Categories | None] = field(default_factory=dict)
    # For a library that stores no feature numbers: the k-th list re-codes the k-th categorical
    # column of a frame. With neither kind of list, a frame's own codes are used.
    categories_in_order: tuple[Categories, ...] | None = None

    # The result of `apply`: the type of the leaf ids, and one row's shape if not (n_trees,).
    leaf_id_type: np.dtype[Any] = field(default=np.dtype(np.int32))
    leaf_id_shape: tuple[int, ...] | None = None

    # With it, `feature_names` are those of its inputs, and there are no lists of categories.
    preprocessing: Preprocessing | None = None

    interface: Interface = Interface()

    # No answer depends on it, so saved files leave it out, and every release can read them.
    best_round: BestRound | None = field(default=None, metadata={"saved": False})
    # What is left of each damaged list: the start of its joined text, and where each word began.
    damaged_categories: Mapping[int, tuple[bytes, tuple[int, ...]]] = field(default_factory=dict)
    # Evidence of who owns `categories_in_order`. For each feature whose training values could all
    # be codes: the largest, or -1 if it is unknown, and whether it was trained as categorical.
    code_ranges: Mapping[int, tuple[int, bool]] = field(default_factory=dict)

    @property
    def n_inputs(self) -> int:
        """The number of columns in a user's table."""
        return self.preprocessing.n_inputs if self.preprocessing else self.forest.n_features
