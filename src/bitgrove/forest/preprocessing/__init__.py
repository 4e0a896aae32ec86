"""What happens between a user's columns and a forest's features, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.errors import ModelError
from bitgrove.forest.preprocessing.calculations import Operation, Stairs
from bitgrove.forest.preprocessing.coders import Coder
from bitgrove.forest.preprocessing.operations import NumPyOperations, Operations, Values
from bitgrove.forest.preprocessing.steps import Branch, Column, Join, KeyPart, Step, run
from bitgrove.lazy import cached_property

MAX_COLUMNS = 2**22  # into or out of any step


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Steps on columns of numbers. A column that has a coder enters as its codes."""

    n_inputs: int
    steps: tuple[Step, ...]
    coders: Mapping[int, Coder] = field(default_factory=dict)

    def features(
        self, ops: Operations, inputs: Sequence[Values], dtypes: Sequence[DTypeLike]
    ) -> list[Values]:
        """From float64 inputs, and the types that they had in the user's table."""
        columns = [
            Column(values, np.dtype(np.float64 if at in self.coders else dtype))
            for at, (values, dtype) in enumerate(zip(inputs, dtypes, strict=True))
        ]
        with np.errstate(all="ignore"):
            return [column.values for column in run(self.steps, ops, columns)]

    def apply(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        """Rows x features by NumPy: the oracle for the compiled steps."""
        inputs: list[Values] = [None] * len(columns)
        for at in self.used_inputs:
            coder, x = self.coders.get(at), columns[at]
            inputs[at] = coder.codes(x.tolist()) if coder else x.astype(np.float64)
        dtypes = [x.dtype if x.dtype.kind in "biuf" else np.dtype(np.float64) for x in columns]
        features = self.features(NumPyOperations(), inputs, dtypes)
        return np.column_stack([np.broadcast_to(x, len(columns[0])) for x in features])

    @cached_property
    def used_inputs(self) -> tuple[int, ...]:
        """The inputs that the first step takes. No other is looked at."""
        first = self.steps[0] if self.steps else None
        if not isinstance(first, Join):
            return tuple(range(self.n_inputs))
        return tuple(sorted({at for branch in first.branches for at in branch.columns}))

    def validate(self, n_features: int) -> None:
        """Raises `ModelError` unless the steps fit together and give `n_features` columns."""
        try:
            if not 0 < self.n_inputs <= MAX_COLUMNS:
                raise ValueError(f"it has {self.n_inputs:,} columns")
            if not all(0 <= at < self.n_inputs for at in self.coders):
                raise ValueError("a coded column is out of range")
            width = Branch(tuple(range(self.n_inputs)), self.steps).width(
                self.n_inputs, MAX_COLUMNS
            )
            if width != n_features:
                raise ValueError(f"it gives {width} features, and the trees take {n_features}")
            for coder in self.coders.values():
                coder.codes([""])
        except (AttributeError, TypeError, ValueError) as error:
            raise ModelError(f"the model's preprocessing is inconsistent: {error}") from None


PLAIN_DATA: tuple[type, ...] = (
    Preprocessing,
    Branch,
    KeyPart,
    Operation,
    Stairs,
    *Step.__subclasses__(),
    *Coder.__subclasses__(),
)
