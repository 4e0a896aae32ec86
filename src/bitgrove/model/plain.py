"""NumPy arrays of floats as tables."""

from typing import Any

import numpy as np

from bitgrove.errors import InputError
from bitgrove.loops.types import Type
from bitgrove.traversal.sources.matrix import MatrixSource


class Schema:
    @staticmethod
    def of(trained: Any) -> int:
        return int(trained.forest.n_features)


class Table:
    def __init__(self, X: Any, width: int) -> None:
        self.X = X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != width:
            raise InputError(f"expected rows of {width} columns, not shape {X.shape}")
        if X.dtype not in (np.float32, np.float64):
            raise InputError(f"expected float32 or float64, not {X.dtype}")
        self.rows, self.type = len(X), Type.of(X.dtype)

    def source(self, vector_bytes: int) -> MatrixSource:
        return MatrixSource(self.type, vector_bytes)

    def pieces(self) -> Any:
        return [(0, self.rows, MatrixSource.arguments(self.X))] if self.rows else []


open_table = Table
