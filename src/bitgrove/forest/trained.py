"""What a reader returns: a forest, and all else that its library needs to answer. Plain data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest.forest import Forest
from bitgrove.forest.formulas import Formula, Scope, Shape
from bitgrove.forest.link import Link, count_classes
from bitgrove.forest.preprocessing import Preprocessing
from bitgrove.forest.preprocessing.coders import Symbol
from bitgrove.forest.python_steps import PythonSteps
from bitgrove.lazy import cached_property

# A feature's categories in training order, so that a category's position is its code.
Categories = tuple[str | int | float | bool | Symbol, ...]

_SINCE_2 = {"since": 2}  # the first version of saved files that has a field


@dataclass(frozen=True, eq=False)
class Method:
    """How one method of the source, such as `predict`, answers from raw scores."""

    link: Link
    row_shape: tuple[int, ...]  # of one row's answer, so () gives a flat result
    labels: NDArray[Any] | None = None  # what the link's class numbers stand for
    # For a classifier with several outputs: the answer is a list of arrays of these widths.
    sections: tuple[int, ...] | None = None
    flat_sections: bool = field(default=False, metadata=_SINCE_2)  # each is one column, made flat
    # In a composite: what the link starts from, in place of raw scores.
    source: Formula | None = field(default=None, metadata=_SINCE_2)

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
            if self.flat_sections:
                return list(linked.reshape(len(linked), self.link.width).T)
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
    """A *composite* answers by formulas over its `members`, or over its features alone if it is a
    linear model. Its own forest has no trees, and only states the features' number and type."""

    library: str
    forest: Forest
    methods: Mapping[str, Method]  # always "predict"; and "predict_raw", unless a composite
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

    interface: Interface = field(default=Interface(), metadata=_SINCE_2)

    # No answer depends on it, so saved files leave it out, and every release can read them.
    best_round: BestRound | None = field(default=None, metadata={"saved": False})
    # What is left of each damaged list: the start of its joined text, and where each word began.
    damaged_categories: Mapping[int, tuple[bytes, tuple[int, ...]]] = field(default_factory=dict)
    # Evidence of who owns `categories_in_order`. For each feature whose training values could all
    # be codes: the largest, or -1 if it is unknown, and whether it was trained as categorical.
    code_ranges: Mapping[int, tuple[int, bool]] = field(default_factory=dict)

    # They are given numbers in order: only the outermost model has names and codes categories.
    members: tuple["TrainedModel", ...] = field(default=(), metadata=_SINCE_2)

    # The forest's last features may be the library's own making, as CatBoost's statistics are.
    # For each of those, the earlier features that it is made from.
    derived_features: tuple[tuple[int, ...], ...] = field(default=(), metadata=_SINCE_2)

    @cached_property
    def is_composite(self) -> bool:
        return any(method.source for method in self.methods.values())

    @cached_property
    def computes_with_inputs(self) -> bool:
        """Whether more than trees read the inputs, so that each column's own type matters."""
        return self.preprocessing is not None or self.is_composite

    def parts(self) -> Iterator["TrainedModel"]:
        """The models in it that have no members, which is itself if it has none."""
        if not self.members:
            yield self
        for member in self.members:
            yield from member.parts()

    @cached_property
    def shapes(self) -> Mapping[str, Shape]:
        return {name: self.shape_of(name, method) for name, method in self.methods.items()}

    def shape_of(self, name: str, method: Method) -> Shape:
        """The shape of an answer. Raises `ModelError` if the link does not fit what it is given."""
        link, given = method.link, Shape(self.forest.n_groups, self.forest.score_type)
        if method.source:
            given = method.source.shape(scope_of(self.forest.n_features, self.members))
        if (link.n_groups, link.score_type) != given[:2] or not given.width:
            raise ModelError(
                f"the model has a link for {name} that does not fit its forest's outputs"
            )
        n_classes = count_classes(link, given.n_classes)
        return Shape(link.width, link.dtype, n_classes)

    # With `fallback=True`: what a user's table goes through first. Only pickles can hold them.
    python_steps: PythonSteps | None = field(default=None, metadata={"saved": False})

    def require_native(self, use: str) -> None:
        if self.python_steps:
            raise self.python_steps.refusal(use)

    @property
    def n_inputs(self) -> int:
        """The number of columns in a user's table."""
        return self.preprocessing.n_inputs if self.preprocessing else self.forest.n_features


def scope_of(n_features: int, members: Sequence[TrainedModel]) -> Scope:
    def answer(number: int, method: str, n_given: int) -> Shape:
        if not 0 <= number < len(members) or method not in members[number].methods:
            raise ModelError(f"the model has no member {number} with a {method:.40}")
        if n_given != (wanted := members[number].n_inputs):
            raise ModelError(f"the model gives {n_given} columns to a member that takes {wanted}")
        return members[number].shapes[method]

    return Scope(n_features, answer)
