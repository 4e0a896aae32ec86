"""Lists of lists, held as one flat array and the position at which each list starts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def starts_of(sizes: ArrayLike) -> NDArray[np.int64]:
    """Where each segment starts, and one past the end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners(start: NDArray[np.int64]) -> NDArray[np.int32]:
    """The segment that each item belongs to."""
    return np.repeat(np.arange(len(start) - 1, dtype=np.int32), np.diff(start))


def positions(first: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """The ranges from each `first` to `first + size`, joined."""
    start = starts_of(sizes)
    return np.asarray(np.repeat(first - start[:-1], sizes) + np.arange(start[-1]), np.int64)
