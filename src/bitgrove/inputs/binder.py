"""The binder decides which column of a table is which feature of a model, and how each is coded.

It decides from a description of the columns, never from their rows. So the same decisions serve a
model's methods, a kernel that is being traced, a file and a cluster's batches.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.forest import ALMOST_ZERO, Split
from bitgrove.forest.preprocessing.coders import TextHash
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.coders import ByValue, ColumnCoder, Damaged, OwnCodes, OwnValues, Preprocessed
from bitgrove.inputs.columns import is_sparse, view_of
from bitgrove.inputs.columns.arrays import array_view, structured_view, unmasked
from bitgrove.inputs.columns.base import FLOAT64, Description, DType, Family, Holds, TableView
from bitgrove.inputs.names import counts_up, find_columns, is_index, listed, loosely, numbered
from bitgrove.inputs.owners import LABELLED, ListOwners
from bitgrove.inputs.sparse import SparseTable
from bitgrove.inputs.tables import BatchesTable, BoundTable, ColumnsTable, MatrixTable
from bitgrove.lazy import cached_property
from bitgrove.loops.types import F32, F64, Type

Columns = Mapping[int, Description]  # by feature


class Route(Enum):
    """The way by which a table reaches a model. Routes differ only as they say here."""

    # A table is read as the training library reads its family. To LightGBM, numbers in an Arrow
    # table are codes, and a pandas frame must declare each categorical column.
    METHOD = auto()
    # A kernel computes numbers but no text. So numbers are values if the categories are numbers,
    # and codes if they are words, whatever held them.
    KERNEL = auto()
    # People type names loosely, and text has no types: a cell may spell a number or a category,
    # but never a code. A cluster's columns are named in the same way.
    FILE = auto()


class Binder:
    """Made once for a model. A *feature* here is one of the columns that the user gives."""

    def __init__(self, trained: TrainedModel, route: Route = Route.METHOD) -> None:
        if route is not Route.METHOD:
            trained.require_native("be used in a kernel, on a file or in a cluster")
        self.trained, self.route, self.rules = trained, route, trained.rules
        self.names, self.width = trained.feature_names, trained.n_inputs
        self.needed: Sequence[int] = range(self.width)
        self._fixed_type = F32 if trained.forest.feature_type == np.float32 else None
        self._preprocessed: dict[int, Preprocessed] = {}
        if preprocessing := trained.preprocessing:
            self._fixed_type = F64
            if len(preprocessing.used_inputs) < self.width:
                self.needed = preprocessing.used_inputs
            self._preprocessed = {k: Preprocessed(c) for k, c in preprocessing.coders.items()}
        self._latest: tuple[object, Sequence[int]] = None, ()  # names, which calls tend to repeat
        # A hash tells 3 from 3.0, so a list of rows must not be given one type.
        self._hashes = any(isinstance(c.coder, TextHash) for c in self._preprocessed.values())
        self.has_coders = bool(self._preprocessed)
        self._has_categories = bool(
            self._preprocessed or trained.categories or trained.categories_in_order
        )

    def spell(self, feature: int) -> str:
        return f"column {self.names[feature]!r}" if self.names else f"column {feature}"

    # Which column is which feature

    def locate(
        self,
        names: Sequence[Any],
        *,
        named: bool = True,
        features: Sequence[str] | None = None,
        kept: Collection[int] = (),
    ) -> Sequence[int]:
        """The position of each needed feature: by `features`, by the model's names, or in order.

        `named` is false if the names are only stand-ins. Columns that are `kept` are passed over
        when there are too many to go in order.
        """
        if features is not None and len(features) != self.width:
            raise InputError(
                f"the model takes {self.width} features, but {len(features)} were named"
            )
        if named and not features and tuple(names) == self.names:
            return self.needed
        is_loose = self.route is Route.FILE
        if self.names or is_loose:
            names = names if is_loose else [*map(self._as_stored, names)]
            if wanted := features or (named and self._names_to_find(names)):
                wanted = [wanted[feature] for feature in self.needed]
                return find_columns(wanted, names, loosely if is_loose else str)
        return self._in_order(names, kept)

    def goes_by_name(self, names: Sequence[Any]) -> bool:
        """Whether `locate` would find the same columns in any order, and among any others."""
        return bool(self.names and self._names_to_find([*map(self._as_stored, names)]))

    def check_width(self, width: int) -> None:
        if width < self.width or (width > self.width and not self.rules.ignores_last_columns):
            raise InputError(f"the model takes {self.width} columns, but the table has {width}")

    def _as_stored(self, label: Any) -> str:
        name = str(label).replace(" ", "_") if self.rules.names_lose_spaces else str(label)
        if isinstance(label, tuple) and name not in self._known_names:
            return " ".join(map(str, label))  # as XGBoost names the columns of a MultiIndex
        return name

    @cached_property
    def _known_names(self) -> frozenset[str]:
        return frozenset(self.names or ())

    def _names_to_find(self, names: Sequence[str]) -> Sequence[str] | None:
        """pandas' default labels 0, 1, 2 are no names, unless both sides have them."""
        if self.names and not (counts_up(self.names) and self._known_names.isdisjoint(names)):
            is_unnamed = len(names) >= self.width and counts_up(names)
            return None if is_unnamed and not self._known_names <= set(names) else self.names
        return numbered(names, self.width) if self.route is Route.FILE else None

    def _in_order(self, names: Sequence[Any], kept: Collection[int]) -> Sequence[int]:
        positions: Sequence[int] = range(len(names))
        if len(names) > self.width and self.rules.group_column:
            positions = [at for at in positions if names[at] != self.rules.group_column]
        if self.route is Route.FILE:
            titled = [at for at in positions if not is_index(names[at])]
            spare = [at for at in titled if at not in kept]
            positions = titled if len(titled) == self.width else spare
            if len(positions) != self.width:
                lack = "the data has no names" if self.names else "the model has no feature names"
                raise InputError(
                    f"the model takes {self.width} columns, not {len(spare)}, and {lack} to pick "
                    "them by; list the features' columns in order"
                )
        self.check_width(len(positions))
        return self.needed if isinstance(positions, range) else [positions[k] for k in self.needed]

    # How each column is coded

    def coders(
        self,
        columns: Columns,
        family: Family = Family.PYTHON,
        spell: Callable[[int], str] | None = None,
        categorical: Collection[int] | None = None,
    ) -> dict[int, ColumnCoder]:
        """The coder of each feature that is not read as numbers.

        `categorical` are the features that own the model's lists of categories, if the user said.
        """
        spell, coders = spell or self.spell, {}
        lists = self._lists_for(columns, family, spell, categorical)
        for feature, column in columns.items():
            if self._has_categories or column.holds is not Holds.NUMBERS:
                try:
                    if known := lists.get(feature):
                        coder = self._as_categories(known, column, family)
                    else:
                        coder = self._as_numbers(column)
                except InputError as error:
                    raise type(error)(f"{spell(feature)} {error}") from None
                if coder:
                    coders[feature] = coder
        return coders

    def has_symbols(self, feature: int) -> bool:
        """Whether a feature's categories are dates, durations or intervals."""
        coder = self._lists_by_feature.get(feature)
        return bool(coder and coder.knows_symbols)

    def _as_categories(
        self, coder: ColumnCoder, column: Description, family: Family
    ) -> ColumnCoder | None:
        holds = column.holds
        if holds is Holds.OTHER or (holds is Holds.SYMBOLS and not coder.knows_symbols):
            raise InputError(f"holds {column.describe()}, where the model expects categories")
        if holds is not Holds.NUMBERS or isinstance(coder, Preprocessed):
            return coder
        are_codes = {
            Route.METHOD: family is Family.ARRAY or isinstance(coder, Damaged),
            Route.KERNEL: family is Family.ARRAY or coder.expects_text,
            Route.FILE: False,
        }
        return None if are_codes[self.route] else coder

    def _as_numbers(self, column: Description) -> ColumnCoder | None:
        holds, trained = column.holds, self.trained
        if holds in (Holds.NUMBERS, Holds.NOTHING):
            return None
        if holds is Holds.TEXT and self.route is Route.FILE:
            return None
        if holds in (Holds.TEXT, Holds.SYMBOLS) and self.rules.parses_numbers:
            return OwnValues(parses=True)
        if holds is not Holds.CATEGORIES:
            raise InputError(f"holds {column.describe()}, where the model expects numbers")
        if self.rules.categories_as_values:
            return OwnValues(self.rules.parses_numbers)
        stores_lists = any(trained.categories.values()) or trained.categories_in_order is not None
        if column.has_own_codes and not stores_lists:
            return OwnCodes()
        if self.route is Route.KERNEL:
            return OwnValues()
        if stores_lists:
            raise InputError("holds categories, where the model expects numbers")
        raise InputError(
            "holds categories whose codes are arbitrary, and the model stores none to match them "
            "with; pass the codes of training as numbers"
        )

    @cached_property
    def _lists_by_feature(self) -> Mapping[int, ColumnCoder]:
        remains, refuses = self.trained.damaged_categories, self.rules.unknown_category == "error"
        return self._preprocessed or {
            feature: ByValue(words, refuses) if words else Damaged(*remains.get(feature, ()))
            for feature, words in self.trained.categories.items()
            if words != ()
        }

    @cached_property
    def _owners(self) -> ListOwners:
        return ListOwners(self.trained, numbers_are_codes=self.route is Route.KERNEL)

    def _lists_for(
        self,
        columns: Columns,
        family: Family,
        spell: Callable[[int], str],
        categorical: Collection[int] | None,
    ) -> Mapping[int, ColumnCoder]:
        """The coder of each categorical feature. LightGBM's file does not say which those are."""
        if not self.trained.categories_in_order:
            return self._lists_by_feature
        owners, route = self._owners, self.route
        if categorical is None:
            categorical = [k for k, column in columns.items() if column.holds in LABELLED]
            if len(categorical) < len(owners.lists):
                expects_text = all(coder.expects_text for coder in owners.lists)
                all_codes = expects_text if family is Family.PYTHON else family is not Family.PANDAS
                if all_codes and not categorical and route is not Route.FILE:
                    return {}
                holds = tuple(column.holds for column in columns.values())
                by_value = family is Family.PYTHON
                found = owners.infer(holds, by_value, as_text=route is not Route.METHOD)
                if found and found.doubtful:
                    remedy = "name them all with --categorical"
                    raise InputError(
                        "the model does not record which columns own its lists of categories, and "
                        f"cannot tell for {listed([*map(spell, found.doubtful)])}; "
                        + (remedy if route is Route.FILE else "give those columns a category type")
                    )
                if found:
                    return found.lists
        if len(categorical) != len(owners.lists):
            given = listed([*map(spell, sorted(categorical))])
            raise InputError(
                f"the model was trained with {len(owners.lists)} categorical columns, but the "
                f"table has {len(categorical)} of categories or text{given and ': '}{given}"
                + "; name them all with --categorical"
                * (route is Route.FILE)
            )
        return dict(zip(sorted(categorical), owners.lists, strict=True))

    # Tables in memory

    def bind(self, X: Any) -> BoundTable:
        """Any table that a user holds, as a source for a kernel and the arguments for its rows."""
        if isinstance(X, np.ndarray):
            return self._bind_array(X)
        if is_sparse(X):
            return self._bind_sparse(X)
        only_name = (self.names or (None,)) if self.width == 1 else ()
        view = view_of(X, only_name, as_objects=self._hashes)
        return self._bind_view(view) if isinstance(view, TableView) else self._bind_array(view)

    def _bind_array(self, array: NDArray[Any]) -> BoundTable:
        if array.dtype.names is not None:
            return self._bind_view(structured_view(array))
        if array.ndim == 1:
            is_row = self.width != 1 and len(array)
            array = array[None] if is_row else array.reshape(len(array), self.width)
        if array.ndim != 2:
            raise InputError(f"expected rows of {self.width} columns, not shape {array.shape}")
        if array.shape[1] != self.width:
            self.check_width(array.shape[1])
            array = array[:, : self.width]
        values, mask = unmasked(array)
        if mask is not None or values.dtype.kind not in "biuf" or self._preprocessed:
            return self._bind_view(array_view(array))
        return MatrixTable(values, self._array_type(values.dtype))

    def _bind_view(self, view: TableView) -> BoundTable:
        names = view.names
        latest, positions = self._latest if names is not None else (None, self.needed)
        if names is not None and names != latest:
            positions = self.locate(names)
            self._latest = names, positions
        if not self._has_categories and len(positions) == self.width:
            # Preprocessing computes in each column's own type, so theirs must not be merged.
            matrix = view.matrix(positions, not self.trained.computes_with_inputs)
            if matrix is not None:
                return MatrixTable(matrix, self._frame_type(np.can_cast(matrix.dtype, np.float32)))
        position_of = dict(zip(self.needed, positions, strict=True))

        def spell(feature: int) -> str:
            return f"column {names[position_of[feature]]!r}" if names else self.spell(feature)

        columns, rows = view.open(position_of, spell)
        coders = self.coders(columns, view.family, spell)
        dtypes = {column.dtype for k, column in columns.items() if k not in coders}
        if view.family is Family.ARRAY and len(dtypes) == 1 and not coders:
            type = self._array_type(*dtypes)
        else:
            type = self._frame_type(
                all(np.can_cast(dtype, np.float32) for dtype in dtypes)
                and all(coder.fits_float32 for coder in coders.values())
            )
        is_plain = not (coders or self.trained.preprocessing) and len(columns) == self.width
        if is_plain and (matrices := view.batches(positions)):
            return BatchesTable(matrices, rows, self.width, dtypes.pop(), type)
        return ColumnsTable(columns, coders, rows, self.width, type, spell)

    def _bind_sparse(self, matrix: Any) -> BoundTable:
        if self.rules.absent is None or self._preprocessed:
            raise InputError("this model takes no sparse input; pass a dense table")
        type = self._array_type(matrix.dtype)
        return SparseTable(matrix, self.width, type, self.rules, self._keeps_edge)

    def _frame_type(self, fits_float32: bool) -> Type:
        return self._fixed_type or (F32 if fits_float32 else F64)

    def _array_type(self, dtype: DType) -> Type:
        if self._fixed_type or dtype == FLOAT64:
            return self._fixed_type or F64
        rounded = self.rules.integers_as_float32 and dtype.kind in "biuf"
        return self._frame_type(rounded or np.can_cast(dtype, np.float32))

    @cached_property
    def _keeps_edge(self) -> NDArray[np.bool_]:
        """The features in which a sparse -ALMOST_ZERO goes another way than zero does."""
        forest, keeps = self.trained.forest, np.zeros(self.width, bool)
        if self.rules.sparse_keeps_tiny and self._fixed_type is None:
            keeps[forest.feature[forest.threshold == -ALMOST_ZERO]] = True
            keeps[forest.feature[forest.split == Split.NONZERO_AT_LEAST]] = False
        return keeps
