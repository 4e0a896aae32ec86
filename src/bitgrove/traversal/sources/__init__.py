"""Sources: each stages a block of some kind of table into a traversal's columns.

A source's code depends on the kind of table, never on its number of columns.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.traversal import Block, Layout


class Source(Protocol):
    """A hashable value. It declares the parameters that describe its table."""

    def emit(self, b: Builder, block: Block, first_row: Expr, rows: Expr) -> None: ...

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        """Those of its arguments that depend on the model alone."""
