"""The product of each row with a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.preprocessing.operations import Operations
from bitgrove.forest.preprocessing.steps import Column, Step, require, rounded


@dataclass(frozen=True, eq=False)
class Project(Step):
    """Terms are added in the order of the columns, and each sum is rounded to the common type."""

    weights: NDArray[np.floating[Any]]  # results x columns
    # Whether float32 products are rounded too, as SciPy's sparse ones are, unlike BLAS's.
    rounds_products: bool = False

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        dtype, results = np.result_type(self.weights, *{x.dtype for x in columns}), []
        for weights in self.weights.astype(np.float64):
            total = Column(np.float64(0), dtype)
            for x, weight in zip(columns, weights, strict=True):
                term = ops.apply(np.multiply, x.values, weight)
                if self.rounds_products:
                    term = rounded(ops, term, dtype).values
                total = rounded(ops, ops.apply(np.add, total.values, term), dtype)
            results.append(total)
        return results

    def width(self, given: int, limit: int) -> int:
        fits = self.weights.shape[1:] == (given,) and self.weights.dtype.char in "fd"
        require(fits, "a matrix has the wrong type or size")
        return len(self.weights)
