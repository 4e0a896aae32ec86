"""What a model expects of a table: which columns, in what precision, and how they are coded."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.forest import ALMOST_ZERO, Split
from bitgrove.forest.trained import Categories, TrainedModel
from bitgrove.inputs.tables.coders import THEIR_CODES, THEIR_VALUES, Coder, vocabulary
from bitgrove.inputs.tables.column import FLOAT64, Column, DType, Family, Frame, Holds
from bitgrove.lazy import cached_property
from bitgrove.loops.types import F32, F64, Type

_NAMES_SHOWN = 10


class Schema:
    """Made once for a model. A *feature* here is one of the columns that the user gives."""

    def __init__(self, trained: TrainedModel) -> None:
        self.forest, self.rules, self.names = trained.forest, trained.rules, trained.feature_names
        self.width, preprocessing = trained.n_inputs, trained.preprocessing
        self.needed: Sequence[int] = range(self.width)
        self.fixed_type: Type | None = F32 if self.forest.feature_type == np.float32 else None
        self.coders: Mapping[int, Coder] = {}  # which apply to every kind of table
        self._lists, self._lists_in_order = trained.categories, trained.categories_in_order
        self._vocabularies: dict[int, Coder] = {}
        if preprocessing:
            self.fixed_type = F64
            if len(preprocessing.used_inputs) < self.width:
                self.needed = preprocessing.used_inputs
            self.coders = {k: Coder(coder.codes) for k, coder in preprocessing.coders.items()}
            self._lists, self._lists_in_order = {}, None
        self.minds_dtypes = preprocessing is not None  # it computes in each column's own type
        self.has_categories = bool(self.coders or self._lists or self._lists_in_order)

    @classmethod
    def of(cls, trained: TrainedModel) -> "Schema":
        return cls(trained)

    def spell(self, feature: int) -> str:
        return f"column {self.names[feature]!r}" if self.names else f"column {feature}"

    # Precision

    def frame_type(self, fits_float32: bool) -> Type:
        return self.fixed_type or (F32 if fits_float32 else F64)

    def array_type(self, dtype: DType) -> Type:
        if self.fixed_type or dtype == FLOAT64:
            return self.fixed_type or F64
        rounded = self.rules.integers_as_float32 and dtype.kind in "biuf"
        return self.frame_type(rounded or np.can_cast(dtype, np.float32))

    @cached_property
    def keeps_edge(self) -> NDArray[np.bool_]:
        """The features in which a sparse -ALMOST_ZERO goes another way than zero does."""
        forest, keeps = self.forest, np.zeros(self.width, bool)
        if self.rules.sparse_keeps_tiny and self.fixed_type is None:
            keeps[forest.feature[forest.threshold == -ALMOST_ZERO]] = True
            keeps[forest.feature[forest.split == Split.NONZERO_AT_LEAST]] = False
        return keeps

    # Names

    def check_width(self, width: int) -> None:
        if width != self.width:
            raise InputError(f"the model takes {self.width} columns, but the table has {width}")

    def locate(self, frame: Frame) -> Sequence[int]:
        """The position in a frame of each feature that is needed."""
        if self.names is None or frame.names is None:
            self.check_width(frame.width)
            return self.needed
        if tuple(frame.names) == self.names:
            return self.needed
        given = [self._as_stored(name) for name in frame.names]
        position_of = {name: position for position, name in enumerate(given)}
        wanted = [self.names[feature] for feature in self.needed]
        if missing := [name for name in wanted if name not in position_of]:
            if frame.width == self.width and list(frame.names) == list(range(self.width)):
                return self.needed  # these are pandas' stand-ins for names
            raise InputError(f"the table lacks {_listed(missing)}")
        repeated = {name for position, name in enumerate(given) if position_of[name] != position}
        if repeated.intersection(wanted):
            raise InputError(f"the table repeats {_listed([n for n in wanted if n in repeated])}")
        return [position_of[name] for name in wanted]

    def _as_stored(self, name: Any) -> str:
        if self.rules.names_lose_spaces:
            return str(name).replace(" ", "_")
        return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)

    # Categories

    def lists_for(
        self, columns: Mapping[int, Column], family: Family
    ) -> Mapping[int, Categories | None]:
        """The categories of training, by feature."""
        lists = self._lists_in_order
        if not lists:
            return self._lists
        labelled = {k for k, c in columns.items() if c.holds in (Holds.CATEGORIES, Holds.TEXT)}
        numeric = [not any(isinstance(value, str) for value in each[:1]) for each in lists]
        takes_codes = family is not Family.PYTHON or not any(numeric)
        if takes_codes and not labelled and family is not Family.PANDAS:
            return {}
        for features in self._readings(columns, labelled, family):
            if len(features) == len(lists) and all(
                is_numeric or columns[feature].holds is not Holds.NUMBERS
                for feature, is_numeric in zip(sorted(features), numeric, strict=True)
            ):
                return dict(zip(sorted(features), lists, strict=True))
        found = ", ".join(self.spell(feature) for feature in sorted(labelled)[:_NAMES_SHOWN])
        raise InputError(
            f"the model was trained with {len(lists)} categorical columns, but the table has "
            f"{len(labelled)} of categories or text{found and ': '}{found}"
        )

    def _readings(
        self, columns: Mapping[int, Column], labelled: set[int], family: Family
    ) -> list[set[int]]:
        """Which columns may be the categorical ones, when the model does not say.

        A lone None or integer does not show it, but a test of membership on its feature does.
        """
        blank = {k for k, column in columns.items() if column.holds is Holds.NOTHING}
        tested = self._tested_as_sets if family is Family.PYTHON else self._tested_as_sets & blank
        return [labelled, labelled | tested, labelled | tested | blank]

    @cached_property
    def _tested_as_sets(self) -> set[int]:
        return set(self.forest.feature[self.forest.split >= Split.MEMBER].tolist())

    def coder(
        self, feature: int, column: Column, family: Family, lists: Mapping[int, Categories | None]
    ) -> Coder | None:
        """None for a column that is read as numbers."""
        holds = column.holds
        if holds is not Holds.OTHER and feature in self.coders:
            return self.coders[feature]
        categories = lists.get(feature, ())
        if holds is Holds.NOTHING:
            return None
        if holds is Holds.NUMBERS:
            return self._vocabulary(categories) if categories and family != Family.ARRAY else None
        if holds is not Holds.OTHER and categories is None:
            raise InputError(
                "cannot be matched by value, because the model's list of its categories was "
                "stored damaged; pass the codes of training as numbers"
            )
        if holds is not Holds.OTHER and categories:
            return self._vocabulary(categories)
        if holds is Holds.CATEGORIES:
            return self._without_list(column, any(lists.values()))
        expected = "categories" if categories or feature in self.coders else "numbers"
        raise InputError(f"holds {column.describe()}, where the model expects {expected}")

    def _without_list(self, column: Column, others_have_lists: bool) -> Coder:
        if self.rules.categories_as_values:
            return THEIR_VALUES
        if others_have_lists or self._lists_in_order is not None:
            raise InputError("holds categories, where the model expects numbers")
        if not column.has_own_codes:
            raise InputError(
                "holds categories whose codes are arbitrary, and the model stores none to match "
                "them with; pass the codes of training as numbers"
            )
        return THEIR_CODES

    def _vocabulary(self, categories: Categories) -> Coder:
        key = id(categories)  # the model keeps its lists alive
        if key not in self._vocabularies:
            refuses = self.rules.unknown_category == "error"
            self._vocabularies[key] = vocabulary(categories, refuses)
        return self._vocabularies[key]


def _listed(names: Sequence[str]) -> str:
    shown, more = ", ".join(map(repr, names[:_NAMES_SHOWN])), len(names) - _NAMES_SHOWN
    return f"column{'s' * (len(names) > 1)} {shown}" + (f" and {more} more" if more > 0 else "")
