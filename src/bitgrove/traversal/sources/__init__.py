"""Sources: each stages a block of some kind of table into a traversal's columns.

A source's code depends on the kind of table, never on its number of columns.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.builder import Builder as Builder
from bitgrove.loops.handles import Expr
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.traversal import Layout, Staging


class Source(ABC):
    """A hashable value. It declares the parameters that describe its table."""

    is_on_device: ClassVar[bool] = False

    @abstractmethod
    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None: ...

    @abstractmethod
    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        """Those of its arguments that depend on the model alone."""
